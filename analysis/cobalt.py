"""The tables of docs/results/cobalt.md.

python analysis/cobalt.py claims | unfair | coscheduling
"""

import os
import tomllib
from functools import cache

import numpy as np
import pandas as pd
from pages import chosen, publish

from noctule.catalogue import resolve
from noctule.coscheduling.study import coschedule
from noctule.engine.simulation import simulate
from noctule.policies.loading import load_scheduler
from noctule.study.fair_starts import fair_starts
from noctule.study.inputs import Inputs, load_scenario
from noctule.study.measures.job_table import job_table
from noctule.study.measures.metrics import measure

FIGURES = {
    "prediction_accuracy": "Accuracy",
    "mean_wait_s": "Mean wait",
    "loss_of_capacity": "Loss of capacity",
    "wasted_node_s": "Work lost",
    "job_cost": "Cost of jobs' power",
    "cost": "Cost",
    "carbon_kg": "Carbon",
    "mean_stretch_s": "Time slowed by I/O",
}
WAITS = {"mean_wait_s": "Mean wait", "max_wait_s": "Longest", "area_weighted_wait_s": "Area-weighted"}
REPRODUCED = 0.8  # Of the published change.
EXPERIMENT = tomllib.loads(resolve("experiments", "cobalt-claims", ".toml").read_text())


def inputs_of(own: dict) -> Inputs:
    values = EXPERIMENT["inputs"] | own
    return Inputs(**{key: os.path.expandvars(v) if isinstance(v, str) else v for key, v in values.items()})


@cache
def figures(inputs: Inputs, scheduler: str, options: tuple) -> pd.Series:
    schedule = simulate(load_scenario(inputs), load_scheduler(scheduler, dict(options)))
    jobs = job_table(schedule)
    found = measure(schedule, jobs)
    found["mean_stretch_s"] = (jobs["end_s"] - jobs["start_s"] - jobs["run_s"]).mean()
    if price := schedule.scenario.site.price_per_kwh:
        time_s = schedule.power["time_s"].to_numpy()
        spent_j = np.append(0, np.cumsum(schedule.power["jobs_w"].to_numpy()[:-1] * np.diff(time_s)))
        by_step_j = np.diff(np.interp(price.time_s, time_s, spent_j), append=spent_j[-1])
        found["job_cost"] = by_step_j @ price.value / 3.6e6
    return pd.Series(found)


def claims() -> pd.DataFrame:
    rows = []
    for claim in EXPERIMENT["claims"]:
        cases = [inputs_of(claim.get("inputs", {}) | {"seed": seed}) for seed in range(claim.get("seeds", 1))]
        ours, baseline = (
            sum(figures(case, claim.get(name, "wfp3"), tuple(claim.get(key, {}).items())) for case in cases)
            for name, key in (("scheduler", "options"), ("baseline", "baseline_options"))
        )
        change, published = 100 * (ours / baseline - 1), claim.get("published_percent")
        reproduced = published and change[claim["figure"]] / published >= REPRODUCED
        rows.append(
            {
                "Scheme": claim["scheme"],
                "Figure": FIGURES[claim["figure"]],
                "Published": f"{published:+}%" if published else "",
                "Ours": f"{change[claim['figure']]:+.1f}%",
                "Reproduced": ("yes" if reproduced else "no") if published else "",
                **{label: f"{change[name]:+.0f}%" for name, label in WAITS.items()},
            }
        )
    return pd.DataFrame(rows)


def unfair() -> pd.DataFrame:
    scenario = load_scenario(inputs_of({"jobs": "0:5000"}))
    names = ("easy", "wfp3", "cobalt-metric", "sjf")
    shares = [f"{fair_starts(scenario, name, 200)['unfair'].mean():.0%}" for name in names]
    return pd.DataFrame({"Scheduler": names, "Unfair jobs": shares})


def coscheduling() -> pd.DataFrame:
    """The first 10,000 jobs of Mira, beside as many of Theta."""
    mira = inputs_of({"jobs": "0:10000"}).model_dump(exclude_defaults=True)
    theta = {"workload": os.path.expandvars("$NOCTULE_DATA/swf/ALCF-Theta-2022.swf.gz"), "jobs": "0:10000"}
    rows = []
    for schemes in (("hold", "hold"), ("hold", "yield"), ("yield", "hold"), ("yield", "yield")):
        machines = coschedule(mira, theta, schedulers=("wfp3", "wfp3"), schemes=schemes).machines
        columns = {
            "Pairs": machines["paired_jobs"][:1],
            "Synchronisation delay, h": (machines["mean_sync_delay_s"] / 3600).round(1),
            "Capacity held, %": (100 * machines["held_share"]).round(1),
            "Extra wait, h": (machines["extra_wait_s"] / 3600).round(1),
        }
        cells = {label: ", ".join(map(str, values)) for label, values in columns.items()}
        rows.append({"Schemes": ", ".join(schemes), **cells})
    return pd.DataFrame(rows)


if __name__ == "__main__":
    for part in chosen(claims, unfair, coscheduling):
        table = part()
        publish(f"cobalt-{part.__name__}", table.set_index(table.columns[0]))
