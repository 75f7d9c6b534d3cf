"""Folds the queue, so that a round costs time by the kinds of waiting job and not by their number.

A job that is just like an earlier one can neither go before it nor start where it cannot. So it waits as
that job's follower, outside the list of waiting jobs, and enters the list when that job leaves it.
"""

from noctule.model.codes import Stage, Status
from noctule.model.compiled import compiled, inlined
from noctule.model.state import JobList, State
from noctule.model.struct import Floats, Ints
from noctule.model.tables.lists import drop_all_but_waiting, insert, insert_by_submission
from noctule.policies.framework.hooks import run
from noctule.policies.sorting import apply_guard, is_guarded

SLOTS = 4096  # Kinds that share a slot merely fold less.
SHORT_QUEUE = 32  # Scanning so few jobs costs less than folding them.


@inlined
def _estimate_s(state: State, job: int) -> float:
    """One that no decision goes by sets no job apart."""
    plan = state.plan
    is_read = plan.order_on_estimates | plan.backfill_on_estimates | plan.running_on_estimates
    return float(state.jobs.estimate_s[job] * is_read)


@inlined
def is_alike(state: State, job: int, other: int) -> bool:
    jobs = state.jobs
    is_of_one_owner = (jobs.user[job] == jobs.user[other]) & (jobs.project[job] == jobs.project[other])
    alike = (
        (jobs.size[job] == jobs.size[other])
        & (is_of_one_owner | (not state.plan.folds_by_user))
        & (jobs.limit_s[job] == jobs.limit_s[other])
        & (_estimate_s(state, job) == _estimate_s(state, other))
        & (jobs.intensity[job] == jobs.intensity[other])
        & (jobs.checkpoint_every_s[job] == jobs.checkpoint_every_s[other])
        & (jobs.first_entry[job] == jobs.first_entry[other])
        & (jobs.restarts[job] + jobs.restarts[other] == 0)
    )
    if alike and jobs.has_details:
        alike = (
            (jobs.queue[job] == jobs.queue[other])
            & (jobs.expected_wait_s[job] == jobs.expected_wait_s[other])
            & (jobs.unscaled_share[job] == jobs.unscaled_share[other])
            & (jobs.io_demand[job] == jobs.io_demand[other])
            & (jobs.image[job] + jobs.image[other] == 0)
        )
    return bool(alike)


@inlined
def is_alike_now(state: State, job: int, other: int) -> bool:
    """Also in the frequency and the partition that this round has given them."""
    jobs = state.jobs
    return is_alike(state, job, other) and (jobs.level[job], jobs.entry[job]) == (
        jobs.level[other],
        jobs.entry[other],
    )


@compiled
def fold(state: State, listed: JobList, latest: Ints) -> None:
    """Folds these jobs behind like ones. `latest` has the last job that was seen in each slot."""
    jobs, any_folded = state.jobs, False
    for job in listed.items[: listed.count]:
        user = jobs.user[job] * state.plan.folds_by_user
        key = ((user * 1_000_003 + jobs.size[job]) * 998_244_353 + jobs.first_entry[job]) * 1_000_003
        slot = ((key + int(jobs.limit_s[job] + 7 * _estimate_s(state, job))) * 0x2545F4914F6CDD1D >> 40) & (
            SLOTS - 1
        )
        leader, latest[slot] = latest[slot], job
        waits = jobs.status[leader] == Status.WAITING and not (jobs.follower[leader] or jobs.folded[job])
        if (
            waits
            and leader < job
            and jobs.ready_s[leader] <= jobs.ready_s[job]
            and is_alike(state, job, leader)
        ):
            jobs.follower[leader], jobs.folded[job], any_folded = job, True, True
    if any_folded:
        drop_all_but_waiting(state)


@inlined
def rank_of(state: State, job: int) -> int:
    return int(state.sharing.entries.rank[state.jobs.first_entry[job]]) if state.sharing.ranked else 0


@compiled
def insert_in_order(state: State, listed: JobList, key: Floats, job: int, by_rank: bool) -> None:
    """Into a list that is sorted by key and submission, and perhaps first of all by rank."""
    position, rank = listed.count, rank_of(state, job)
    while position:
        other = listed.items[position - 1]
        earlier = key[other] < key[job] or (key[other] == key[job] and other < job)
        lead = rank_of(state, other) - rank if by_rank else 0
        if lead > 0 or (lead == 0 and earlier):
            break
        position -= 1
    insert(listed, position, job)


@compiled
def unfold(state: State, leader: int, level: int, by_rank: bool) -> None:
    """Lets its follower into the queue, somewhere behind it, at the level that a power cap allows them."""
    jobs, job = state.jobs, state.jobs.follower[leader]
    jobs.follower[leader], jobs.folded[job] = 0, False
    jobs.score[job], jobs.backfill_score[job] = jobs.score[leader], jobs.backfill_score[leader]
    jobs.unguarded_score[job], jobs.level[job] = jobs.unguarded_score[leader], level
    if is_guarded(state, leader):
        jobs.score[job] = jobs.unguarded_score[job]
    run(state, Stage.SCORE, job)
    apply_guard(state, job)
    insert_in_order(state, state.waiting, jobs.score, job, by_rank)


@inlined
def unfold_for_round(state: State, leader: int, by_rank: bool) -> None:
    """For a follower that is due a turn although its leader still waits. It is folded again before long."""
    if state.plan.folds and state.jobs.follower[leader]:
        unfold(state, leader, state.jobs.level[leader], by_rank)
        state.plan.unfolded += 1


@inlined
def unfold_first(state: State, count: int) -> int:
    """Makes the first jobs of a sorted queue those of a whole one. Returns how many there are."""
    position = 0
    while position + 1 < count and position < state.waiting.count:
        unfold_for_round(state, state.waiting.items[position], by_rank=False)  # Ranks are sorted in later.
        position += 1
    return min(state.waiting.count, count)


@compiled
def stop_folding(state: State) -> None:
    """For a part that is about to tell like jobs apart. Call it before the queue is sorted."""
    if not state.plan.folds:
        return
    state.plan.folds = False
    for job in range(state.jobs.count):
        state.jobs.follower[job] = 0
        if state.jobs.folded[job]:
            state.jobs.folded[job] = False
            insert_by_submission(state.waiting, job)
