"""Multi-objective list scheduling: tasks by critical path, placed by time and energy. Idle nodes sleep."""

from noctule.policies import CriticalPath, Easy, Mols, Scheduler, SleepWhenIdle

scheduler = Scheduler(
    order=CriticalPath(),
    backfill=Easy(),
    place=Mols(time_weight=1, energy_weight=1),
    power=SleepWhenIdle(after_s=600),
)
