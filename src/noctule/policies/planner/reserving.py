"""The planner's one question: when does this waiting job first fit, on the nodes and in every pool?"""

import math

from noctule.model.compiled import compiled, inlined
from noctule.model.state import State
from noctule.model.tables.timing import next_tick, span_s
from noctule.policies.planner.room import has_room_now, may_have_room, next_entry
from noctule.policies.planner.search import book_nodes, first_nodes_s
from noctule.policies.planner.timeline import book, earliest_s, fits, take_in_hand, waiting_span_s


@inlined
def nodes_have_room(state: State, job: int) -> bool:
    return not state.shares_nodes or (may_have_room(state, job) and has_room_now(state, job))


@inlined
def may_start_now(state: State, job: int) -> bool:
    """Whether the job has room around all that is booked. Boots and placers may still stand in its way."""
    if state.jobs.size[job] > state.plan.offer_count or not nodes_have_room(state, job):
        return False
    if state.timeline.count:
        take_in_hand(state, job, False)
        return fits(state, state.now_s + waiting_span_s(state, job))
    return True


@inlined
def _not_before_s(state: State, job: int, duration_s: float) -> float:
    """Bookings only take room away, so on a pool of hosts a job fits no sooner than the last one like it."""
    timeline, last = state.timeline, state.timeline.last_job
    if state.shares_nodes or timeline.pools > 1 or last < 0 or state.jobs.size[last] > state.jobs.size[job]:
        return state.now_s
    return timeline.last_s if waiting_span_s(state, last) <= duration_s else state.now_s


@compiled
def _first_fit_of_entry_s(state: State, job: int, duration_s: float) -> float:
    start_s = _not_before_s(state, job, duration_s)
    limit_s = span_s(state, job, state.jobs.limit_s[job]) / state.groups.fastest
    while True:
        if state.timeline.count:
            take_in_hand(state, job, False)
            start_s = earliest_s(state, start_s, duration_s)
        if not state.shares_nodes or start_s == math.inf:
            return start_s
        pooled_s, start_s = start_s, first_nodes_s(state, state.jobs.entry[job], start_s, duration_s, limit_s)
        if start_s == pooled_s or start_s == math.inf or not state.timeline.count:
            return start_s


@compiled
def first_fit_s(state: State, job: int) -> float:
    """Infinite if it never fits. It leaves the job with the entry that fits first."""
    jobs, duration_s = state.jobs, waiting_span_s(state, job)
    if not state.shares_nodes:
        return _first_fit_of_entry_s(state, job, duration_s)
    best, best_s, entry = 0, math.inf, next_entry(state, jobs.first_entry[job])
    while entry:
        jobs.entry[job] = entry
        start_s = _first_fit_of_entry_s(state, job, duration_s)
        if start_s < best_s:
            best, best_s = entry, start_s
        entry = next_entry(state, state.sharing.entries.next[entry])
    if best and best != jobs.entry[job]:
        jobs.entry[job] = best
        return _first_fit_of_entry_s(state, job, duration_s)
    return best_s


@compiled
def reserve(state: State, job: int) -> float:
    """Books, for this round, the earliest room for a job that cannot start now. Returns its time."""
    start_s = first_fit_s(state, job)
    if start_s < math.inf:
        state.timeline.last_job, state.timeline.last_s = job, start_s
    if start_s == state.now_s:  # Boot time or placement stood in its way, so its room is kept for it.
        start_s = next_tick(start_s)
    if start_s < math.inf and state.shares_nodes:
        book_nodes(state, start_s)
    if start_s < math.inf and state.timeline.count:
        book(state, start_s, start_s + waiting_span_s(state, job))
    return start_s


@inlined
def island_of(state: State, job: int) -> int:
    """Jobs of different islands cannot be in each other's way. A pool such as power makes all one."""
    sharing, entry = state.sharing, state.jobs.first_entry[job]
    return (
        0
        if state.timeline.count
        else int(sharing.island[sharing.shapes.node_set[sharing.entries.shape[entry]]])
    )


@inlined
def begin_pass(state: State) -> None:
    state.sharing.passes += 1


@inlined
def is_blocked(state: State, job: int) -> bool:
    """Whether this pass over the queue has already met a job of its partition that has to wait."""
    sharing = state.sharing
    return bool(sharing.served[sharing.entries.partition[state.jobs.first_entry[job]]] == sharing.passes)


@inlined
def block_partition(state: State, job: int) -> None:
    sharing = state.sharing
    sharing.served[sharing.entries.partition[state.jobs.first_entry[job]]] = sharing.passes
