"""OAR's fair share: lowest karma over 30 days first, with conservative backfilling and a 48 h guard."""

from noctule.policies import Conservative, Karma, Scheduler

scheduler = Scheduler(order=Karma(window_s=30 * 86400, guard_s=48 * 3600), backfill=Conservative())
