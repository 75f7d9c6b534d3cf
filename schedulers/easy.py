"""EASY backfilling: later jobs may start if they do not delay the first that waits."""

from noctule.policies import Easy, Scheduler

scheduler = Scheduler(backfill=Easy())
