"""Smallest area first, with EASY backfilling and a 48 h guard."""

from noctule.policies import Easy, Scheduler, SmallestArea

scheduler = Scheduler(order=SmallestArea(guard_s=48 * 3600), backfill=Easy())
