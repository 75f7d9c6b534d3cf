"""EASY, with checkpoints at Daly's interval for the site's failure record."""

from noctule.policies import Checkpoint, Easy, Scheduler

scheduler = Scheduler(backfill=Easy(), recover=Checkpoint(interval="daly"))
