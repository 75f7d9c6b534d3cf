"""First come, first served, with no backfilling."""

from noctule.policies import NoBackfill, Scheduler

scheduler = Scheduler(backfill=NoBackfill())
