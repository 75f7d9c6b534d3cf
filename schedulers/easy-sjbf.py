"""EASY, backfilling the shortest jobs first."""

from noctule.policies import Easy, Scheduler

scheduler = Scheduler(backfill=Easy(candidates="shortest"))
