"""EASY++: the user's last two run times as estimates, corrected on overrun, shortest backfilled first."""

from noctule.policies import Easy, Scheduler, UserAverage

scheduler = Scheduler(predict=UserAverage(last=2), backfill=Easy(candidates="shortest"))
