"""The tables of docs/results/kjs.md and docs/results/prediction.md.

python analysis/kjs.py orders | predictors

Each plays a campaign file for its metrics alone; `noctule campaign` also keeps every run.
"""

import numpy as np
import pandas as pd
from pages import chosen, publish
from playing import play, ratios, schedules

from noctule.model.schedule import Schedule
from noctule.policies.orders.portfolio.members import MEMBERS
from noctule.study.measures.job_table import bounded_slowdown, job_times
from noctule.study.measures.metrics import core_metrics

LOGS = ("KTH", "Theta", "Mira", "Curie")
WINDOW_JOBS = 2000


def slowdown_by_window(schedule: Schedule) -> np.ndarray:
    """What each window of jobs adds to the log's mean."""
    times = job_times(schedule)
    slowdowns = bounded_slowdown(times.end_s - times.ready_s, times.run_s)
    slowdowns = slowdowns[~np.isnan(times.end_s)]
    return np.bincount(np.arange(len(slowdowns)) // WINDOW_JOBS, slowdowns) / len(slowdowns)


def geometric_means(table: pd.DataFrame) -> pd.DataFrame:
    return np.exp(np.log(table).groupby("scheduler", sort=False).mean())


def by_log(table: pd.DataFrame, figure: str) -> pd.DataFrame:
    logs = table.pivot_table(figure, "scheduler", "workload", sort=False)
    return logs.rename(columns=lambda log: next(name for name in LOGS if name in log))


def orders() -> None:
    results = pd.DataFrame(
        names | core_metrics(run) | {"by_window": slowdown_by_window(run), "cpu_s": run.simulation_cpu_s}
        for names, run in schedules("kjs")
    )
    fixed = results[results["scheduler"].isin(MEMBERS)].groupby("workload")["by_window"]
    hindsight = fixed.apply(lambda runs: np.min(list(runs), axis=0).sum()).rename("mean_bounded_slowdown")
    table = ratios(pd.concat((results, hindsight.reset_index().assign(scheduler="best per window"))))
    totals = results.groupby("scheduler", sort=False)[["jobs", "cpu_s"]].sum()
    cost_us = (1e6 * totals["cpu_s"] / totals["jobs"]).map("{:.1f}".format).rename("CPU µs a job")
    publish("kjs", geometric_means(table).join(by_log(table, "Slowdown")).join(cost_us))
    print(by_log(table, "Longest wait").round(3))


def predictors() -> None:
    results = play("prediction")
    publish("prediction", geometric_means(ratios(results)).drop("easy"))
    accuracy, outlived, coverage = (
        by_log(results, metric).drop(["easy-sjbf", "wfp3"], errors="ignore")
        for metric in ("prediction_accuracy", "underprediction_share", "interval_coverage")
    )
    publish("prediction-accuracy", accuracy.map("{:.3f}, ".format) + outlived.map("{:.1%}".format))
    publish("prediction-coverage", coverage.map("{:.1%}".format))


if __name__ == "__main__":
    for part in chosen(orders, predictors):
        part()
