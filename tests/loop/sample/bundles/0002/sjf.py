"""Shortest job first, with EASY backfilling and a 48 h guard."""

from noctule.policies import Easy, Scheduler, Shortest

scheduler = Scheduler(order=Shortest(guard_s=48 * 3600), backfill=Easy())
