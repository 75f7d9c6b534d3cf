"""A short model card: what a weights file was trained on, and how it did on the validation windows."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from noctule.learning.checkpoints import Journal
from noctule.learning.recipe import Recipe, stages_of
from noctule.study.inputs import Inputs

_COLUMNS = {
    "loss": "Loss",
    "slowdown": "Slowdown",
    "wait": "Wait",
    "longest_wait": "Longest wait",
    "area_wait": "Area-weighted wait",
    "energy": "Energy",
}


def _names(logs: Sequence[Inputs]) -> str:
    return ", ".join(f"`{Path(log.workload or 'synthetic').name}`" for log in logs)


def _stage(name: str, recipe: Recipe, rows: Sequence[Mapping[str, Any]]) -> list[str]:
    evolution, gradient = recipe.evolution, recipe.gradient
    others = f", and {_names(recipe.validation_workloads)}" if recipe.validation_workloads else ""
    trained_on = f"the first {1 - recipe.held_out:.0%} of {_names(recipe.workloads)}"
    chosen_on = f"the rest of those logs{others}"
    if recipe.vary.sites == 1:
        trained_on, chosen_on = "drawn sites", "other drawn sites"
    varied = ", ".join(
        f"{key} {value}" for key, value in recipe.vary.model_dump(exclude_defaults=True).items()
    )
    best = min(rows, key=lambda row: row["loss"])
    return [
        "",
        f"## Stage `{name}`",
        "",
        f"- Trained as `{Path(recipe.scheduler).stem}` on {recipe.windows} windows of up to "
        f"{recipe.window_jobs:,} jobs, from {trained_on}.",
        f"- Varied: {varied or 'the load alone'}. Frozen: {', '.join(recipe.frozen) or 'nothing'}.",
        f"- Evolution strategies: {evolution.generations} generations of {2 * evolution.pairs} runs. "
        + (
            f"PPO: {recipe.stock_ppo.iterations} iterations."
            if recipe.module
            else f"Policy gradient: {gradient.iterations} iterations of "
            f"{gradient.instances * gradient.rollouts} runs."
        ),
        f"- Chosen on {recipe.validation_windows} windows from {chosen_on}.",
        "",
        f"| Weights | Step | {' | '.join(_COLUMNS.values())} |",
        "|---" * (2 + len(_COLUMNS)) + "|",
        *(
            f"| {label} | {row['method']} {row['step']} |" + "".join(f" {row[key]:.3f} |" for key in _COLUMNS)
            for label, row in {"First": rows[0], "Chosen": best}.items()
        ),
    ]


def model_card(recipe: Recipe, command: str, digest: str, journal: Journal) -> str:
    lines = [
        f"# Weights for {Path(recipe.module or recipe.scheduler).stem}",
        "",
        f"- Made by `{command}`, with seed {recipe.seed}.",
        f"- SHA-256: `{digest}`.",
        f"- Started from: `{Path(recipe.start or recipe.module or recipe.scheduler).name}`.",
        "",
        "The tables give geometric means of the cushioned ratios to EASY on the validation windows. Those",
        "chose the weights, so they are no test. Try them on a site's own log before it relies on them.",
    ]
    for name, stage in stages_of(recipe).items():
        lines += _stage(name, stage, journal.judged(name))
    return "\n".join(lines) + "\n"
