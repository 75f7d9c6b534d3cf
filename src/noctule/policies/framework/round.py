"""One round of a scheduler: its stages in order."""

import math

from noctule.model.codes import Stage
from noctule.model.compiled import Hook, compiled, inlined
from noctule.model.state import State
from noctule.model.struct import Floats, Ints, Struct, sized
from noctule.model.tables.profiles import cancel_bookings
from noctule.model.tables.timing import tick
from noctule.policies.framework.folding import SHORT_QUEUE, SLOTS, fold, rank_of
from noctule.policies.framework.hooks import run
from noctule.policies.framework.node_power import wake_repaired
from noctule.policies.planner.timeline import is_pooled, open_timeline
from noctule.policies.sorting import sort_by, sort_stably

_REFOLD_EVERY = 16  # Rounds. In each, a backfiller may have to unfold the same jobs again.


class Rounds(Struct):
    round_s: float
    last_s: float = -math.inf
    latest: Ints = sized(SLOTS)
    latest_listed: Ints = sized(SLOTS)
    tier: Floats = sized("jobs")  # Lowest first.
    later: Ints = sized("jobs")


@inlined
def _tell_news(state: State) -> None:
    counts = state.hooks.count
    if counts[Stage.ENDED]:
        for position in range(state.ended_seen, state.ended.count):
            run(state, Stage.ENDED, state.ended.items[position])
    if counts[Stage.FAILED]:
        for position in range(state.failed.count):
            run(state, Stage.FAILED, state.failed.items[position])
    if counts[Stage.QUEUED]:
        for position in range(state.queued.count):
            run(state, Stage.QUEUED, state.queued.items[position])


@compiled
def _sort_by_rank(state: State, rounds: Rounds) -> None:
    """The site's tiers go before the scheduler's order."""
    queue, tier, last, is_sorted = state.waiting.items[: state.waiting.count], rounds.tier, -math.inf, True
    for job in queue:
        tier[job] = -rank_of(state, job)
        last, is_sorted = tier[job], is_sorted & (last <= tier[job])
    if not state.plan.is_ordered:
        sort_by(queue, len(queue), tier)
    elif not is_sorted:
        sort_stably(queue, tier, rounds.later)


@inlined
def _plan_queue(state: State, rounds: Rounds) -> None:
    plan = state.plan
    plan.head, plan.shadow_s, plan.replan_s = -1, math.inf, math.inf
    run(state, Stage.PREPARE, 0)
    if plan.rejections.count:  # The driver removes them from the queue and calls again.
        return
    plan.guard_s = math.inf  # Another scheduler may have sorted last.
    if state.waiting.count:
        run(state, Stage.ORDER, 0)
    if state.sharing.ranked:
        _sort_by_rank(state, rounds)
    if is_pooled(state):
        open_timeline(state)
    run(state, Stage.SELECT, 0)
    if state.shares_nodes:
        cancel_bookings(state)


@compiled
def play_round(state: State, rounds: Rounds, has_news: bool) -> None:
    plan = state.plan
    plan.call_s, plan.awake_floor, plan.surge_w, state.timeline.count = math.inf, 0, 0.0, 0
    state.sharing.plans += 1
    if has_news:
        _tell_news(state)
    if plan.folds and state.queued.count and (state.waiting.count > SHORT_QUEUE or state.shares_nodes):
        fold(state, state.queued, rounds.latest)
    if plan.folds and plan.unfolded > SHORT_QUEUE and state.rounds % _REFOLD_EVERY == 0:
        plan.unfolded = 0
        fold(state, state.waiting, rounds.latest_listed)
    if state.changed or state.now_s >= plan.replan_s:
        if state.now_s == rounds.last_s or state.now_s + 1e-7 >= rounds.last_s + rounds.round_s:
            rounds.last_s = state.now_s
            _plan_queue(state, rounds)
        else:
            plan.replan_s = tick(rounds.last_s + rounds.round_s)
    run(state, Stage.WAKE, 0)
    run(state, Stage.SLEEP, 0)


@Hook
def round_hook(state: State, rounds: Rounds, _: int) -> int:
    play_round(state, rounds, True)
    if state.repaired.count:
        wake_repaired(state)
    return 0
