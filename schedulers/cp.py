"""Plans start times and nodes together with CP-SAT, under the power cap."""

from noctule.policies import BestFit, Cp, Scheduler

scheduler = Scheduler(backfill=Cp(objective="wait", window=10), place=BestFit())
