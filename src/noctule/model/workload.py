"""A table of jobs, cleaned by the same rules whichever format it came in."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from noctule.errors import InputError

REQUIRED_COLUMNS = ("job_id", "submit_s", "size", "run_s")
OPTIONAL_COLUMNS: dict[str, str | float] = {
    "limit_s": np.nan,
    "user": "",
    "project": "",
    "name": "",
    "queue": "",
    "recorded_wait_s": np.nan,
    "power_w": np.nan,  # The whole job's mean draw at full frequency, its hosts' idle draw included.
    "unscaled_share": 0.0,  # The share of the run time that does not scale with frequency.
    "units": 0,  # Equal parts that must each fit on one node; 0 lets the hosts lie anywhere.
    "unit_gpus": 0,
    "unit_accelerators": 0,
    "unit_memory_mb": 0,
    "io_demand": 0.0,  # In the unit of the platform's `io_bandwidth`.
    "image": "",
    "pull_s": 0.0,  # The time to fetch `image` onto nodes that lack it.
    "workflow": "",
}


@dataclass(frozen=True, eq=False)
class Workload:
    """Usable jobs in order of submission, the first at time 0. Make one with `from_table`.

    `jobs` has the required and the optional columns, and `has_limit`. `size` counts hosts.
    """

    name: str
    jobs: pd.DataFrame
    max_hosts: int | None = None
    max_nodes: int | None = None
    start: datetime | None = None  # The real date of time 0, with its zone.
    skipped: Mapping[str, int] = field(default_factory=dict)  # Counts by reason.
    # Rows of (parent, child) positions in `jobs`, sorted by child. A parent comes before its child.
    dependencies: NDArray[np.int64] = field(default_factory=lambda: np.empty((0, 2), np.int64))
    synthetic: bool = False

    @classmethod
    def from_table(
        cls,
        table: pd.DataFrame,
        name: str = "jobs",
        *,
        max_hosts: int | None = None,
        max_nodes: int | None = None,
        start: datetime | None = None,
        skipped: Mapping[str, int] | None = None,
        dependencies: NDArray[np.int64] | None = None,
        synthetic: bool = False,
    ) -> Self:
        """Cleans a raw table. `start` is the date of its time 0, and `dependencies` name its rows."""
        if missing := [column for column in REQUIRED_COLUMNS if column not in table]:
            raise InputError(f"{name}: the job table has no column {', '.join(missing)}")
        jobs = table[list(REQUIRED_COLUMNS)].astype({"job_id": str, "submit_s": float, "run_s": float})
        for column, default in OPTIONAL_COLUMNS.items():
            jobs[column] = table[column].fillna(default).astype(type(default)) if column in table else default
        jobs = jobs.reset_index(drop=True)

        counts = dict(skipped or {})
        for column, reason in (("run_s", "run time not positive"), ("size", "size not positive")):
            usable = jobs[column] > 0
            if not usable.all():
                counts[reason] = counts.get(reason, 0) + int((~usable).sum())
                jobs = jobs[usable]
        if jobs.empty:
            reasons = ", ".join(f"{count} skipped: {reason}" for reason, count in counts.items())
            raise InputError(f"{name} holds no usable job" + (f" ({reasons})" if reasons else ""))
        if not np.isfinite(jobs[["submit_s", "size", "run_s"]].to_numpy(float)).all():
            raise InputError(f"{name}: a submit time, size or run time is missing or infinite")

        jobs["size"] = np.ceil(jobs["size"].astype(float)).astype(np.int64)
        jobs["has_limit"] = (jobs["limit_s"] > 0) & np.isfinite(jobs["limit_s"])
        jobs["limit_s"] = jobs["limit_s"].where(jobs["has_limit"], jobs["run_s"])
        edges = np.empty((0, 2), np.int64) if dependencies is None else dependencies
        raw = cls(name, jobs, max_hosts, max_nodes, start, counts, edges, synthetic)
        return raw._keeping(jobs.sort_values("submit_s", kind="stable"))

    def __len__(self) -> int:
        return len(self.jobs)

    def window(self, first: int | None, end: int | None) -> Self:
        """That slice of the jobs, with the clock restarted at its first submission."""
        jobs = self.jobs.iloc[first:end]
        if jobs.empty:
            span = f"{first or 0}:{'' if end is None else end}"
            raise InputError(f"jobs {span} select nothing: {self.name} has {len(self)} usable jobs")
        return self._keeping(jobs)

    def _keeping(self, jobs: pd.DataFrame) -> Self:
        """Renumbers some of our rows from 0, and drops the dependencies on the others."""
        edges = jobs.index.get_indexer(pd.Index(self.dependencies.ravel())).reshape(-1, 2).astype(np.int64)
        edges = np.unique(edges[(edges >= 0).all(axis=1), ::-1], axis=0)[:, ::-1]
        for parent, child in edges[edges[:, 0] >= edges[:, 1]][:1]:
            ids = jobs["job_id"]
            raise InputError(
                f"{self.name}: job {ids.iloc[child]} depends on job {ids.iloc[parent]}, "
                "which is not submitted before it"
            )
        origin_s = float(jobs["submit_s"].iloc[0])
        jobs = jobs.assign(submit_s=(jobs["submit_s"] - origin_s).round(6)).reset_index(drop=True)
        start = self.start and self.start + timedelta(seconds=origin_s)
        return replace(self, jobs=jobs, start=start, dependencies=edges)
