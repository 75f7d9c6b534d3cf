"""Adds one start to the plan, if every part and the timeline allow it."""

import math
from enum import IntEnum

from noctule.model.codes import Pool, Power, Stage, Status
from noctule.model.compiled import compiled, inlined
from noctule.model.state import State
from noctule.model.tables.holdings import hold, nodes_of, release
from noctule.model.tables.lists import append
from noctule.model.tables.timing import (
    end_of,
    expected_end_of,
    home_of,
    hosts_ready_s,
    length_s,
    set_pace,
    transfers_s,
)
from noctule.policies.framework.allocation import drop_claims, find_hosts
from noctule.policies.framework.folding import unfold
from noctule.policies.framework.hooks import all_agree, run
from noctule.policies.planner.room import free_until_s, may_have_room, next_entry
from noctule.policies.planner.timeline import book, extend_timeline, fits, take_in_hand


class Verdict(IntEnum):
    STARTED = 0
    NO_ROOM = 1
    PASSED_OVER = 2  # A part holds it back, so it gets no reservation either.


@inlined
def is_admitted(state: State, job: int) -> bool:
    """Whether neither a limit of the site nor a part holds the job back."""
    within_limits = not state.shares_nodes or next_entry(state, state.jobs.first_entry[job]) > 0
    return within_limits and all_agree(state, Stage.ADMIT, job)


@compiled
def try_start(state: State, job: int, deadline_s: float) -> Verdict:
    """Plans a waiting job's start if it can end by the deadline. It stays in the queue for this round."""
    if not is_admitted(state, job):
        return Verdict.PASSED_OVER
    if state.jobs.size[job] > state.plan.offer_count or (
        state.shares_nodes and not may_have_room(state, job)
    ):
        return Verdict.NO_ROOM
    entry = next_entry(state, state.jobs.first_entry[job]) if state.shares_nodes else 0
    while True:
        if entry:
            state.jobs.entry[job] = entry
        if find_hosts(state, job) and start_on_claims(state, job, deadline_s):
            return Verdict.STARTED
        entry = next_entry(state, state.sharing.entries.next[entry]) if entry else 0
        if not entry:
            return Verdict.NO_ROOM


@compiled
def start_on_claims(state: State, job: int, deadline_s: float) -> bool:
    """Plans the start of the job that has just claimed its hosts, in order, or drops its claims."""
    jobs, plan = state.jobs, state.plan
    all_on = state.hosts.in_state[Power.ON] == state.hosts.count
    jobs.start_s[job] = jobs.paced_s[job] = state.now_s if all_on else hosts_ready_s(state, job)
    if jobs.has_details and jobs.image[job]:
        jobs.pulling_s[job] = jobs.pull_s[job] if _lacks_image(state, job) else 0.0
    unbooked_s, unwithheld_s = free_until_s(state, job) if state.shares_nodes else (math.inf, math.inf)
    plan.deadline_s = deadline_s = min(deadline_s, unbooked_s + 5e-7, unwithheld_s)
    run(state, Stage.TUNE, job)

    level_under_cap = jobs.level[job]
    set_pace(state, job, max(jobs.chosen_level[job], level_under_cap))
    if state.edges.move_data:  # A transfer takes as long on a fast node as on a slow one.
        jobs.pulling_s[job] += transfers_s(state, job, home_of(state, job)) * jobs.rate[job]
    plan.end_s = end_of(state, job, length_s(state, job, plan.backfill_on_estimates))
    overstays = unwithheld_s < math.inf and end_of(state, job, jobs.limit_s[job]) > unwithheld_s
    if plan.end_s > deadline_s or overstays or (state.timeline.count and not _book_start(state, job)):
        jobs.level[job], jobs.pulling_s[job] = level_under_cap, 0.0
        drop_claims(state, job)
        return False
    same_length = plan.backfill_on_estimates == plan.running_on_estimates
    jobs.expected_end_s[job] = plan.end_s if same_length else expected_end_of(state, job)
    jobs.status[job] = Status.PLANNED
    hold(state, job)
    append(plan.starts, job)
    if plan.folds and jobs.follower[job]:
        unfold(state, job, level_under_cap, by_rank=True)
    return True


@compiled
def _book_start(state: State, job: int) -> bool:
    take_in_hand(state, job, True)
    surge_w = _boot_surge_w(state, job) if state.cap.count and state.hosts.in_state[Power.ASLEEP] else 0.0
    if surge_w:
        state.timeline.demand[Pool.POWER] = max(state.timeline.demand[Pool.POWER], surge_w)
    if not fits(state, state.plan.end_s):
        return False
    as_held = state.plan.backfill_on_estimates == state.plan.running_on_estimates and not surge_w
    if not as_held:
        extend_timeline(state, math.inf)
    book(state, state.now_s, state.plan.end_s, as_held)
    state.plan.surge_w += surge_w
    return True


@compiled
def _boot_surge_w(state: State, job: int) -> float:
    nodes, surge_w = state.nodes, 0.0
    for node in nodes_of(state, job):
        if nodes.power[node] == Power.ASLEEP:
            width = nodes.first_host[node + 1] - nodes.first_host[node]
            surge_w += width * state.groups.surge_w[nodes.group[node]]
    return surge_w


@compiled
def _lacks_image(state: State, job: int) -> bool:
    lacks = False
    for node in nodes_of(state, job):
        lacks |= not state.nodes.has_image[state.jobs.image[job], node]
    return lacks


@inlined
def start_in_order(state: State) -> int:
    """Starts jobs while they fit. Returns the position of the first that does not, which becomes the head."""
    waiting, plan, position = state.waiting, state.plan, 0
    may_pass_over = state.hooks.count[Stage.ADMIT] > 0 or state.shares_nodes
    while position < waiting.count:
        job = waiting.items[position]
        if state.jobs.status[job] == Status.WAITING:
            too_large = state.jobs.size[job] > plan.offer_count and not may_pass_over
            if too_large or try_start(state, job, math.inf) == Verdict.NO_ROOM:
                plan.head = job
                break
        position += 1
    return position


@compiled
def undo_starts(state: State) -> None:
    """Takes back every planned start. An open timeline must be opened anew."""
    starts = state.plan.starts
    while starts.count:
        starts.count -= 1
        job = starts.items[starts.count]
        release(state, job)
        drop_claims(state, job)
        state.jobs.status[job] = Status.WAITING
        state.jobs.pulling_s[job] = 0.0
        if not state.cap.count:
            state.jobs.level[job] = 0
    state.plan.surge_w = 0.0
