"""The tables of docs/kjs.md and docs/prediction.md.

python analysis/kjs.py orders | predictors

Each plays a campaign file for its metrics alone; `noctule campaign` also keeps every run.
"""

import sys
from collections.abc import Iterator

import numpy as np
import pandas as pd
from cobalt import print_table

from noctule.campaigns.plan import read_plan
from noctule.campaigns.running import case_of
from noctule.engine.simulation import simulate
from noctule.policies.loading import load_scheduler
from noctule.policies.portfolio import MEMBERS
from noctule.study.jobs import job_table
from noctule.study.metrics import measure

WAITS = {
    "mean_bounded_slowdown": "Slowdown",
    "mean_wait_s": "Mean wait",
    "max_wait_s": "Longest wait",
    "area_weighted_wait_s": "Area-weighted wait",
}
WINDOW_JOBS = 2000


def play(campaign: str) -> Iterator[dict]:
    for task in read_plan(campaign).tasks:
        schedule = simulate(case_of(task.point).scenario, load_scheduler(task.entrant.path))
        jobs = job_table(schedule)
        by_window = jobs["bounded_slowdown"].groupby(jobs.index // WINDOW_JOBS).sum() / len(jobs)
        yield (
            task.columns
            | measure(schedule, jobs)
            | {"by_window": by_window, "cpu_s": schedule.simulation_cpu_s}
        )


def ratios(results: pd.DataFrame) -> pd.DataFrame:
    table = results.set_index(["scheduler", "workload"])[list(WAITS)].rename(columns=WAITS)
    return table.div(table.loc["easy"], level="workload")


def geometric_means(table: pd.DataFrame) -> pd.DataFrame:
    return np.exp(np.log(table).groupby("scheduler", sort=False).mean())


def show(table: pd.DataFrame) -> None:
    print_table(table.map(lambda cell: "" if pd.isna(cell) else f"{cell:.3f}").reset_index())
    print()


def orders() -> None:
    results = pd.DataFrame(play("kjs"))
    fixed = results[results["scheduler"].isin(MEMBERS)].groupby("workload")["by_window"]
    hindsight = fixed.apply(lambda runs: np.min(list(runs), axis=0).sum()).rename("mean_bounded_slowdown")
    table = ratios(pd.concat((results, hindsight.reset_index().assign(scheduler="best per window"))))
    show(geometric_means(table).join(table["Slowdown"].unstack()))
    show(
        (results.groupby("scheduler")["jobs"].sum() / results.groupby("scheduler")["cpu_s"].sum()).to_frame(
            "Jobs/s"
        )
    )


def predictors() -> None:
    results = pd.DataFrame(play("prediction"))
    show(geometric_means(ratios(results)))
    for metric in ("prediction_accuracy", "underprediction_share", "interval_coverage"):
        print(metric)
        show(results.pivot_table(metric, "scheduler", "workload", sort=False))


if __name__ == "__main__":
    tables = {table.__name__: table for table in (orders, predictors)}
    if len(sys.argv) != 2 or sys.argv[1] not in tables:
        sys.exit(__doc__)
    tables[sys.argv[1]]()
