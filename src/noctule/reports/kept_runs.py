"""Reads a run's large tables once for all the parts of a report."""

from collections.abc import Sequence
from functools import cached_property

import pandas as pd

from noctule.study.output.run_folder import RunFolder

_KEPT = (
    *("user", "project", "queue", "resources", "submit_s", "ready_s", "start_s", "run_s", "wait_s"),
    *("bounded_slowdown", "attempts", "wasted_node_s", "recorded_wait_s"),
)


class KeptRun(RunFolder):
    def jobs(self, columns: Sequence[str] = ()) -> pd.DataFrame:
        return self._jobs[list(columns)] if columns and set(columns) <= set(_KEPT) else super().jobs(columns)

    def power(self) -> pd.DataFrame:
        return self._power.copy(deep=False)

    @cached_property
    def _jobs(self) -> pd.DataFrame:
        return super().jobs(_KEPT)

    @cached_property
    def _power(self) -> pd.DataFrame:
        return super().power()
