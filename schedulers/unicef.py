"""Cobalt's UNICEF order, which favours old, short and small jobs, with EASY backfilling."""

from noctule.policies import Easy, Scheduler, Unicef

scheduler = Scheduler(order=Unicef(), backfill=Easy())
