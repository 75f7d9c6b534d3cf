"""Simulates nine orders from the queue on predicted run times, every two hours, and follows the winner."""

from noctule.learning.lookahead import LookAhead
from noctule.policies import Easy, Probabilistic, Scheduler

scheduler = Scheduler(
    # Predictions are the look-ahead's run times. The orders and reservations go by requested limits.
    predict=Probabilistic(caution=0, for_order=False, for_backfill=False, for_running=False),
    order=LookAhead(),
    backfill=Easy(candidates="score"),
)
