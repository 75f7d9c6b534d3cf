"""Sorts a table of results into who was compared, on what, and how often."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from noctule.errors import unknown
from noctule.reports.kept_runs import KeptRun
from noctule.reports.labels import MEASURES, watts_remark
from noctule.study.entrants import BASELINE, SLURM
from noctule.study.measures.metrics import METRICS
from noctule.study.output.results import REPETITIONS, option_columns, read_results, setting_columns
from noctule.study.output.run_folder import RunFolder

RECORDED = "site's record"
_MOST_KEPT_RUNS = 8


@dataclass(frozen=True, eq=False)
class Study:
    """`runs` has the metrics and `run`, `workload`, `candidate` (a scheduler with its options), `setting`
    (a workload with its platform, cap and so on) and `case` (a window and a seed).

    The waits that a log recorded are the runs of the candidate RECORDED.
    """

    folder: Path
    runs: pd.DataFrame
    baseline: str
    options: dict[str, list[str]]  # What was set for each candidate, as `order.guard_s=3600`.
    what_if: bool = False  # One scheduler ran on one workload, so its settings are the candidates.

    @classmethod
    def read(cls, folder: Path, baseline: str | None = None) -> Self:
        results = read_results(folder)
        option_names = option_columns(results)
        runs = results[[name for name in METRICS if name in results]].astype(float)
        runs = runs.assign(
            run=results["run"],
            workload=results["workload"],
            candidate=_labels(results, "scheduler", option_names),
            setting=_labels(results, "workload", setting_columns(results)),
            case=_labels(results, "workload", [name for name in REPETITIONS if name in results], named=False),
        ).drop_duplicates(["candidate", "setting", "case"])
        what_if = runs["candidate"].nunique() == runs["workload"].nunique() == 1 < runs["setting"].nunique()
        if what_if:
            is_named = baseline not in (None, runs["candidate"].iloc[0])
            labels = _labels(results, "scheduler", setting_columns(results))
            runs = runs.assign(candidate=labels, setting=runs["workload"])
            baseline = baseline if is_named else _as_it_is(results, runs)
        firsts = runs.drop_duplicates("candidate")["candidate"]
        given = results.loc[firsts.index, option_names].iterrows()
        options = {name: _assignments(row) for name, (_, row) in zip(firsts, given, strict=True)}
        if baseline is None:
            names = list(results["scheduler"])
            usual = SLURM if names[0] == SLURM or BASELINE not in names else BASELINE
            plain = firsts[results["scheduler"][firsts.index] == usual]
            baseline = min(plain, key=lambda name: len(options[name]), default=firsts.iloc[0])
        elif baseline not in options:
            raise unknown("baseline", baseline, options)
        own = runs[runs["candidate"] == baseline]
        runs = pd.concat([own, runs[runs["candidate"] != baseline], _recorded(own)], ignore_index=True)
        return cls(folder, runs, baseline, options, what_if)

    @property
    def assumes_watts(self) -> bool:
        """Whether any run does. Folders of version 0.1.0 do not say, and are taken to."""
        return "assumed_watts" not in self.runs or bool(self.runs["assumed_watts"].any())

    def label(self, metric: str) -> str:
        return MEASURES[metric].label + watts_remark(metric, self.assumes_watts)

    def run_folder(self, run: str) -> RunFolder:
        return self._open(self.folder / run)

    @cached_property
    def _open(self) -> Callable[[Path], RunFolder]:
        return lru_cache(_MOST_KEPT_RUNS)(KeptRun)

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
        """What each workload's first run said of its inputs, and the options that no name shows."""
        own = self.runs[self.runs["candidate"] == self.baseline]
        said = {
            str(name) + ", first run" * (len(runs) > 1): self.run_folder(runs["run"].iloc[0]).record["notes"]
            for name, runs in own.groupby("workload", sort=False)
        }
        common = [note for note in next(iter(said.values())) if all(note in notes for notes in said.values())]
        if len(said) == 1 and len(own) > 1:
            common = []
        unshown = {name: [each for each in given if each not in name] for name, given in self.options.items()}
        return [
            *common,
            *(f"{name}: {note}" for name, notes in said.items() for note in notes if note not in common),
            *(f"{name} ran with {', '.join(given)}." for name, given in unshown.items() if given),
        ]


def _as_it_is(results: pd.DataFrame, runs: pd.DataFrame) -> str:
    """The setting with the fewest changes, and of those the nearest to the recorded waits."""
    given = results.loc[runs.index, setting_columns(results)]
    changes = (given.notna() & ~given.isin(["", "none", 1])).sum(axis=1)
    recorded_s = runs.get("recorded_mean_wait_s", pd.Series(np.nan, runs.index))
    table = pd.DataFrame({"changes": changes, "off_s": (runs["mean_wait_s"] - recorded_s).abs()})
    means = table.groupby(runs["candidate"], sort=False).mean()
    return str(means.sort_values(["changes", "off_s"], kind="stable").index[0])


def _assignments(row: "pd.Series[str]") -> list[str]:
    shown = {
        name: f"{value:.12g}" if isinstance(value, float) else value for name, value in row.dropna().items()
    }
    return [f"{name}={value}" for name, value in shown.items() if value != ""]


def _labels(results: pd.DataFrame, key: str, columns: list[str], named: bool = True) -> "pd.Series[str]":
    """Each row's `key`, followed by those of `columns` that tell it from the other rows of that key."""
    labels = results[key].copy() if named else pd.Series("", results.index)
    for _, rows in results.groupby(key):
        name = rows[key].iloc[0]
        varied = [column for column in columns if rows[column].nunique(dropna=False) > 1]
        if varied:
            details = [", ".join(_assignments(row)) for _, row in rows[varied].astype(object).iterrows()]
            texts = [f"{name} ({text})" if text else name for text in details] if named else details
            labels.update(pd.Series(texts, rows.index))
    return labels


def _recorded(baseline_runs: pd.DataFrame) -> pd.DataFrame | None:
    names = {name: str(name).removeprefix("recorded_") for name in baseline_runs.filter(regex="^recorded_")}
    if not names:
        return None
    runs = baseline_runs[[*names, "run", "workload", "setting", "case"]].dropna()
    return runs.rename(columns=names).assign(candidate=RECORDED)
