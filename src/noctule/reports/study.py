"""Sorts a table of results into who was compared, on what, and how often."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from noctule.errors import unknown
from noctule.study.comparison import BASELINE
from noctule.study.metrics import METRICS, WAITING_METRICS
from noctule.study.results import REPETITIONS, option_columns, read_results, setting_columns
from noctule.study.run_folder import RunFolder

RECORDED = "site's record"


@dataclass(frozen=True, eq=False)
class Study:
    """`runs` has the metrics and `run`, `workload`, `candidate` (a scheduler with its options), `setting`
    (a workload with its platform, cap and so on) and `case` (a window and a seed).

    The waits that a log recorded are the runs of the candidate RECORDED.
    """

    folder: Path
    runs: pd.DataFrame
    baseline: str
    arguments: dict[str, str]  # What picks each candidate on the command line.

    @classmethod
    def read(cls, folder: Path, baseline: str | None = None) -> Self:
        results = read_results(folder)
        options = option_columns(results)
        runs = results[[name for name in METRICS if name in results]].astype(float)
        runs = runs.assign(
            run=results["run"],
            workload=results["workload"],
            candidate=_labels(results, "scheduler", options),
            setting=_labels(results, "workload", setting_columns(results)),
            case=_labels(results, "workload", [name for name in REPETITIONS if name in results], named=False),
        ).drop_duplicates(["candidate", "setting", "case"])
        firsts = runs.drop_duplicates("candidate")["candidate"]
        arguments = {
            candidate: " --set ".join([f"--scheduler {row['scheduler']}", *_assignments(row[options])])
            for candidate, (_, row) in zip(firsts, results.loc[firsts.index].iterrows(), strict=True)
        }
        if baseline is None:
            plain = firsts[results["scheduler"][firsts.index] == BASELINE]
            baseline = min(plain, key=lambda name: len(arguments[name].split()), default=firsts.iloc[0])
        elif baseline not in arguments:
            raise unknown("baseline", baseline, arguments)
        own = runs[runs["candidate"] == baseline]
        runs = pd.concat([own, runs[runs["candidate"] != baseline], _recorded(own)], ignore_index=True)
        return cls(folder, runs, baseline, arguments)

    def run_folder(self, run: str) -> RunFolder:
        return RunFolder(self.folder / run)

    def showcases(self, most: int) -> list[pd.DataFrame]:
        """The runs of the first case of a few settings, different workloads before different settings."""
        firsts = self.runs[self.runs["candidate"] == self.baseline].drop_duplicates("setting")
        turn = firsts.groupby("workload").cumcount().to_numpy()
        chosen = firsts.iloc[turn.argsort(kind="stable")[:most]]
        return [
            self.runs[(self.runs["setting"] == setting) & (self.runs["case"] == case)]
            for setting, case in zip(chosen["setting"], chosen["case"], strict=True)
        ]

    def notes(self) -> list[str]:
        """What the runs said of their inputs, for the first case of each workload."""
        firsts = self.runs.drop_duplicates("workload")
        said = {
            workload: self.run_folder(run).record["notes"]
            for workload, run in zip(firsts["workload"], firsts["run"], strict=True)
        }
        common = [note for note in next(iter(said.values())) if all(note in notes for notes in said.values())]
        own = [f"{name}: {note}" for name, notes in said.items() for note in notes if note not in common]
        return common + own


def _assignments(row: "pd.Series[str]") -> list[str]:
    shown = {
        name: f"{value:.12g}" if isinstance(value, float) else value for name, value in row.dropna().items()
    }
    return [f"{name}={value}" for name, value in shown.items() if value != ""]


def _labels(results: pd.DataFrame, key: str, columns: list[str], named: bool = True) -> "pd.Series[str]":
    """Each row's `key`, followed by those of `columns` that tell it from the other rows of that key."""
    labels = results[key].copy() if named else pd.Series("", results.index)
    for name, rows in results.groupby(key):
        varied = [column for column in columns if rows[column].nunique(dropna=False) > 1]
        if varied:
            details = [", ".join(_assignments(row)) for _, row in rows[varied].astype(object).iterrows()]
            labels[rows.index] = (
                [f"{name} ({text})" if text else name for text in details] if named else details
            )
    return labels


def _recorded(baseline_runs: pd.DataFrame) -> pd.DataFrame | None:
    names = {f"recorded_{name}": name for name in WAITING_METRICS}
    if not names.keys() <= set(baseline_runs):
        return None
    runs = baseline_runs[[*names, "run", "workload", "setting", "case"]].dropna()
    return runs.rename(columns=names).assign(candidate=RECORDED)
