"""Cobalt's aggressive walltime-aware allocation: jobs of like length start in sibling partitions."""

from noctule.policies import Easy, PairSiblings, Partitions, Scheduler, Wfp3

scheduler = Scheduler(order=Wfp3(), backfill=(PairSiblings(), Easy()), place=Partitions())
