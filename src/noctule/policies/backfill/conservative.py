"""Conservative backfilling: a job may start early only if that delays no job ahead of it."""

import math
from collections.abc import Callable

from pydantic import NonNegativeFloat, PositiveInt

from noctule.model.codes import Stage, Status
from noctule.model.compiled import Hook, inlined
from noctule.model.state import JobList, State
from noctule.model.struct import Struct
from noctule.policies.backfill import Backfiller
from noctule.policies.framework.binding import Binding, Memory
from noctule.policies.framework.folding import unfold_for_round
from noctule.policies.framework.starting import Verdict, is_admitted, start_in_order, try_start
from noctule.policies.planner.reserving import may_start_now, reserve
from noctule.policies.planner.timeline import open_timeline


class _Window(Struct):
    depth: int


@inlined
def _reserve_in_turn(state: State, job: int, admitted: bool) -> float:
    """The job behind it in a folded queue is due a reservation of its own."""
    unfold_for_round(state, job, by_rank=True)
    return reserve(state, job) if admitted else math.inf


@inlined
def open_pools(state: State) -> None:
    if not (state.timeline.count or state.shares_nodes):
        open_timeline(state)


@inlined
def backfill_in_turn(
    state: State,
    queue: JobList,
    position: int,
    depth: int,
    after_turn: Callable[[State, Memory, int, Verdict], bool],
    memory: Memory,
) -> None:
    """Goes on behind that position. `after_turn` books a job that did not start, or says to stop.

    Reservations only take room away, so jobs get their turn only as far as one that may yet start now.
    Asking that costs as much as a reservation, so the more of them it has survived, the rarer it is asked.
    """
    jobs, reserved = state.jobs, position
    while state.plan.offer_count and position + 1 < min(queue.count, depth):
        position += 1
        job, first, asked_at = queue.items[position], reserved, reserved
        while jobs.status[job] == Status.WAITING and reserved + 1 < depth:
            earlier = queue.items[reserved + 1]
            if reserved == asked_at or earlier == job:
                if not may_start_now(state, job):
                    break
                asked_at += 1 + (reserved - first) // 4
            reserved += 1
            if jobs.status[earlier] == Status.WAITING:
                if earlier == job:
                    verdict = try_start(state, job, math.inf)
                else:
                    verdict = Verdict.NO_ROOM if is_admitted(state, earlier) else Verdict.PASSED_OVER
                if not after_turn(state, memory, earlier, verdict):
                    return
            if earlier == job:
                break
        while queue.items[position] != job:  # Jobs that were unfolded may have gone before it.
            position += 1


@inlined
def _after_turn(state: State, window: _Window, job: int, verdict: Verdict) -> bool:
    if verdict != Verdict.STARTED:
        _reserve_in_turn(state, job, verdict == Verdict.NO_ROOM)
    return True


@Hook
def _conservative(state: State, window: _Window, _: int) -> int:
    jobs, waiting, position = state.jobs, state.waiting, start_in_order(state)
    if state.plan.head < 0:
        return 0
    open_pools(state)
    # The jobs that were passed over count towards the depth, with all that are like them.
    depth = window.depth
    for job in waiting.items[: position * state.plan.folds]:
        while jobs.follower[job] and depth > 0:
            job, depth = jobs.follower[job], depth - 1
    state.plan.shadow_s = _reserve_in_turn(state, state.plan.head, True)
    backfill_in_turn(state, waiting, position, depth, _after_turn, window)
    return 0


class Conservative(Backfiller):
    """Books each job at its earliest fit, in queue order, anew in every round, as OAR does.

    Only the first `depth` jobs are backfilled, as in OAR, and `padding_s` is added to every job's length.
    """

    folds = True

    depth: PositiveInt = 1000
    padding_s: NonNegativeFloat = 0.0

    def attach(self, binding: Binding) -> None:
        binding.settings.padding_s = self.padding_s
        binding.on(Stage.SELECT, _conservative, binding.memory(_Window, depth=self.depth))
