"""Borghesi's list scheduler: every job that fits starts, by wait over its queue's expected wait."""

import math

from noctule.policies import Greedy, ListRank, Scheduler

scheduler = Scheduler(order=ListRank(rank="wait", guard_s=math.inf), backfill=Greedy())
