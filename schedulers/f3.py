"""The regressed order F3, with EASY backfilling and a 48 h guard."""

from noctule.policies import Easy, Regressed, Scheduler

scheduler = Scheduler(order=Regressed(function="f3", guard_s=48 * 3600), backfill=Easy())
