"""A short model card: what a weights file was trained on, and how it did on the validation windows."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from noctule.learning.recipe import Recipe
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


def model_card(recipe: Recipe, command: str, digest: str, rows: Mapping[str, Mapping[str, Any]]) -> str:
    """`rows` are the validated ones, by the label that each is to have."""
    teacher, ppo = recipe.teacher, recipe.ppo
    others = f", and {_names(recipe.validation_workloads)}" if recipe.validation_workloads else ""
    varied = ", ".join(
        f"{name} {value}" for name, value in recipe.vary.model_dump(exclude_defaults=True).items()
    )
    lines = [
        f"# Weights for {Path(recipe.scheduler).stem}",
        "",
        f"- Made by `{command}`, with seed {recipe.seed}.",
        f"- SHA-256: `{digest}`.",
        f"- Started from: `{Path(recipe.start or recipe.scheduler).name}`.",
        f"- Trained on {recipe.windows} windows of up to {recipe.window_jobs:,} jobs, from the first "
        f"{1 - recipe.held_out:.0%} of {_names(recipe.workloads)}.",
        f"- Varied: {varied or 'the load alone'}.",
        f"- Evolution strategies: {teacher.generations} generations of {2 * teacher.pairs} runs. "
        f"PPO: {ppo.iterations} iterations of {ppo.steps:,} steps, on the {ppo.simulator} simulator.",
        f"- Chosen on {recipe.validation_windows} windows from the rest of those logs{others}.",
        "",
        "Geometric means of the cushioned ratios to EASY on those windows. They chose the weights, so they",
        "are no test. Try the weights on a site's own log before it relies on them.",
        "",
        f"| Stage | Step | {' | '.join(_COLUMNS.values())} |",
        "|---" * (2 + len(_COLUMNS)) + "|",
    ]
    for label, row in rows.items():
        lines.append(f"| {label} | {row['step']} | {' | '.join(f'{row[name]:.3f}' for name in _COLUMNS)} |")
    return "\n".join(lines) + "\n"
