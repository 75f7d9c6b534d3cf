"""One round of a planning dispatcher. It leaves compiled code only for a search."""

import math

import numpy as np

from noctule.model.compiled import compiled, inlined
from noctule.model.state import State
from noctule.model.struct import Floats, Ints
from noctule.model.tables.lists import append
from noctule.model.tables.timing import next_tick
from noctule.policies.backfill.cp.extraction import Window, admit_queue, next_with_room, problem_of
from noctule.policies.backfill.cp.greedy import are_all_alike, best_greedy_plan, starts_alone_s
from noctule.policies.backfill.cp.problem import Problem, Solution, cost_of
from noctule.policies.framework.starting import Verdict, try_start
from noctule.policies.planner.reserved_hosts import ReservedHosts, reserve_hosts, try_start_beside
from noctule.policies.planner.reserving import first_fit_s
from noctule.policies.planner.room import shape_of
from noctule.policies.planner.search import book_nodes
from noctule.policies.planner.timeline import (
    book,
    extend_timeline,
    open_timeline,
    pool_equipment,
    take_in_hand,
    waiting_span_s,
)
from noctule.policies.sorting import sort_by

_MOST_PLANS = 8  # In one round. At most one of them is searched, which bounds the round's time.


@inlined
def _has_buddies(state: State) -> bool:
    return state.plan.shaped and not state.shares_nodes


@compiled
def _start(state: State, window: Window, job: int) -> bool:
    """The timeline keeps room for the overdue job, and this keeps the very hosts that it needs."""
    verdict = try_start(state, job, window.promised_s if _has_buddies(state) else math.inf)
    if verdict == Verdict.NO_ROOM and _has_buddies(state) and window.promised_s < math.inf:
        verdict = try_start_beside(state, window.reserved, job)
    if verdict == Verdict.STARTED:
        window.release_s[job] = math.inf
    return verdict == Verdict.STARTED


@compiled
def _reserve(state: State, window: Window, job: int, start_s: float) -> None:
    take_in_hand(state, job, False)
    book(state, start_s, start_s + waiting_span_s(state, job))
    window.release_s[job] = math.inf
    if start_s < state.plan.shadow_s:
        state.plan.head, state.plan.shadow_s = job, start_s


@compiled
def _earliest_place_s(state: State, hosts: ReservedHosts, job: int) -> float:
    start_s = first_fit_s(state, job)
    return (
        reserve_hosts(state, hosts, job, start_s) if _has_buddies(state) and start_s < math.inf else start_s
    )


@inlined
def _placeable_in_s(state: State, window: Window, job: int) -> float:
    return float(np.ceil(_earliest_place_s(state, window.trial, job) - state.now_s))


@compiled
def _serve_overdue(state: State, window: Window) -> None:
    """Starts overdue jobs, oldest first, and reserves room for the first that has none."""
    overdue = window.chosen
    overdue.count, window.promised_s = 0, math.inf
    for job in state.waiting.items[: state.waiting.count]:
        if state.now_s - state.jobs.ready_s[job] >= window.guard_s and window.release_s[job] == 0:
            append(overdue, job)
    sort_by(overdue.items, overdue.count, state.jobs.ready_s)
    for job in overdue.items[: overdue.count]:
        if not _start(state, window, job):
            window.release_s[job] = math.inf
            window.promised_s = max(_earliest_place_s(state, window.reserved, job), next_tick(state.now_s))
            if window.promised_s < math.inf:
                if state.shares_nodes:
                    book_nodes(state, window.promised_s)
                _reserve(state, window, job, window.promised_s)
                return


@compiled
def _choose_first_jobs(state: State, window: Window) -> bool:
    """One that no nodes can hold now is released only when some can. Returns whether there are any."""
    release_s, chosen = window.release_s, window.chosen
    chosen.count = 0
    for job in state.waiting.items[: state.waiting.count]:
        if (state.plan.shaped or state.shares_nodes) and release_s[job] == 0:
            release_s[job] = _placeable_in_s(state, window, job)
        if release_s[job] < math.inf:
            append(chosen, job)
        if chosen.count == window.length:
            break
    return chosen.count > 0


@compiled
def _follow(state: State, window: Window, start_s: Floats, units: Ints) -> None:
    """Starts the jobs that are due. If one finds no place, or the window moves on, there is another plan."""
    chosen, is_settled = window.chosen.items[: window.chosen.count], True
    for row, job in enumerate(chosen):
        window.planned_s[job] = state.now_s + start_s[row]
        if start_s[row] == 0:
            for node in range(units.shape[1]):
                hosts = units[row, node] * state.sharing.shapes.unit[shape_of(state, job), 0]
                window.placing, window.node_hosts[node] = job, hosts
            started = _start(state, window, job)
            window.placing = -1
            if not started:
                window.release_s[job] = _placeable_in_s(state, window, job) or math.inf
            is_settled &= started and len(chosen) < window.length
    window.plans_left = 0 if is_settled else window.plans_left - 1
    for row, job in enumerate(chosen):
        if is_settled and 0 < start_s[row] < math.inf:
            _reserve(state, window, job, state.now_s + start_s[row])


@compiled
def _open(state: State, window: Window) -> None:
    if state.shares_nodes:
        pool_equipment(state, window.equipment)
    elif not state.timeline.count:
        open_timeline(state)
    admit_queue(state, window)
    _serve_overdue(state, window)
    window.plans_left = _MOST_PLANS


@compiled
def play_until_search(state: State, window: Window) -> tuple[Problem, Solution, Floats] | None:
    """Returns a problem, its greedy plan and each job's start if it were alone, or None at the round's end.

    Called again with a plan in the window, it goes on from that.
    """
    may_search = window.searches and (window.searches_shared_nodes or not state.shares_nodes)
    if window.has_plan:
        _follow(state, window, window.start_s, window.units)
        window.has_plan = may_search = False
    else:
        _open(state, window)
    while window.plans_left and next_with_room(state, window, 0) >= 0 and _choose_first_jobs(state, window):
        extend_timeline(state, math.inf)
        problem = problem_of(state, window)
        plan = best_greedy_plan(problem, window.planned_s, window.chosen.items)
        if may_search and plan.start_s.any():
            if window.rest:
                window.rest, may_search = window.rest - 1, False
            elif not are_all_alike(problem):
                # A search cannot matter if no job has room now, or if none delays another at any cost.
                alone_s = starts_alone_s(problem)
                if not alone_s.all() and plan.cost > cost_of(problem, alone_s):
                    return problem, plan, alone_s
        _follow(state, window, plan.start_s, plan.units)
    position = next_with_room(state, window, 0)
    while position >= 0:  # Other jobs may fit around the reservations.
        _start(state, window, state.waiting.items[position])
        position = next_with_room(state, window, position + 1)
    return None
