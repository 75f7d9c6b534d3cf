"""The tables of docs/results/batsim.md. It needs Batsim on PATH, and the logs under $NOCTULE_DATA.

python analysis/batsim_results.py agreement | switches
"""

import os
from pathlib import Path

import pandas as pd
from pages import chosen, publish_rows

from noctule.batsim import runner
from noctule.campaigns.plan import read_plan
from noctule.campaigns.task import case_of
from noctule.engine.simulation import simulate
from noctule.policies import Checkpoint, Scheduler, SleepWhenIdle, SlowIntoSlack
from noctule.policies.loading import load_scheduler
from noctule.study.inputs import Inputs, load_scenario
from noctule.study.runs import run_case
from noctule.study.statistics import stratified_interval

MEANS = {
    "mean_run_s": "Mean run time",
    "mean_wait_s": "Mean wait",
    "area_weighted_wait_s": "Area-weighted wait",
}


def agreement() -> None:
    kth = Path(os.environ["NOCTULE_DATA"]) / "swf/KTH-SP2-1996-2.1-cln.swf.gz"
    troubles = {"unscaled_shares": (0, 0.3, 0.6), "failures": "lanl", "failure_rate": 20}
    power = SleepWhenIdle(after_s=600), SlowIntoSlack(max_stretch=1.4)
    cases = {
        "`easy`, first 2,000 KTH jobs": (load_scheduler("easy"), {"jobs": "0:2000"}),
        "`easy` on the `unequal` platform, all of KTH": (load_scheduler("easy"), {"platform": "unequal"}),
        "Sleep, DVFS, checkpoints and failures on `unequal`, first 1,000 KTH jobs": (
            Scheduler(power=power, recover=Checkpoint()),
            {"jobs": "0:1000", "platform": "unequal", **troubles},
        ),
    }
    rows = []
    for name, (scheduler, inputs) in cases.items():
        scenario = load_scenario(Inputs(workload=kth, **inputs))
        ours, theirs = simulate(scenario, scheduler), runner.simulate(scenario, scheduler)
        times_s = [each.attempts[["start_s", "end_s"]].to_numpy() for each in (ours, theirs)]
        apart_us, energy = 1e6 * abs(times_s[0] - times_s[1]).max(), abs(theirs.energy_j / ours.energy_j - 1)
        rows.append((name, f"{len(ours.attempts):,}", f"{apart_us:.0f} µs", f"{energy:.0e}"))
    titles = "Attempts", "Largest difference in a start or end", "Relative, in total energy"
    publish_rows("batsim-agreement", rows, "Run", *titles)


def switches() -> None:
    results = pd.DataFrame(
        task.columns | run_case(case_of(task.point), task.entrant.path, simulator="batsim").metrics
        for task in read_plan("switches").tasks
    ).set_index("scheduler")
    few, first_fit = results.loc["easy-switches"], results.loc["easy"]
    rows = [
        (title, "{:.2f} ({:.2f} to {:.2f})".format(*stratified_interval([(few[mean], first_fit[mean])])))
        for mean, title in MEANS.items()
    ]
    rows.append(("Longest wait", f"{few['max_wait_s'].max() / first_fit['max_wait_s'].max():.2f}"))
    publish_rows("batsim-switches", rows, "Ratio to first fit", "With its paired 95% interval")


if __name__ == "__main__":
    for part in chosen(agreement, switches):
        part()
