"""EASY backfilling: the first job that must wait gets a reservation, and later ones may not delay it."""

import math
from typing import Literal

from noctule.errors import PolicyError
from noctule.model.codes import Stage, Status
from noctule.model.compiled import Hook, compiled, inlined
from noctule.model.state import JobList, State
from noctule.model.struct import Struct
from noctule.model.tables.lists import append
from noctule.model.tables.timing import length_s
from noctule.policies.backfill import Backfiller
from noctule.policies.framework.binding import Binding
from noctule.policies.framework.folding import insert_in_order
from noctule.policies.framework.part import Role
from noctule.policies.framework.starting import Verdict, is_admitted, start_in_order, try_start
from noctule.policies.planner.refusals import Refusals, is_refused, note_releases
from noctule.policies.planner.reserved_hosts import ReservedHosts, reserve_hosts, try_start_beside
from noctule.policies.planner.reserving import (
    begin_pass,
    block_partition,
    is_blocked,
    island_of,
    may_start_now,
    reserve,
)
from noctule.policies.planner.timeline import book, earliest_s, take_in_hand, waiting_span_s
from noctule.policies.sorting import sort_by

_CANDIDATES = ("queue", "shortest", "largest", "score")
_QUEUE, _SHORTEST, _LARGEST, _SCORE = range(len(_CANDIDATES))


class _Backfill(Struct):
    ranking: int
    candidates: JobList
    unreserved: JobList  # Heads of partitions, whose reservations are made only once they matter.
    reserved: ReservedHosts
    refusals: Refusals


@inlined
def _shadow(state: State, size: int, not_before_s: float) -> tuple[float, int]:
    """When so many hosts will be free, and how many more will be."""
    jobs, running = state.jobs, state.running
    free, shadow_s = state.plan.offer_count, not_before_s
    for position in range(running.count):
        job = running.items[position]
        if jobs.expected_end_s[job] > shadow_s:
            if free >= size:
                break
            shadow_s = jobs.expected_end_s[job]
        free += jobs.size[job]
    # While too many nodes are down nothing can be promised, and any job may start.
    return (shadow_s, free - size) if free >= size else (math.inf, 0)


@compiled
def _reserve_in_full(state: State, memory: _Backfill, shadow_s: float) -> float:
    """The shadow time where power, bandwidth or the shape of the allocation may put it off."""
    head = state.plan.head
    if state.timeline.count:
        take_in_hand(state, head, False)
        shadow_s = earliest_s(state, shadow_s, waiting_span_s(state, head))
    if state.plan.shaped and shadow_s < math.inf:
        shadow_s = reserve_hosts(state, memory.reserved, head, shadow_s)
    if state.timeline.count and shadow_s < math.inf:
        book(state, shadow_s, shadow_s + waiting_span_s(state, head))
    return shadow_s


@compiled
def _rank_candidates(state: State, memory: _Backfill, first: int) -> None:
    jobs, candidates = state.jobs, memory.candidates
    candidates.count = 0
    for job in state.waiting.items[first : state.waiting.count]:
        if jobs.size[job] <= state.plan.offer_count:
            run_s = length_s(state, job, state.plan.backfill_on_estimates)
            if memory.ranking != _SCORE:
                jobs.backfill_score[job] = run_s if memory.ranking == _SHORTEST else -run_s * jobs.size[job]
            append(candidates, job)
    sort_by(candidates.items, candidates.count, jobs.backfill_score)
    if state.sharing.ranked:
        ranked, candidates.count = candidates.count, 0
        for position in range(ranked):
            insert_in_order(state, candidates, jobs.backfill_score, candidates.items[position], by_rank=True)


@inlined
def _offer_follower(state: State, memory: _Backfill, follower: int) -> None:
    """Of a job that has just started. It has entered the queue, and must join the ranked candidates too."""
    if follower and memory.ranking != _QUEUE:
        insert_in_order(state, memory.candidates, state.jobs.backfill_score, follower, by_rank=True)


@inlined
def _backfill_pool(state: State, memory: _Backfill, position: int) -> None:
    jobs, plan, candidates = state.jobs, state.plan, state.waiting
    shadow_s, extra = _shadow(state, jobs.size[plan.head], state.now_s)
    if shadow_s < math.inf and (state.timeline.count or plan.shaped):
        shadow_s, extra = _shadow(state, jobs.size[plan.head], _reserve_in_full(state, memory, shadow_s))
    plan.shadow_s = shadow_s
    free = plan.offer_count
    if free and memory.ranking != _QUEUE:
        _rank_candidates(state, memory, position)
        candidates, position = memory.candidates, 0
    lengths, end = (
        jobs.estimate_s if plan.backfill_on_estimates else jobs.limit_s,
        candidates.count if free else 0,
    )
    most_work_s = (shadow_s - state.now_s + 1e-6) * state.groups.fastest
    while position < end:
        job = candidates.items[position]
        position += 1
        size = jobs.size[job]
        if (size > free) | ((size > extra) & (lengths[job] - jobs.saved_s[job] > most_work_s)):
            continue
        if jobs.status[job] != Status.WAITING:
            continue
        may_outlast, follower = size <= extra, jobs.follower[job]
        verdict = try_start(state, job, math.inf if may_outlast and not plan.shaped else shadow_s)
        if verdict == Verdict.NO_ROOM and may_outlast and plan.shaped and shadow_s < math.inf:
            verdict = try_start_beside(state, memory.reserved, job)
        if verdict == Verdict.STARTED:
            _offer_follower(state, memory, follower)
            free -= size
            if plan.end_s > shadow_s:
                extra -= size
            end = candidates.count if free else 0


@compiled
def _make_reservations(state: State, memory: _Backfill, job: int) -> bool:
    """Those that could be in the job's way. Returns whether there were any."""
    heads, count = memory.unreserved, memory.unreserved.count
    heads.count = 0
    for head in heads.items[:count]:
        if island_of(state, head) != island_of(state, job):
            append(heads, head)
        elif head == state.plan.head:
            state.plan.shadow_s = reserve(state, head)
        else:
            reserve(state, head)
    return heads.count < count


@inlined
def _fits_beside_heads(state: State, memory: _Backfill, job: int) -> bool:
    fits = may_start_now(state, job)
    return may_start_now(state, job) if fits and _make_reservations(state, memory, job) else fits


@compiled
def _backfill_nodes(state: State, memory: _Backfill, first: int) -> None:
    """The first job of each partition that has to wait gets particular nodes."""
    jobs, waiting, position = state.jobs, state.waiting, first
    begin_pass(state)
    note_releases(state, memory.refusals)
    has_partitions = len(state.sharing.served) > 1
    block_partition(state, state.plan.head)
    memory.unreserved.count = 0
    append(memory.unreserved, state.plan.head)
    while position < waiting.count:
        job = waiting.items[position]
        position += 1
        is_next = has_partitions and not is_blocked(state, job)
        if not is_next and is_refused(state, memory.refusals, job):
            continue
        if jobs.status[job] != Status.WAITING or not (is_next or memory.ranking == _QUEUE):
            continue
        verdict = (
            try_start(state, job, math.inf) if _fits_beside_heads(state, memory, job) else Verdict.NO_ROOM
        )
        if is_next and verdict == Verdict.NO_ROOM and is_admitted(state, job):
            block_partition(state, job)
            append(memory.unreserved, job)
    if memory.ranking != _QUEUE:
        _rank_candidates(state, memory, first)
        position = 0
        while position < memory.candidates.count:
            job = memory.candidates.items[position]
            position += 1
            if jobs.status[job] == Status.WAITING and _fits_beside_heads(state, memory, job):
                follower = jobs.follower[job]
                if try_start(state, job, math.inf) == Verdict.STARTED:
                    _offer_follower(state, memory, follower)
    if state.hooks.count[Stage.WAKE] or state.cap.count:  # They may go by the first reservation.
        _make_reservations(state, memory, state.plan.head)


@Hook
def _easy(state: State, memory: _Backfill, _: int) -> int:
    first = start_in_order(state) + 1
    if state.plan.head >= 0 and state.shares_nodes:
        _backfill_nodes(state, memory, first)
    elif state.plan.head >= 0:
        _backfill_pool(state, memory, first)
    return 0


class Easy(Backfiller):
    """Reserves room for the first job that must wait, and starts later ones that do not delay it.

    It tries them in queue order, shortest first, largest area first, or by `jobs.backfill_score`.
    """

    folds = True

    candidates: Literal["queue", "shortest", "largest", "score"] = "queue"

    def attach(self, binding: Binding) -> None:
        if Role.RANKS_CANDIDATES in binding.roles and self.candidates != "score":
            raise PolicyError('this order ranks the jobs to backfill, so it needs Easy(candidates="score")')
        if self.candidates == "score" and not binding.settings.is_ordered:
            raise PolicyError('Easy(candidates="score") needs an order that ranks them, such as GraphOrder')
        binding.on(Stage.SELECT, _easy, binding.memory(_Backfill, ranking=_CANDIDATES.index(self.candidates)))
