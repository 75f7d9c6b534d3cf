"""The heuristic parts that bear on waits, energy and failures, around smallest area first: for tuning."""

from noctule.policies import (
    Checkpoint,
    Easy,
    Efficient,
    Scheduler,
    SleepWhenIdle,
    SlowIntoSlack,
    SmallestArea,
    UserAverage,
    WarmReserve,
)

scheduler = Scheduler(
    predict=UserAverage(),
    order=SmallestArea(),
    backfill=Easy(),
    place=Efficient(),
    power=(SleepWhenIdle(), WarmReserve(), SlowIntoSlack()),
    recover=Checkpoint(),
)
