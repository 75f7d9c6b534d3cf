"""Moves power out of the hours in which electricity is dear or dirty."""

import math
from typing import Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from noctule.jit.lowering import lowest_bit
from noctule.model.codes import Stage, Status
from noctule.model.compiled import Hook, compiled, inlined
from noctule.model.scenario import Site
from noctule.model.state import State
from noctule.model.struct import Floats, Ints, Struct, sized
from noctule.policies.admit import Admission
from noctule.policies.framework.binding import Binding
from noctule.policies.framework.folding import unfold_for_round
from noctule.policies.orders import TWO_DAYS_S

Signal = Literal["price", "carbon"]

_DAY_S = 86_400.0
_LARGEST_WINDOW = 16


def peak_changes_s(site: Site, signal: Signal) -> Floats:
    """When peaks begin and end, in turn. A peak is a step above the mean of the 24 hours from its start."""
    steps = site.price_per_kwh if signal == "price" else site.carbon_g_per_kwh
    if steps is None:
        return np.empty(0)
    time_s = np.append(steps.time_s, steps.time_s[-1] + _DAY_S)
    integral = np.append(0, np.cumsum(steps.value * np.diff(time_s)))
    mean = (np.interp(steps.time_s + _DAY_S, time_s, integral) - integral[:-1]) / _DAY_S
    above = steps.value > mean + 1e-6 * np.abs(steps.value).max()
    return np.asarray(steps.time_s[np.diff(above, prepend=False)])


class Peaks(Struct):
    changes_s: Floats = sized(0)
    passed: int
    window: int
    guard_s: float
    score: Floats = sized("jobs")


@compiled
def on_peak(state: State, peaks: Peaks) -> bool:
    while peaks.passed < len(peaks.changes_s) and peaks.changes_s[peaks.passed] <= state.now_s:
        peaks.passed += 1
    return peaks.passed % 2 == 1


@inlined
def is_overdue(state: State, peaks: Peaks, job: int) -> bool:
    return bool(state.now_s - state.jobs.ready_s[job] >= peaks.guard_s)


class _Knapsack(Struct):
    peaks: Peaks
    budget: float
    idle_w: float  # Of a mean host, and what a usual job adds to it.
    extra_w: float
    limiting: bool
    candidates: Ints = sized(_LARGEST_WINDOW)
    count: int
    chosen: int  # A bit for each candidate.
    first_timely: int  # Every earlier job that waits is overdue.
    running_w: float
    counted_s: float
    energy_j: float


@inlined
def _power_w(state: State, knapsack: _Knapsack, job: int) -> float:
    return float(state.jobs.size[job] * (knapsack.idle_w + knapsack.extra_w * state.jobs.intensity[job]))


@compiled
def _count_energy(state: State, knapsack: _Knapsack) -> None:
    knapsack.energy_j += knapsack.running_w * (state.now_s - knapsack.counted_s)
    knapsack.counted_s, knapsack.running_w = state.now_s, 0.0
    for job in state.running.items[: state.running.count]:
        knapsack.running_w += _power_w(state, knapsack, job)


@Hook
def _count_after_round(state: State, knapsack: _Knapsack, _: int) -> int:
    _count_energy(state, knapsack)
    return 0


@compiled
def _fill(state: State, knapsack: _Knapsack, room_w: float, free: int) -> int:
    """The subset of candidates with the most hosts, and of those the one with the earliest jobs."""
    subset, hosts, power_w, best, most_hosts = 0, 0, 0.0, 0, 0
    for step in range(1, 1 << knapsack.count):  # In Gray code, each subset differs by one job from the last.
        place = lowest_bit(step)
        subset ^= 1 << place
        job, sign = knapsack.candidates[place], 1 if subset >> place & 1 else -1
        hosts += sign * state.jobs.size[job]
        power_w += sign * _power_w(state, knapsack, job)
        if hosts <= free and power_w <= room_w:
            earlier = subset >> lowest_bit(subset ^ best) & 1
            if hosts > most_hosts or (hosts == most_hosts and earlier):
                best, most_hosts = subset, hosts
    return best


@Hook
def _note_queued(state: State, knapsack: _Knapsack, job: int) -> int:
    knapsack.first_timely = min(knapsack.first_timely, job)
    return 0


@inlined
def _next_overdue_s(state: State, knapsack: _Knapsack) -> float:
    """It goes by submission and not by the queue, which leaves out folded jobs."""
    jobs, ready_s = state.jobs, math.inf
    for job in range(knapsack.first_timely, jobs.count):
        if jobs.submit_s[job] >= ready_s:
            break
        if jobs.status[job] == Status.WAITING and not is_overdue(state, knapsack.peaks, job):
            ready_s = min(ready_s, jobs.ready_s[job])
        elif job == knapsack.first_timely:
            knapsack.first_timely += 1
    return float(ready_s + knapsack.peaks.guard_s + 1e-6)  # Past any rounding of the wait.


@Hook
def _choose(state: State, knapsack: _Knapsack, _: int) -> int:
    jobs, peaks = state.jobs, knapsack.peaks
    knapsack.limiting = on_peak(state, peaks) and state.now_s >= _DAY_S and state.waiting.count > 0
    if not knapsack.limiting:
        return 0
    _count_energy(state, knapsack)
    room_w = knapsack.budget * knapsack.energy_j / state.now_s - knapsack.running_w + 1e-6
    replan_s = min(peaks.changes_s[peaks.passed], _next_overdue_s(state, knapsack))
    free, knapsack.count, position = state.plan.offer_count, 0, 0
    while position < state.waiting.count:
        job, position = state.waiting.items[position], position + 1
        power_w, is_taken = _power_w(state, knapsack, job), jobs.size[job] <= free
        if not is_overdue(state, peaks, job):
            is_taken &= (
                power_w <= room_w and jobs.status[job] == Status.WAITING and knapsack.count < peaks.window
            )
            if is_taken:
                knapsack.candidates[knapsack.count] = job
                knapsack.count += 1
        elif is_taken:
            free, room_w = free - jobs.size[job], room_w - power_w
        if is_taken:
            unfold_for_round(state, job, by_rank=True)
    knapsack.chosen = _fill(state, knapsack, room_w, free)
    state.plan.replan_s = min(state.plan.replan_s, replan_s)
    return 0


@Hook
def _admit_chosen(state: State, knapsack: _Knapsack, job: int) -> int:
    # A job that does not fit cannot start anyway, and should keep its right to a reservation.
    if not knapsack.limiting or state.jobs.size[job] > state.plan.offer_count:
        return 1
    for place in range(knapsack.count):
        if knapsack.candidates[place] == job:
            return knapsack.chosen >> place & 1
    return int(is_overdue(state, knapsack.peaks, job))


class PeakKnapsack(Admission):
    """On a peak, keeps jobs' power within `budget` times its mean so far, from the run's second day on.

    Of the first `window` jobs that could start, it admits the set that uses the most hosts. Jobs that have
    waited `guard_s` are exempt. Where the site has no such `signal`, it does nothing.
    """

    stages = (Stage.SELECT, Stage.ADMIT)
    folds = True

    signal: Signal = "price"
    budget: NonNegativeFloat = Field(default=0.8, allow_inf_nan=False)
    window: int = Field(default=10, ge=1, le=_LARGEST_WINDOW)
    guard_s: PositiveFloat = TWO_DAYS_S

    def attach(self, binding: Binding) -> None:
        changes_s, state = peak_changes_s(binding.site, self.signal), binding.state
        if len(changes_s):
            peaks = binding.memory(Peaks, changes_s=changes_s, window=self.window, guard_s=self.guard_s)
            knapsack = binding.memory(
                _Knapsack,
                peaks=peaks,
                budget=self.budget,
                idle_w=state.cap.idle_w / state.hosts.count,
                extra_w=state.groups.in_state.sum(axis=1) @ state.groups.extra_w[:, 0] / state.hosts.count,
            )
            binding.on(Stage.QUEUED, _note_queued, knapsack)
            binding.on(Stage.SELECT, _choose, knapsack)
            binding.on(Stage.ADMIT, _admit_chosen, knapsack)
            binding.on(Stage.WAKE, _count_after_round, knapsack)
