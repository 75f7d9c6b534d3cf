"""The tables and the figure of docs/results/workflows.md.

python analysis/workflows.py streams | front | scaling | batsim
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from pages import chosen, publish
from playing import play
from speed import loop_s

from noctule.batsim import runner
from noctule.engine.simulation import simulate
from noctule.model.scenario import Scenario
from noctule.model.workload import Workload
from noctule.policies.loading import load_scheduler
from noctule.reports.drawing import blank, house_style, panels
from noctule.study.inputs import Inputs, load_scenario
from noctule.study.measures.workflows import transfer_table
from noctule.study.statistics import geometric_mean

FIGURE = Path(__file__).parents[1] / "docs/figures/workflow-front.png"
SLOWDOWN, WORST = "mean_workflow_slowdown", "worst_workflow_slowdown"
SEEDS = {
    "workflow-mix": ["workflow-mix", "mix-1", "mix-2"],
    "workflow-gnn": ["workflow-gnn", "gnn-1", "gnn-2"],
    **{name: [f"{name}-{seed}" for seed in range(3)] for name in ("plain", "no-edges")},
}
PAIRS = [
    *((rule, "workflow-srwf") for rule in ("heft", "workflow-heft", "workflow-fair", "workflow-mix")),
    ("workflow-gnn", "workflow-mix"),
    ("plain", "workflow-mix"),
    ("plain", "no-edges"),
]


def streams() -> None:
    logs = np.log(
        play("workflow-streams").pivot(index=["workload", "seed"], columns="scheduler", values=SLOWDOWN)
    )
    random = np.random.default_rng(0)

    def cell(runs: pd.DataFrame, name: str, rival: str) -> str:
        """The interval is over streams, of the mean over training seeds."""
        ratios = runs[SEEDS.get(name, [name])].to_numpy() - runs[SEEDS.get(rival, [rival])].to_numpy()
        means = random.choice(ratios.mean(axis=1), (4000, len(ratios))).mean(axis=1)
        text = "{:.2f} ({:.2f} to {:.2f})".format(
            *np.exp([ratios.mean(), *np.quantile(means, [0.025, 0.975])])
        )
        return text + f"; {', '.join(f'{each:.2f}' for each in np.exp(ratios.mean(axis=0)))}" * (
            name in SEEDS
        )

    for variant in ("data", "compute"):
        table = {}
        for split, title in (("train", "Training families"), ("test", "Test families")):
            runs = logs.loc[f"{split}-{variant}"]
            table[title] = {f"`{name}` over `{rival}`": cell(runs, name, rival) for name, rival in PAIRS}
            table[title]["`workflow-srwf` itself"] = f"{np.exp(runs['workflow-srwf'].mean()):.2f}"
        publish(f"workflows-{variant}", pd.DataFrame(table).rename_axis("Workflow slowdown"))


def front() -> None:
    runs = play("workflow-front").fillna({"order.energy": -1, "order.leniency": -1})
    titles = {SLOWDOWN: "Mean slowdown", WORST: "Worst slowdown", "energy_j": "Energy"}
    keys = ["scheduler", "order.energy", "order.leniency"]
    means = runs.groupby(keys, sort=False)[list(titles)].agg(lambda each: float(geometric_mean(each)))
    points = (means / means.iloc[0]).rename(columns=titles)
    points.index = [
        name + f" {energy:g}, {lenient:g}" * (energy >= 0) for name, energy, lenient in points.index
    ]
    publish("workflows-front", points.rename_axis("Energy, leniency"))
    ours = points.index.str.startswith("workflow-gnn")
    with house_style():
        figure = blank(3.4)
        for axes, title in zip(panels(figure, 1, 2), ("Energy", "Worst slowdown"), strict=True):
            for rows, label, colour in ((ours, "workflow-gnn", "#0072b2"), (~ours, "the rules", "#e69f00")):
                axes.scatter(points["Mean slowdown"][rows], points[title][rows], color=colour, label=label)
            axes.set(
                title=f"{title}, as a ratio to workflow-srwf", xlabel="Mean workflow slowdown, as a ratio"
            )
        figure.axes[0].legend()
        figure.savefig(FIGURE)


def _workflow(widths: list[int]) -> Scenario:
    """One workflow of layers. A layer of one task joins the whole layer before it."""
    random, first, edges = np.random.default_rng(0), np.cumsum([0, *widths]), []
    for layer, width in enumerate(widths[1:], 1):
        turn = np.arange(widths[layer - 1])
        edges.append(np.stack((first[layer - 1] + turn, first[layer] + turn % width), 1))
    table = {"job_id": range(first[-1]), "submit_s": 0, "size": 1, "units": 1, "workflow": "one"}
    jobs, edges = pd.DataFrame(table).assign(run_s=random.uniform(50, 150, first[-1])), np.concatenate(edges)
    workload = Workload.from_table(jobs, dependencies=edges, dependency_bytes=np.full(len(edges), 1e9))
    return replace(load_scenario(Inputs(workload="workflow-stream")), workload=workload)


def scaling() -> None:
    sizes = {
        "10,000 and 100,000 tasks, 100 abreast": [_workflow([100] * layers) for layers in (100, 1000)],
        "A join of 1,000 and of 10,000": [_workflow([width, 1]) for width in (1000, 10_000)],
    }
    table = {
        name: {
            title: "{:.3f} s, {:.3f} s".format(*(loop_s(each, name, 1) for each in pair))
            for title, pair in sizes.items()
        }
        for name in ("workflow-srwf", "workflow-gnn")
    }
    publish("workflows-scaling", pd.DataFrame(table).rename_axis("CPU time"))


def batsim() -> None:
    scenario = load_scenario(Inputs(workload="workflow-stream", jobs="0:1500"))
    ours, theirs = (run(scenario, load_scheduler("workflow-gnn")) for run in (simulate, runner.simulate))
    ends_s = [each.attempts.set_index("job")["end_s"] for each in (ours, theirs)]
    apart_s = (ends_s[0] - ends_s[1]).abs().max()
    print(f"{len(transfer_table(theirs))} transfers; ends differ by at most {apart_s:.2g} s")


if __name__ == "__main__":
    for part in chosen(streams, front, scaling, batsim):
        part()
