"""Cobalt's power-aware order."""

import math

from pydantic import Field

from noctule.model.codes import Stage
from noctule.model.compiled import Hook
from noctule.model.state import State
from noctule.policies.admit.tariff_peaks import Peaks, Signal, is_overdue, on_peak, peak_changes_s
from noctule.policies.framework.binding import Binding
from noctule.policies.framework.folding import unfold_first
from noctule.policies.orders import Reorder
from noctule.policies.sorting import sort_by


@Hook
def _sort_by_power(state: State, peaks: Peaks, _: int) -> int:
    queue, count = state.waiting.items, unfold_first(state, peaks.window)
    sign = 1.0 if on_peak(state, peaks) else -1.0
    for job in queue[:count]:
        peaks.score[job] = -math.inf if is_overdue(state, peaks, job) else sign * state.jobs.intensity[job]
    sort_by(queue, count, peaks.score)
    return 0


class PowerOffPeak(Reorder):
    """Of the first `window` jobs, the lowest power per host goes first on a peak, and the highest off it."""

    folds = True
    tells_users_apart = False

    signal: Signal = "price"
    window: int = Field(default=10, ge=1)

    def attach(self, binding: Binding) -> None:
        changes_s = peak_changes_s(binding.site, self.signal)
        if len(changes_s):
            peaks = binding.memory(Peaks, changes_s=changes_s, window=self.window, guard_s=self.guard_s)
            binding.on(Stage.ORDER, _sort_by_power, peaks)
