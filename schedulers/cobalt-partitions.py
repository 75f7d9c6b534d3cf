"""Cobalt's walltime-aware allocation of Blue Gene partitions."""

from noctule.policies import Partitions, Scheduler, Wfp3

scheduler = Scheduler(order=Wfp3(), place=Partitions(walltime_aware=True))
