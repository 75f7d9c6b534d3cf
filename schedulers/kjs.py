"""Knowledge-based scheduling: regressions on the state of the queue pick one of nine orders."""

from pathlib import Path

from noctule.policies import Easy, KnowledgeBased, Scheduler

scheduler = Scheduler(
    order=KnowledgeBased(knowledge=Path(__file__).parent / "weights/kjs.json"),
    backfill=Easy(candidates="score"),
)
