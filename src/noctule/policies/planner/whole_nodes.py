"""Books whole nodes, as Slurm does: among those that no booking has, the first that running jobs leave."""

import math

from noctule.model.compiled import compiled, inlined
from noctule.model.sharing import RESOURCES
from noctule.model.state import State
from noctule.model.struct import Floats, Ints, Struct, sized
from noctule.model.tables.bitsets import add, count_common, count_in, next_member, remove
from noctule.model.tables.profiles import book_on_node
from noctule.model.tables.timing import next_tick
from noctule.policies.planner.consecutive import Runs, add_node, take_run
from noctule.policies.planner.room import amounts_in, shape_of, units_in, units_within, withheld_s
from noctule.policies.planner.slots import (
    Slots,
    enter_booking,
    is_any_booked,
    rounded_s,
    step_before_s,
    strike_booked,
)
from noctule.policies.planner.timeline import book, earliest_s, take_in_hand, waiting_span_s

_FIRST_BATCH_S = 30.0
_HAIR_S = 1e-5  # To Slurm, a job that would end just as a booking begins is in its way.


class WholeNodes(Struct):
    slots: Slots
    weight: Floats = sized("groups")
    partitions: Ints = sized(0, 0)  # Their nodes. The first row has all.
    runs: Runs
    open: Ints = sized("node_words")
    chosen: Ints = sized("node_words")
    count: int  # The open nodes, and what each has once its jobs before `row` have ended.
    total: int
    ended_s: float
    listed: Ints = sized("nodes")
    next_s: Floats = sized("nodes")  # By place in that list: the end of the job in the node's row.
    row: Ints = sized("nodes")
    units: Ints = sized("nodes")
    spare: Ints = sized("nodes", RESOURCES)


@inlined
def _end_in_row_s(state: State, node: int, row: int) -> float:
    tenants = state.sharing.tenants
    return float(tenants.end_s[row]) if row < state.nodes.first_host[node] + tenants.count[node] else math.inf


@inlined
def _list_open_nodes(state: State, plan: WholeNodes, shape: int) -> None:
    plan.count, plan.total, plan.ended_s, node = 0, 0, state.now_s, next_member(plan.open, plan.open, 0)
    while node >= 0:
        plan.listed[plan.count], plan.row[node] = node, state.nodes.first_host[node]
        plan.next_s[plan.count] = _end_in_row_s(state, node, plan.row[node])
        plan.count += 1
        for kind in range(RESOURCES):
            plan.spare[node, kind] = state.sharing.spare[node, kind]
        plan.units[node] = units_in(state, shape, node, plan.spare, node)
        plan.total += plan.units[node]
        node = next_member(plan.open, plan.open, node + 1)


@inlined
def _end_jobs_on(state: State, plan: WholeNodes, shape: int, node: int, until_s: float, also: int) -> float:
    tenants = state.sharing.tenants
    row, end = plan.row[node], state.nodes.first_host[node] + tenants.count[node]
    while row < end and (tenants.end_s[row] <= until_s or tenants.job[row] == also):
        for kind in range(RESOURCES):
            plan.spare[node, kind] += tenants.held[row, kind]
        plan.ended_s, row = max(plan.ended_s, tenants.end_s[row]), row + 1
    plan.total -= plan.units[node]
    plan.row[node], plan.units[node] = row, units_in(state, shape, node, plan.spare, node)
    plan.total += plan.units[node]
    return _end_in_row_s(state, node, row)


@compiled
def _end_jobs(state: State, plan: WholeNodes, shape: int, until_s: float, also: int) -> tuple[float, int]:
    """Lets those on the open nodes end up to that time, and one more. Returns the next end and its job."""
    next_s, next_job = math.inf, -1
    due_s = until_s if also < 0 else state.jobs.expected_end_s[also]
    for place in range(plan.count):
        end_s = plan.next_s[place]
        if end_s <= due_s:
            end_s = plan.next_s[place] = _end_jobs_on(state, plan, shape, plan.listed[place], until_s, also)
        if end_s <= next_s and end_s < math.inf:
            job = state.sharing.tenants.job[plan.row[plan.listed[place]]]
            next_s, next_job = end_s, job if end_s < next_s else min(job, next_job)
    return next_s, next_job


@inlined
def _has_room_by(state: State, plan: WholeNodes, shape: int, wanted: int, until_s: float) -> bool:
    """Whether the open nodes have, once all their jobs up to that time have ended."""
    tenants, node = state.sharing.tenants, next_member(plan.open, plan.open, 0)
    while node >= 0 and wanted > 0:
        spare, first = amounts_in(state.sharing.spare, node), state.nodes.first_host[node]
        for row in range(first, first + tenants.count[node]):
            if tenants.end_s[row] > until_s:
                break
            held = amounts_in(tenants.held, row)
            spare = spare[0] + held[0], spare[1] + held[1], spare[2] + held[2], spare[3] + held[3]
        wanted -= units_within(state, shape, node, spare)
        node = next_member(plan.open, plan.open, node + 1)
    return wanted <= 0


@inlined
def _ended_by(state: State, time_s: float) -> int:
    """How many of all running jobs."""
    running, ends, low, high = state.running, state.jobs.expected_end_s, 0, state.running.count
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if ends[running.items[middle]] <= time_s else (low, middle)
    return low


@inlined
def _is_elsewhere(state: State, plan: WholeNodes, job: int) -> bool:
    for index in range(state.jobs.first_range[job], state.jobs.end_range[job]):
        first, last = (
            state.hosts.node[state.ranges.first[index]],
            state.hosts.node[state.ranges.end[index] - 1],
        )
        if count_in(plan.open, first, last + 1):
            return False
    return True


@compiled
def _room_s(state: State, plan: WholeNodes, shape: int, wanted: int, until_s: float) -> float:
    """When running jobs leave room on the open nodes. It is infinite if that is later than `until_s`.

    Slurm looks only after each batch of ends, and each batch reaches at least twice as far as the last.
    If the last job within its reach is on other nodes, a batch goes on to the next that is on these.
    """
    if not _has_room_by(state, plan, shape, wanted, until_s):
        return math.inf
    _list_open_nodes(state, plan, shape)
    if plan.total >= wanted:
        return state.now_s
    running, (next_s, next_job) = state.running, _end_jobs(state, plan, shape, -math.inf, -1)
    base_s, reach_s = step_before_s(plan.slots, next_s, _FIRST_BATCH_S) + _FIRST_BATCH_S, _FIRST_BATCH_S
    while next_job >= 0 and next_s <= until_s:
        if next_s <= base_s + reach_s:
            next_s, next_job = _end_jobs(state, plan, shape, base_s + reach_s, -1)
        if _is_elsewhere(state, plan, running.items[_ended_by(state, base_s + reach_s) - 1]):
            next_s, next_job = _end_jobs(state, plan, shape, -math.inf, next_job)
        if plan.total >= wanted:
            return plan.ended_s if plan.ended_s <= until_s else math.inf
        position = min(_ended_by(state, plan.ended_s), running.count - 1)
        reach_s, any_s = 2 * reach_s, min(next_s, state.jobs.expected_end_s[running.items[position]])
        while base_s + reach_s < any_s < math.inf:
            reach_s *= 2
    return math.inf


@compiled
def _choose(state: State, plan: WholeNodes, wanted: int) -> None:
    plan.runs.count = 0
    for node in plan.listed[: plan.count]:
        if plan.units[node]:
            add_node(plan.runs, node, plan.units[node], plan.weight[state.nodes.group[node]])
    remove(plan.chosen, 0, state.nodes.count)
    while wanted > 0:
        first, end = take_run(plan.runs, wanted)
        for node in range(first, end):
            if wanted > 0:
                wanted -= plan.units[node]
                add(plan.chosen, node, node + 1)


@inlined
def _open_nodes(state: State, plan: WholeNodes, entry: int, start_s: float, end_s: float) -> float:
    """Those free of bookings and maintenance over that time. Returns when more may be."""
    sharing, entries = state.sharing, state.sharing.entries
    for word in range(len(plan.open)):
        plan.open[word] = plan.partitions[entries.partition[entry], word]
    later_s = strike_booked(plan.slots, plan.open, start_s, end_s)
    for word in range(len(plan.open)):
        plan.open[word] &= sharing.node_sets[sharing.shapes.node_set[entries.shape[entry]], word]
    node = next_member(plan.open, plan.open, 0) if len(sharing.maintenance.bounds_s) else -1
    while node >= 0:
        from_s, until_s = withheld_s(state, node, start_s)
        if from_s < end_s:
            remove(plan.open, node, node + 1)
            later_s = min(later_s, until_s)
        node = next_member(plan.open, plan.open, node + 1)
    return later_s


@compiled
def planned_start_s(state: State, plan: WholeNodes, job: int) -> float:
    """When Slurm expects a job to start that cannot now. It is infinite beyond the window."""
    start_s, span_s, last_s = state.now_s, waiting_span_s(state, job), state.now_s + plan.slots.window_s
    entries, entry = state.sharing.entries, state.jobs.entry[job]
    if state.timeline.count:
        take_in_hand(state, job, False)
    while start_s <= last_s:
        if state.timeline.count:
            start_s = earliest_s(state, start_s, span_s)
        if start_s > last_s or not state.shares_nodes:
            break
        shape, wanted, room_s = shape_of(state, job), entries.units[entry], math.inf
        later_s = _open_nodes(state, plan, entry, start_s, start_s + span_s)
        if count_common(plan.open, plan.open) >= entries.demand[entry, -1]:
            room_s = max(_room_s(state, plan, shape, wanted, min(later_s, last_s)), start_s)
        if room_s == math.inf:
            start_s = later_s
            continue
        _choose(state, plan, wanted)
        if room_s == start_s:
            break
        from_s, to_s = rounded_s(plan.slots, room_s, room_s + span_s)
        start_s = room_s
        if not (state.timeline.count or is_any_booked(plan.slots, plan.chosen, from_s, to_s)):
            break
    return max(start_s, next_tick(state.now_s)) if start_s <= last_s else math.inf


@compiled
def book_whole_nodes(state: State, plan: WholeNodes, job: int, start_s: float) -> None:
    """What `planned_start_s` has just found. A flat pool has no nodes, and its hosts are booked exactly."""
    end_s = start_s + waiting_span_s(state, job)
    if state.timeline.count:
        book(state, start_s, end_s)
    start_s, end_s = rounded_s(plan.slots, start_s, end_s)
    enter_booking(plan.slots, plan.chosen, start_s, end_s)
    node = next_member(plan.chosen, plan.chosen, 0)
    while node >= 0:
        book_on_node(state, node, start_s - _HAIR_S, end_s, state.sharing.capacity[state.nodes.group[node]])
        node = next_member(plan.chosen, plan.chosen, node + 1)
