"""Batsim's JSON workloads."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import (
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    create_model,
)

from noctule.errors import InputError
from noctule.formats.files import uncompressed, validated
from noctule.model.workload import OPTIONAL_COLUMNS, Workload

# Columns that travel as extra fields of a job, under their own names.
EXTRA_FIELDS = tuple(column for column in OPTIONAL_COLUMNS if column != "limit_s")
_MAX_NESTING = 32
_SPREAD_TYPES = ("parallel_homogeneous_total", "msg_par_hg_tot")
_COMPUTE_TYPES = ("parallel_homogeneous", "msg_par_hg", "parallel", "msg_par", *_SPREAD_TYPES)


class _Lenient(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)


class _Job(_Lenient):
    id: str
    subtime: float
    res: int = Field(gt=-(2**53), lt=2**53)
    profile: str
    walltime: float | None = None
    dependencies: list[str] = []


_extras: dict[str, Any] = {
    column: ((str if isinstance(OPTIONAL_COLUMNS[column], str) else float) | None, None)
    for column in EXTRA_FIELDS
}
_FullJob = create_model("_FullJob", __base__=_Job, **_extras)


class _Profile(_Lenient):
    type: str
    delay: float = 0
    cpu: NonNegativeFloat | list[NonNegativeFloat] = 0
    com: float | list[float] = 0
    seq: list[str] = []
    repeat: Annotated[int, Field(ge=0, lt=2**53)] = 1


class _Origin(_Lenient):
    """What `noctule convert` knew of the log, and Batsim has no field for."""

    format: Literal[1] = 1
    flops: PositiveFloat | None = None
    nodes: Annotated[int, Field(gt=0)] | None = None
    start: AwareDatetime | None = None


class _File(_Lenient):
    nb_res: Annotated[int, Field(gt=0)] | None = None
    jobs: list[_FullJob]  # type: ignore[valid-type]
    profiles: dict[str, _Profile]
    noctule: _Origin = _Origin()


def parse_batsim_workload(content: object, path: Path, flops: float = 1e9) -> Workload:
    """A compute profile lasts as long as it would on hosts that do `flops` a second."""
    file = validated(_File, content, path)
    jobs: list[_Job] = file.jobs
    durations = _Durations(file.profiles, file.noctule.flops or flops, path)
    table = pd.DataFrame([vars(job) for job in jobs], columns=list(_FullJob.model_fields))
    table = table.rename(
        columns={"id": "job_id", "subtime": "submit_s", "res": "size", "walltime": "limit_s"}
    )
    table["run_s"] = [durations.of(job.profile, max(job.res, 1)) for job in jobs]
    rows = {job.id: row for row, job in enumerate(jobs)}
    edges = [
        (rows[parent], row) for row, job in enumerate(jobs) for parent in job.dependencies if parent in rows
    ]
    return Workload.from_table(
        table,
        uncompressed(path).stem,
        max_hosts=file.nb_res,
        max_nodes=file.noctule.nodes,
        start=file.noctule.start,
        dependencies=np.array(edges, np.int64).reshape(-1, 2),
    )


class _Durations:
    def __init__(self, profiles: Mapping[str, _Profile], flops: float, path: Path) -> None:
        self._profiles, self._flops, self._path = profiles, flops, path
        self._known: dict[tuple[str, int], float] = {}

    def of(self, name: str, size: int, depth: int = 0) -> float:
        if (name, size) not in self._known:
            self._known[name, size] = self._work_out(name, size, depth)
        return self._known[name, size]

    def _work_out(self, name: str, size: int, depth: int) -> float:
        subject = f"{self._path}: profile {name!r}"
        if (profile := self._profiles.get(name)) is None:
            raise InputError(f"{subject} is used but not defined")
        if depth > _MAX_NESTING:
            raise InputError(f"{subject} contains itself, or lies over {_MAX_NESTING} sequences deep")
        if profile.type == "delay":
            return profile.delay
        if profile.type == "composed":
            return profile.repeat * sum(self.of(part, size, depth + 1) for part in profile.seq)
        if profile.type not in _COMPUTE_TYPES:
            raise InputError(f"{subject} has type {profile.type!r}, which Noctule does not model")
        if any(profile.com) if isinstance(profile.com, list) else profile.com:
            raise InputError(f"{subject} has network traffic (com), which Noctule does not model")
        cpu = max(profile.cpu, default=0) if isinstance(profile.cpu, list) else profile.cpu
        return cpu / self._flops / (size if profile.type in _SPREAD_TYPES else 1)
