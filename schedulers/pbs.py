"""Like PBS: queues by priority, jobs starving for 24 h first, and backfilling around the top job."""

from noctule.policies import Easy, QueuePriority, Scheduler

scheduler = Scheduler(order=QueuePriority(guard_s=24 * 3600), backfill=Easy())
