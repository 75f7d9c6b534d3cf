"""Shortest backfilled first, on estimates from gradient-boosted quantiles."""

from noctule.policies import BoostedQuantiles, Easy, Scheduler

scheduler = Scheduler(predict=BoostedQuantiles(for_running=False), backfill=Easy(candidates="shortest"))
