"""The tables and the figures of docs/results/learned-schedulers.md.

python analysis/learned.py logs | unequal | failures | shared | ablations | front | speed | training
"""

import os
import tempfile
import time
from pathlib import Path

import large_inputs
import numpy as np
import pandas as pd
from pages import chosen, publish
from playing import WAITS, play, ratios
from speed import rate

from noctule.engine.simulation import Simulation, simulate
from noctule.learning.training import train
from noctule.model.platform import Platform
from noctule.model.scenario import Scenario, Site
from noctule.policies.graph.tables import Brain
from noctule.policies.loading import load_scheduler
from noctule.reports.drawing import FAINT, INK, blank, house_style, panels
from noctule.study.inputs import Inputs, load_scenario
from noctule.study.measures.metrics import measure
from noctule.study.statistics import geometric_mean, hypervolume, pareto_set, stratified_interval

ENERGY = {"energy_j": "Energy"}
WASTE = {"wasted_node_s": "Waste", "lost_work_node_s": "Lost work"}
EXPERIMENTS = Path(__file__).parents[1] / "experiments"
FIGURES = Path(__file__).parents[1] / "docs/figures"
OURS, THEIRS = "#0072b2", "#e69f00"
REFERENCE = 1.1  # The corner of the hypervolume, as a ratio to easy-daly in each objective.


def draw_headline(means: pd.DataFrame) -> None:
    with house_style():
        figure = blank(2.5)
        colours = [OURS if name.startswith("harmonic") else "#b8c1cc" for name in means.index]
        for axes, title in zip(panels(figure, 1, 5, sharey=True), (WAITS | ENERGY).values(), strict=True):
            axes.barh(means.index, means[title], color=colours)
            for row, (value, colour) in enumerate(zip(means[title], colours, strict=True)):
                axes.text(0, row, f"  {value:.2f}", va="center", color="white" if colour == OURS else INK)
            axes.axvline(1, color=INK, linewidth=0.8, linestyle="--")
            axes.set(title=title, xticks=[0, 1], xticklabels=["0", "easy"])
            axes.grid(False)
        figure.axes[0].invert_yaxis()
        note = "Ratios to always-on EASY; lower is better. Geometric means over four logs unseen in training."
        figure.supxlabel(note, color=FAINT, fontsize="medium")
        figure.savefig(FIGURES / "learned.png")


def logs() -> None:
    results = play("learned")
    easy = results.query("scheduler == 'easy'").set_index("workload")
    table, runs = ratios(results, "easy", WAITS | ENERGY), results.set_index(["scheduler", "workload"])
    saved = runs["energy_j"].rsub(easy["energy_j"], level="workload")
    table["Of the floor's saving"] = saved.div(easy["energy_j"] - easy["energy_floor_j"], level="workload")
    means = table.clip(lower=0).groupby("scheduler", sort=False).agg(lambda each: float(geometric_mean(each)))
    publish("learned-logs", means)
    draw_headline(means.loc[["easy-sleep", "wfp3", "saf", "tuned-mix", "harmonic-fast", "harmonic"]])
    table["Coverage"] = runs["interval_coverage"]
    publish("learned-each-log", table.loc["harmonic"].rename_axis("harmonic on"))


def unequal() -> None:
    publish("learned-unequal", ratios(play("unequal"), "easy-sleep", ENERGY | WAITS).droplevel("workload"))


def failures() -> None:
    publish(
        "learned-failures",
        ratios(play("failures"), "easy-daly", WASTE | WAITS | ENERGY).droplevel("workload"),
    )


def _week() -> Scenario:
    with tempfile.TemporaryDirectory() as folder:
        large_inputs.write(Path(folder), 1)
        return load_scenario(Inputs(workload=f"{folder}/shared.sacct", platform=f"{folder}/shared.toml"))


def shared() -> None:
    results = play("shared-nodes").assign(workload=lambda runs: runs["seed"])
    table = np.log(ratios(results, "easy", WAITS | ENERGY))
    overlapping = table.index.get_level_values("workload") % 2 == 1
    for title, sites in (("All sites", table), ("Overlapping", table[overlapping])):
        means = np.exp(sites.groupby("scheduler", sort=False).mean())
        publish(f"learned-{title.split()[0].lower()}", means.rename_axis(title))
        paired = results[results["seed"].isin(sites.index.get_level_values("workload"))]
        rivals = paired[paired["scheduler"].isin(["harmonic", "no-messages", "tuned-mix"])]
        waits = _intervals(rivals.assign(window=rivals["seed"], workload=""), "harmonic", WAITS)
        publish(f"learned-{title.split()[0].lower()}-paired", waits)
    week = _week()
    runs = {"saf-best-fit": EXPERIMENTS / "learned/saf-best-fit.py", "harmonic": "harmonic"}
    means = {name: measure(simulate(week, load_scheduler(file))) for name, file in runs.items()}
    publish("learned-week", pd.DataFrame(means).T[list(WAITS)].rename(columns=WAITS).rename_axis("The week"))


def _intervals(results: pd.DataFrame, baseline: str, metrics: dict[str, str]) -> pd.DataFrame:
    logs = [log.sort_values("window").set_index("scheduler") for _, log in results.groupby("workload")]

    def cell(scheduler: str, metric: str) -> str:
        strata = [(log.loc[scheduler, metric], log.loc[baseline, metric]) for log in logs]
        return "{:.3f} ({:.3f} to {:.3f})".format(*stratified_interval(strata))

    others = [name for name in results["scheduler"].unique() if name != baseline]
    cells = {name: {title: cell(name, metric) for metric, title in metrics.items()} for name in others}
    return pd.DataFrame(cells).T.rename_axis(f"Against {baseline}")


def ablations() -> None:
    results = play("learned-ablations")
    failing = results["failures"].notna()
    publish("learned-ablations", _intervals(results[~failing], "harmonic", WAITS | ENERGY))
    publish("learned-ablations-failing", _intervals(results[failing], "harmonic", WASTE))


def front() -> None:
    table = ratios(play("learned-front"), "easy-daly", WAITS | ENERGY | WASTE).droplevel("workload")
    families = {"harmonic": OURS, "tuned-mix": THEIRS}
    members = {name: table[table.index.str.startswith(name)] for name in families}
    print(table.round(3).to_string())
    volumes = {
        name: {
            f"Slowdown, energy, {third.lower()}": hypervolume(
                rows[["Slowdown", "Energy", third]], [REFERENCE] * 3
            )
            for third in WASTE.values()
        }
        | {"Points": str(len(rows))}
        for name, rows in members.items()
    }
    publish("learned-front", pd.DataFrame(volumes).T.rename_axis("Hypervolume"))
    with house_style():
        figure = blank(3.6)
        for axes, title in zip(panels(figure, 1, 3), ("Energy", "Waste", "Lost work"), strict=True):
            for name, rows in members.items():
                best = pareto_set(rows[["Slowdown", "Energy", "Waste"]])
                axes.scatter(rows["Slowdown"][best], rows[title][best], color=families[name], label=name)
                axes.scatter(rows["Slowdown"][~best], rows[title][~best], color="none", ec=families[name])
            axes.scatter(1, 1, color="#3e4c59", marker="s", label="easy-daly")
            axes.set(title=f"{title}, as a ratio to easy-daly", xlabel="Mean bounded slowdown, as a ratio")
        figure.axes[0].legend(loc="upper left")
        figure.savefig(FIGURES / "learned-front.png")


def rounds_ms(scheduler: str, waiting: int = 10_000) -> list[float]:
    """The CPU time of rounds in which a job ends, the graph is read and the queue is scored."""
    random, simulation = np.random.default_rng(0), Simulation(Site(Platform.uniform(1024)), waiting + 2000)
    count = waiting + 1000
    limit_s = random.integers(600, 86_400, count)
    columns = {"job_id": list(map(str, range(count))), "user": random.integers(200, size=count).astype(str)}
    columns |= {"submit_s": np.zeros(count), "size": 2 ** random.integers(0, 8, count), "limit_s": limit_s}
    simulation.add_jobs(columns | {"run_s": limit_s * random.random(count)})
    simulation.bind(load_scheduler(scheduler))
    simulation.advance(0.0)
    times_ms = []
    for _ in range(100):
        if simulation.state.waiting.count < waiting:
            break
        simulation.bound.shared(Brain).next_step = 1
        running = simulation.state.running.items[: simulation.state.running.count]
        due_s = simulation.engine.due_s[running]
        before_s = time.thread_time()
        simulation.advance(float(due_s[due_s > simulation.state.now_s].min()))
        times_ms.append(1000 * (time.thread_time() - before_s))
    return times_ms


def speed() -> None:
    log = load_scenario(
        Inputs(workload=Path(os.environ["NOCTULE_DATA"], "swf/SDSC-SP2-1998.recovered.swf.gz"))
    )
    rows, week = {}, _week()
    for name in ("gnn-rl", "ea-gatsched", "harmonic"):
        own, easy, shared = rate(log, name, 3), rate(log, "easy"), rate(week, name, 3)
        times_ms = np.median([rounds_ms(name) for _ in range(5)], axis=0)  # The same rounds each time.
        rows[name] = (
            f"{round(own, -3):,.0f}",
            f"1/{easy / own:.1f}",
            f"1/{easy / shared:.1f}",
            np.median(times_ms),
            times_ms.max(),
        )
    titles = ["Jobs per CPU second", "Share of easy's", "On a shared week", "Median round, ms", "Longest, ms"]
    publish("learned-speed", pd.DataFrame(rows, titles).T.rename_axis("scheduler"))


def training() -> None:
    """It needs no logs, but as many idle cores as runners. The messages are on."""
    settings = {"window_jobs": 4000, "windows": 32, "validation_windows": 1, "vary.load": (1.2, 1.3)}
    settings |= {"evolution.generations": 12, "evolution.pairs": 16, "gradient.iterations": 6}
    settings |= {"evolution.validations": 1, "gradient.validations": 1}
    for runners in map(int, os.environ.get("RUNNERS", "1 2").split()):
        with tempfile.TemporaryDirectory() as out:
            steps = train("train-example", out, settings | {"runners": runners}).progress.query("step > 1")
        sums = steps.groupby("method")[["decisions", "step_s", "sampling_s"]].sum()
        driver_s = sums["step_s"] - sums["sampling_s"]
        table = {
            "Decisions a second": (sums["decisions"] / sums["step_s"]).map("{:,.0f}".format),
            "Driver's and learner's share": driver_s / sums["step_s"],
            "Runners at which that share is half": runners * sums["sampling_s"] / driver_s,
        }
        publish(f"training-{runners}", pd.DataFrame(table).rename_axis(f"Runners: {runners}"))


if __name__ == "__main__":
    for part in chosen(logs, unequal, failures, shared, ablations, front, speed, training):
        part()
