"""The regressed order F2, with EASY backfilling and a 48 h guard."""

from noctule.policies import Easy, Regressed, Scheduler

scheduler = Scheduler(order=Regressed(function="f2", guard_s=48 * 3600), backfill=Easy())
