"""Conservative backfilling: every waiting job holds a reservation."""

from noctule.policies import Conservative, Scheduler

scheduler = Scheduler(backfill=Conservative())
