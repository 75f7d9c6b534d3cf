"""The cycles' records, and the table and picture that are made from them."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from noctule.deploy.records import read_record
from noctule.formats.result_csv import write_csv
from noctule.storage import atomically

if TYPE_CHECKING:
    from matplotlib.axes import Axes

COLUMNS = (
    *("cycle", "jobs", "in_force", "load", "drifted", "action", "reason"),
    *("goal", "cost", "start_cost", "max_wait_s", "start_max_wait_s"),
)
_FIELDS = ("cycle", "settings", "changes", "jobs_in_force", "mark", "drift", "action", "reason")


def cycle_file(folder: Path, number: int) -> Path:
    return folder / "loop" / "cycles" / f"{number:06d}.json"


def _files(folder: Path) -> list[Path]:
    return sorted(folder.glob("loop/cycles/[0-9]*.json"))


def last_cycle(folder: Path) -> dict[str, Any]:
    return next((read_record(path, *_FIELDS) for path in _files(folder)[-1:]), {})


def outcome(record: dict[str, Any]) -> str:
    drifted = f" Drift in {', '.join(names)}." if (names := record["drift"]["drifted"]) else ""
    verb = {"keep": "kept", "promote": "replaced", "rollback": "rolled back"}[record["action"]]
    return f"{verb} {record['in_force']}; {record['reason']}.{drifted}"


def read_cycles(folder: str | Path) -> pd.DataFrame:
    """A row per cycle. `cost` is the goal on its newest window under the version that was in force as that
    window came, and `start_cost` the same under the deployment's first version.
    """
    rows = []
    for path in _files(Path(folder)):
        record = read_record(path, *_FIELDS)
        goal, latest = record["settings"]["goal"], record["latest_window"]
        derived = {
            "jobs": record["import"]["jobs"],
            "load": record["drift"]["recent"]["load"][-1],
            "drifted": " ".join(record["drift"]["drifted"]),
            "goal": goal,
            "cost": latest["in_force"][goal],
            "start_cost": latest.get("start", {}).get(goal, np.nan),
            "max_wait_s": latest["in_force"]["max_wait_s"],
            "start_max_wait_s": latest.get("start", {}).get("max_wait_s", np.nan),
        }
        rows.append([(record | derived)[column] for column in COLUMNS])
    return pd.DataFrame(rows, columns=list(COLUMNS))


def summarise(folder: Path) -> pd.DataFrame:
    cycles = read_cycles(folder)
    if len(cycles):
        with atomically(folder / "loop" / "cycles.csv") as draft:
            write_csv(draft, cycles)
    return cycles


def draw(cycles: pd.DataFrame, axes: "Axes") -> None:
    """The goal under the loop and under its starting policy, with the policy in force and the drifts."""
    jobs = cycles["jobs"].to_numpy()
    axes.plot(jobs, cycles["start_cost"], ".-", color="0.6", label=f"{cycles['in_force'].iloc[0]} throughout")
    axes.plot(jobs, cycles["cost"], ".-", color="C0", label="the loop")
    for number, drift_at in enumerate(cycles.loc[cycles["drifted"] != "", "jobs"]):
        axes.axvline(drift_at, color="C1", linestyle=":", label=None if number else "drift noticed")
    following = cycles["in_force"].shift(-1).fillna("")
    for (_, row), label in zip(cycles.iterrows(), following, strict=True):
        if row["action"] != "keep":
            axes.axvline(row["jobs"], color="C2" if row["action"] == "promote" else "C3")
            text = f" {row['action']}: {label}".rstrip(": ")
            place = axes.get_xaxis_transform()
            axes.text(
                row["jobs"],
                0.98,
                text,
                transform=place,
                rotation=90,
                size="small",
                va="top",
                ha="right",
                parse_math=False,
            )
    axes.set(yscale="log", xlabel="Jobs so far", ylabel=cycles["goal"].iloc[-1])
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.17), ncols=3, fontsize="small", frameon=False)


def plot(cycles: pd.DataFrame, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4), layout="constrained")
    draw(cycles, figure.subplots())
    with atomically(path) as draft:
        figure.savefig(draft, dpi=110)
