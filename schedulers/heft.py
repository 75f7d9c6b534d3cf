"""HEFT, online: tasks by the longest chain ahead of them, each on the free hosts where it ends soonest."""

from noctule.policies import CriticalPath, EarliestFinish, Easy, Scheduler

scheduler = Scheduler(order=CriticalPath(), backfill=Easy(), place=EarliestFinish())
