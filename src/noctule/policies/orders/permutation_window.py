"""Metric-aware windows: the first few jobs go in whichever order ends them soonest."""

import math
from itertools import permutations

import numpy as np
from pydantic import Field

from noctule.model.codes import Stage
from noctule.model.compiled import Hook, compiled, inlined
from noctule.model.state import State
from noctule.model.struct import Floats, Ints, Struct, sized
from noctule.policies.framework.binding import Binding
from noctule.policies.framework.folding import is_alike_now, unfold_first
from noctule.policies.orders import Reorder
from noctule.policies.orders.balanced import TUNING_S
from noctule.policies.planner.timeline import book, earliest_s, open_timeline, take_in_hand, waiting_span_s

_LARGEST = 6
_SHORT_TICKS, _LONG_TICKS = 20, 48  # 10 and 24 hours.


class _Window(Struct):
    adaptive: bool
    guard_s: float
    orders: Ints = sized(0, 0)  # The first k! rows permute only the first k places.
    jobs: Ints = sized(_LARGEST)
    like_before: Ints = sized(_LARGEST)  # By place: a bit for each earlier place with a like job.

    busy_hosts: int
    counted_s: float
    host_s: float
    ticks: int
    host_s_at_tick: Floats = sized(_LONG_TICKS + 1)
    rising: bool  # Whether the last 10 hours were busier than the last 24.


@compiled
def _follow_utilisation(state: State, window: _Window) -> None:
    ring = window.host_s_at_tick
    due = int(state.now_s / TUNING_S)
    for tick in range(max(window.ticks + 1, due - _LONG_TICKS), due + 1):
        host_s = window.host_s + window.busy_hosts * (tick * TUNING_S - window.counted_s)
        ring[tick % len(ring)] = host_s
        short, long = min(tick, _SHORT_TICKS), min(tick, _LONG_TICKS)
        short_mean = (host_s - ring[(tick - short) % len(ring)]) / short
        window.rising = short_mean > (host_s - ring[(tick - long) % len(ring)]) / long * (1 + 1e-9)
    window.host_s += window.busy_hosts * (state.now_s - window.counted_s)
    window.ticks, window.counted_s = due, state.now_s


@Hook
def _count_busy_hosts(state: State, window: _Window, _: int) -> int:
    _follow_utilisation(state, window)
    window.busy_hosts = state.hosts.count - state.hosts.down_count - state.plan.offer_count
    return 0


@compiled
def _last_end_s(
    state: State, window: _Window, order: int, count: int, to_beat_s: float
) -> tuple[float, bool]:
    """Books the jobs in that order. Also says whether the one that ends last was put off by another."""
    open_timeline(state)
    last_end_s, last = 0.0, -1
    for place in range(count):
        job = window.jobs[window.orders[order, place]]
        span_s = waiting_span_s(state, job)
        take_in_hand(state, job, False)
        start_s = earliest_s(state, state.now_s, span_s)
        if start_s + span_s > last_end_s:
            last_end_s, last = start_s + span_s, place if start_s > state.now_s else 0
        if last_end_s >= to_beat_s:
            break
        book(state, start_s, start_s + span_s)
    return last_end_s, last > 0


@inlined
def _note_like_jobs(state: State, window: _Window, place: int) -> None:
    job = window.jobs[place]
    window.like_before[place] = 0
    for earlier, other in enumerate(window.jobs[:place]):
        if is_alike_now(state, job, other):
            window.like_before[place] |= 1 << earlier


@inlined
def _swaps_like_jobs(window: _Window, order: int, count: int) -> bool:
    """Such an order ends just as an earlier one does."""
    seen = 0
    for place in window.orders[order, :count]:
        if window.like_before[place] & ~seen:
            return True
        seen |= 1 << place
    return False


@Hook
def _permute(state: State, window: _Window, _: int) -> int:
    _follow_utilisation(state, window)
    if (window.adaptive and window.rising) or state.plan.offer_count == 0:
        return 0
    queue, count, orders = state.waiting.items, unfold_first(state, window.orders.shape[1]), 1
    for place in range(count):
        if state.now_s - state.jobs.ready_s[queue[place]] >= window.guard_s:
            return 0
        window.jobs[place] = queue[place]
        _note_like_jobs(state, window, place)
        orders *= place + 1
    best, soonest_s = 0, math.inf
    all_alike = count < 2 or window.like_before[count - 1] == (1 << count - 1) - 1
    for order in range(0 if all_alike else orders):
        if _swaps_like_jobs(window, order, count):
            continue
        end_s, put_off = _last_end_s(state, window, order, count, soonest_s)
        if end_s < soonest_s:
            best, soonest_s = order, end_s
            if not put_off:
                break
    state.timeline.count = 0
    for place in range(count):
        queue[place] = window.jobs[window.orders[best, place]]
    return 0


class Window(Reorder):
    """Puts the first `window` jobs of the queue in the order in which the last of them ends soonest.

    It follows another order, and tries every permutation, with each job placed or reserved in turn.
    If `adaptive`, it rests while the last 10 hours were busier than the last 24.
    """

    folds = True
    tells_users_apart = False

    window: int = Field(default=4, ge=1, le=_LARGEST)
    adaptive: bool = True

    def attach(self, binding: Binding) -> None:
        orders = np.array(list(permutations(range(self.window - 1, -1, -1))))[:, ::-1]
        window = binding.memory(_Window, adaptive=self.adaptive, guard_s=self.guard_s, orders=orders)
        binding.on(Stage.ORDER, _permute, window)
        binding.on(Stage.WAKE, _count_busy_hosts, window)
