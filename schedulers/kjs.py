"""Knowledge-based scheduling: regressions on the state of the queue pick one of nine orders."""

from pathlib import Path

from noctule.policies import Easy, KnowledgeBased, Probabilistic, Scheduler

scheduler = Scheduler(
    # Predictions only describe the state. The orders and reservations go by requested limits.
    predict=Probabilistic(caution=0, for_order=False, for_backfill=False, for_running=False),
    order=KnowledgeBased(knowledge=Path(__file__).parent / "weights/kjs.json"),
    backfill=Easy(candidates="score"),
)
