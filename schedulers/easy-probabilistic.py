"""Shortest backfilled first, on estimates from HARMONIC's Bayesian model, which also gives 90% intervals."""

from noctule.policies import Easy, Probabilistic, Scheduler

scheduler = Scheduler(predict=Probabilistic(for_running=False), backfill=Easy(candidates="shortest"))
