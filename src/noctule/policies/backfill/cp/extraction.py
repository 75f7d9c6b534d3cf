"""Reads a planning problem out of the scheduler's tables."""

import math

import numpy as np

from noctule.model.codes import Pool, Status
from noctule.model.compiled import Hook, compiled, inlined
from noctule.model.state import EQUIPMENT, POOLS, JobList, State
from noctule.model.struct import Floats, Ints, Struct, sized
from noctule.model.tables.bitsets import has
from noctule.model.tables.timing import length_s
from noctule.policies.backfill.cp.problem import NODE_POOLS, Objective, Problem
from noctule.policies.framework.allocation import claim_on_node
from noctule.policies.framework.folding import is_alike_now
from noctule.policies.framework.starting import is_admitted
from noctule.policies.orders.queue_ranks import USUAL_WAIT_S, expected_wait_s
from noctule.policies.planner.reserved_hosts import ReservedHosts
from noctule.policies.planner.room import may_have_room, shape_of
from noctule.policies.planner.timeline import fits, most_extra_w, take_in_hand, waiting_span_s
from noctule.policies.sorting import sort_queue

_MOST_STEPS = 24  # A longer timeline is planned on so many of its steps, the early ones closer together.
_PLENTY = 1e15


class Window(Struct):
    objective: int
    length: int
    guard_s: float
    places: bool
    searches: bool
    searches_shared_nodes: bool
    by_queue: bool  # Whether a job weighs more the less wait its queue promises.
    equipment: Floats = sized(EQUIPMENT)  # The whole machine's.
    equipped_hosts: Floats = sized(EQUIPMENT)  # On the nodes that have any.

    fruitless: int  # Searches in a row that changed no start.
    rest: int  # Searches to leave out.

    chosen: JobList
    plans_left: int
    has_plan: bool  # From a search, in the next two.
    start_s: Floats = sized(0)
    units: Ints = sized(0, 0)

    promised_s: float  # To the oldest overdue job that has to wait.
    reserved: ReservedHosts  # For that job.
    trial: ReservedHosts
    release_s: Floats = sized("jobs")  # From now, in this round; infinite for a job that is left out.
    planned_s: Floats = sized("jobs", fill=math.inf)  # Its start in the last plan that held it.
    placing: int = -1  # The job that `node_hosts` is for.
    node_hosts: Ints = sized("nodes")


@inlined
def _weight(state: State, window: Window, job: int) -> float:
    return USUAL_WAIT_S / expected_wait_s(state, job) if window.by_queue else 1.0


@Hook
def order_by_worth(state: State, window: Window, _: int) -> int:
    """Smith's rule: least time x share of the scarcest resource, over weight. For makespan, longest first."""
    jobs, cap = state.jobs, state.cap
    room_w = max(cap.watts[cap.step] - cap.idle_w, 1.0) if cap.count else math.inf
    for job in state.waiting.items[: state.waiting.count]:
        run_s = length_s(state, job, state.plan.order_on_estimates)
        share = max(jobs.size[job] / state.hosts.count, most_extra_w(state, job, 0) / room_w)
        for kind in range(EQUIPMENT if state.shares_nodes else 0):
            if jobs.equipment[job, kind] > 0:  # It can use only the hosts beside that equipment.
                share = max(share, jobs.size[job] * jobs.equipment[job, kind] / window.equipment[kind])
                share = max(share, jobs.size[job] / window.equipped_hosts[kind])
        by_wait = window.objective != Objective.MAKESPAN
        jobs.score[job] = run_s * share / _weight(state, window, job) if by_wait else -run_s
    sort_queue(state, math.inf)
    return 0


@Hook
def follow_placement(state: State, window: Window, job: int) -> int:
    plan = state.plan
    for node in range(state.nodes.count if job == window.placing else 0):
        hosts = min(window.node_hosts[node], plan.wanted)
        if hosts:
            others, plan.wanted = plan.wanted - hosts, hosts
            claim_on_node(state, job, node)
            plan.wanted += others
    return 1


@compiled
def admit_queue(state: State, window: Window) -> None:
    for job in state.waiting.items[: state.waiting.count]:
        admitted = state.jobs.status[job] == Status.WAITING and is_admitted(state, job)
        window.release_s[job] = 0.0 if admitted else math.inf


@compiled
def next_with_room(state: State, window: Window, first: int) -> int:
    """The first position in the queue, from that one on, of a job that may fit now; or -1."""
    groups, least_w, most_w = state.groups, math.inf, 1e-9
    for group in range(groups.count):
        least_w, most_w = min(least_w, groups.extra_w[group, 0]), max(most_w, groups.extra_w[group, 0])
    jobs, refused = state.jobs, -1
    for position in range(first, state.waiting.count):
        job = state.waiting.items[position]
        if window.release_s[job] == 0 and jobs.size[job] <= state.plan.offer_count:
            if refused >= 0 and is_alike_now(state, job, refused):
                continue
            refused = job
            if state.shares_nodes and not may_have_room(state, job):
                continue
            take_in_hand(state, job, False)
            state.timeline.demand[Pool.POWER] *= least_w / most_w  # It may get the thriftiest hosts.
            if fits(state, state.now_s + waiting_span_s(state, job)):
                return position
    return -1


@compiled
def _fill_pools(state: State, time_s: Floats, spare: Floats) -> int:
    """Returns the number of steps. One that stands for several has the least of each pool."""
    timeline, steps = state.timeline, 0
    skipped = timeline.count - len(time_s)
    for index in range(timeline.count):
        at_s = np.ceil(timeline.time_s[index] - state.now_s - 1e-7)
        share = steps / (_MOST_STEPS - 1)
        due = steps < len(time_s) and index >= steps + int(skipped * share * share * share)
        if index == 0 or (due and at_s > time_s[steps - 1]):
            time_s[steps] = at_s
            steps += 1
        for pool in range(timeline.pools):
            value = min(timeline.spare[pool, index], _PLENTY)
            spare[steps - 1, pool] = (
                value if at_s == time_s[steps - 1] else min(spare[steps - 1, pool], value)
            )
    return steps


@compiled
def _fill_nodes(state: State, time_s: Floats, spare: Floats) -> None:
    tenants, nodes = state.sharing.tenants, state.nodes
    for node in range(nodes.count):
        column = POOLS + node * NODE_POOLS
        first, step = nodes.first_host[node], min(1, len(time_s) - 1)
        for kind in range(NODE_POOLS):
            spare[0, column + kind] = state.sharing.spare[node, kind]
        for row in range(first, first + tenants.count[node]):
            while step + 1 < len(time_s) and state.now_s + time_s[step] + 1e-7 < tenants.end_s[row]:
                step += 1
            for kind in range(NODE_POOLS):
                spare[step, column + kind] += tenants.held[row, kind]
    for step in range(1, len(time_s)):
        for column in range(POOLS, spare.shape[1]):
            spare[step, column] += spare[step - 1, column]


@compiled
def _fill_job(state: State, window: Window, problem: Problem, row: int) -> None:
    job, sharing = window.chosen.items[row], state.sharing
    due_s = state.jobs.ready_s[job] + expected_wait_s(state, job)
    problem.length_s[row] = max(np.ceil(waiting_span_s(state, job) - 1e-7), 1.0)
    problem.release_s[row], problem.due_s[row] = window.release_s[job], max(np.ceil(due_s - state.now_s), 0.0)
    problem.weight[row], problem.units[row] = _weight(state, window, job), state.jobs.size[job]
    take_in_hand(state, job, False)
    for pool in range(state.timeline.pools):
        problem.demand[row, pool] = state.timeline.demand[pool]
    if state.shares_nodes:
        shape, units = shape_of(state, job), sharing.entries.units[state.jobs.entry[job]]
        problem.units[row], nodes = units, sharing.node_sets[sharing.shapes.node_set[shape]]
        for pool in range(NODE_POOLS):
            problem.unit[row, pool] = sharing.shapes.unit[shape, pool]
        for node in range(problem.allowed.shape[1]):
            problem.allowed[row, node] = has(nodes, node) * (1 if sharing.shapes.spread[shape] else units)


@compiled
def problem_of(state: State, window: Window) -> Problem:
    """Of the chosen jobs."""
    jobs, nodes = window.chosen.count, state.nodes.count if window.places and state.shares_nodes else 0
    time_s = np.zeros(min(state.timeline.count, _MOST_STEPS))
    spare = np.zeros((len(time_s), POOLS + nodes * NODE_POOLS))
    steps = _fill_pools(state, time_s, spare)
    if nodes:
        _fill_nodes(state, time_s[:steps], spare[:steps])
    problem = Problem(
        objective=window.objective,
        time_s=time_s[:steps],
        spare=spare[:steps],
        length_s=np.zeros(jobs),
        release_s=np.zeros(jobs),
        due_s=np.zeros(jobs),
        weight=np.zeros(jobs),
        demand=np.zeros((jobs, POOLS)),
        units=np.zeros(jobs, np.int64),
        unit=np.zeros((jobs, NODE_POOLS)),
        allowed=np.zeros((jobs, nodes), np.int64),
    )
    for row in range(jobs):
        _fill_job(state, window, problem, row)
    return problem
