"""Plays a campaign file for its metrics alone. `noctule campaign` also keeps every run."""

from collections.abc import Iterator

import pandas as pd

from noctule.campaigns.plan import read_plan
from noctule.campaigns.task import case_of
from noctule.engine.simulation import simulate
from noctule.model.schedule import Schedule
from noctule.study.measures.metrics import measure
from noctule.study.runs import load_policy

WAITS = {
    "mean_bounded_slowdown": "Slowdown",
    "mean_wait_s": "Wait",
    "max_wait_s": "Longest wait",
    "area_weighted_wait_s": "Area-weighted wait",
}


def schedules(name: str) -> Iterator[tuple[dict, Schedule]]:
    for task in read_plan(name).tasks:
        policy = load_policy(task.entrant.path, task.entrant.settings)
        yield task.columns, simulate(case_of(task.point).scenario, policy)


def play(name: str) -> pd.DataFrame:
    return pd.DataFrame(columns | measure(schedule) for columns, schedule in schedules(name))


def ratios(results: pd.DataFrame, baseline: str = "easy", metrics: dict[str, str] = WAITS) -> pd.DataFrame:
    table = results.set_index(["scheduler", "workload"])[list(metrics)]
    return table.div(table.loc[baseline], level="workload").rename(columns=metrics)
