"""EASY, with nodes that sleep after 600 s idle."""

from noctule.policies import Easy, Scheduler, SleepWhenIdle

scheduler = Scheduler(backfill=Easy(), power=SleepWhenIdle(after_s=600))
