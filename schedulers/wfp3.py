"""Cobalt's WFP3 order, which favours old, short and large jobs, with EASY backfilling."""

from noctule.policies import Easy, Scheduler, Wfp3

scheduler = Scheduler(order=Wfp3(), backfill=Easy())
