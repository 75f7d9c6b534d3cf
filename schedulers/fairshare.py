"""Users who have lately used least go first, with EASY backfilling and a 48 h guard."""

from noctule.policies import Easy, FairShare, Scheduler

scheduler = Scheduler(order=FairShare(half_life_s=7 * 86400, guard_s=48 * 3600), backfill=Easy())
