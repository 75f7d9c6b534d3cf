"""Plans the front of the queue with CP-SAT on pooled resources and power, then places by best fit."""

from noctule.policies import BestFit, CpHybrid, Scheduler

scheduler = Scheduler(backfill=CpHybrid(objective="wait", window=10), place=BestFit())
