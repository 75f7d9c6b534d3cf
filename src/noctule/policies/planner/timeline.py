"""The timeline of pooled resources, where running jobs, dead nodes, power caps and reservations meet.

Under a cap every node is charged at least its idle draw, so a sleeping node can always be woken.
"""

import math

from noctule.jit.lowering import move_items
from noctule.model.codes import Pool, Power, Status
from noctule.model.compiled import compiled, inlined
from noctule.model.state import EQUIPMENT, POOLS, State
from noctule.model.struct import Floats
from noctule.model.tables.heap import pop, push
from noctule.model.tables.timing import host_extra_w, length_s, next_tick, span_s, tick

_SLACK = 1e-6  # Sums of watts are not exact.
_BLOCK = 64  # Steps that are looked at together, in vector instructions.
_STRIDE = 16  # Running jobs by which a search lengthens the timeline at once.


@inlined
def is_pooled(state: State) -> bool:
    """Whether power or bandwidth can run out."""
    return state.cap.count > 0 or state.plan.io_limit < math.inf


@inlined
def may_use_group(state: State, job: int, group: int) -> bool:
    sharing = state.sharing
    return not state.shares_nodes or bool(
        sharing.groups_in[sharing.shapes.node_set[sharing.entries.shape[state.jobs.entry[job]]], group]
    )


@compiled
def most_extra_w(state: State, job: int, level: int) -> float:
    """What a job may draw above idle, wherever it is placed."""
    per_host_w = 0.0
    for group in range(state.groups.count):
        if may_use_group(state, job, group):
            per_host_w = max(per_host_w, host_extra_w(state, job, group, level))
    return float(per_host_w * state.jobs.size[job] * state.jobs.intensity[job])


@compiled
def switching_surge_w(state: State) -> float:
    """What switching nodes may draw above idle, with those that this round has planned."""
    groups = state.groups
    surge_w = state.plan.surge_w
    for group in range(groups.count):
        switching = groups.in_state[group, Power.SWITCHING_ON] + groups.in_state[group, Power.SWITCHING_OFF]
        surge_w += switching * groups.surge_w[group]
    return surge_w


@inlined
def take_in_hand(state: State, job: int, placed: bool) -> None:
    """Makes this the job whose demand `fits`, `earliest_s` and `book` go by."""
    jobs, demand = state.jobs, state.timeline.demand
    demand[Pool.HOSTS] = jobs.size[job]
    if state.timeline.pools > 1:
        placed_w = jobs.extra_w[job] * jobs.intensity[job]
        demand[Pool.POWER] = placed_w if placed else most_extra_w(state, job, jobs.level[job])
        demand[Pool.IO] = min(jobs.io_demand[job], state.plan.io_limit)
        for kind in range(EQUIPMENT):
            demand[Pool.GPUS + kind] = jobs.equipment[job, kind] * jobs.size[job]


@inlined
def waiting_span_s(state: State, job: int) -> float:
    """How long a waiting job would take on the fastest nodes, at its frequency."""
    work_s = span_s(state, job, length_s(state, job, state.plan.backfill_on_estimates))
    level = state.jobs.level[job]
    if level:
        share = state.jobs.unscaled_share[job]
        work_s *= share + (1 - share) / state.groups.frequency[0, level]
    return work_s / state.groups.fastest


@compiled
def open_timeline(state: State) -> None:
    """Starts from the jobs that hold hosts. From here on `try_start` respects and updates it."""
    timeline, plan, cap, spare = state.timeline, state.plan, state.cap, state.timeline.spare
    timeline.pools = POOLS if is_pooled(state) else 1
    timeline.count = 1
    timeline.position = timeline.tight = timeline.open.count = timeline.open.rows = 0
    timeline.time_s[0] = timeline.known_s = state.now_s
    timeline.last_job = -1
    for pool in range(timeline.pools):
        spare[pool, 0] = math.inf
    spare[Pool.HOSTS, 0] = plan.offer_count
    if plan.io_limit < math.inf:
        spare[Pool.IO, 0] = plan.io_limit
        for job in state.running.items[: state.running.count]:
            spare[Pool.IO, 0] -= min(state.jobs.io_demand[job], plan.io_limit)
    if cap.count:
        spare[Pool.POWER, 0] = cap.watts[cap.step] - cap.idle_w - cap.booked_w
        if cap.step + 1 < cap.count:
            _follow_cap(state)
        _heed_meter(state)


@compiled
def pool_equipment(state: State, total: Floats) -> None:
    """Opens a whole timeline that also counts the machine's equipment, as if it were all on one node."""
    timeline = state.timeline
    open_timeline(state)
    if timeline.pools == 1:
        timeline.pools = POOLS
        timeline.spare[Pool.POWER, 0] = timeline.spare[Pool.IO, 0] = math.inf
    extend_timeline(state, math.inf)
    held, position = timeline.demand, state.running.count
    for kind in range(EQUIPMENT):
        held[kind] = 0.0
    for index in range(timeline.count - 1, -1, -1):
        while position and _release_s(state, state.running.items[position - 1]) > timeline.time_s[index]:
            position -= 1
            job = state.running.items[position]
            for kind in range(EQUIPMENT):
                held[kind] += state.jobs.equipment[job, kind] * state.jobs.size[job]
        for kind in range(EQUIPMENT):  # The half absorbs rounding in sums of terabytes; placement is exact.
            timeline.spare[Pool.GPUS + kind, index] = total[kind] - held[kind] + 0.5


@inlined
def _release_s(state: State, job: int) -> float:
    """A job past its expected end still holds its hosts now."""
    return max(tick(state.jobs.expected_end_s[job] + state.plan.padding_s), next_tick(state.now_s))


@inlined
def _last_step(state: State, time_s: float) -> int:
    """It is made to begin at that time, unless it begins later."""
    timeline, last = state.timeline, state.timeline.count - 1
    if time_s <= timeline.time_s[last]:
        return last
    timeline.time_s[last + 1], timeline.count = time_s, last + 2
    for pool in range(timeline.pools):
        timeline.spare[pool, last + 1] = timeline.spare[pool, last]
    return last + 1


@inlined
def _close_bookings(state: State, until_s: float) -> None:
    timeline, bookings = state.timeline, state.timeline.open
    while bookings.count and bookings.key[0] <= until_s:
        last = _last_step(state, bookings.key[0])
        row = pop(bookings)
        for pool in range(timeline.pools):
            timeline.spare[pool, last] += bookings.demand[row, pool]


@compiled
def extend_timeline(state: State, until_s: float) -> None:
    """Adds the ends of jobs and bookings up to that time."""
    timeline, jobs, running = state.timeline, state.jobs, state.running
    if until_s <= timeline.known_s:
        return
    while timeline.position < running.count:
        job = running.items[timeline.position]
        end_s = _release_s(state, job)
        if end_s > until_s:
            break
        timeline.position += 1
        if end_s > timeline.known_s:  # Jobs that were started since have moved earlier ones along the list.
            _close_bookings(state, end_s)
            last = _last_step(state, end_s)
            timeline.spare[Pool.HOSTS, last] += jobs.size[job]
            if timeline.pools > 1:
                timeline.spare[Pool.POWER, last] += jobs.booked_w[job]
                timeline.spare[Pool.IO, last] += min(jobs.io_demand[job], state.plan.io_limit)
    _close_bookings(state, until_s)
    timeline.known_s = until_s


@inlined
def _add_a_step(state: State) -> None:
    """Or several, or none if nothing more ends."""
    timeline, running = state.timeline, state.running
    count, position = timeline.count, timeline.position
    while timeline.count == count and timeline.known_s < math.inf:
        position += _STRIDE
        extend_timeline(
            state, _release_s(state, running.items[position]) if position < running.count else math.inf
        )


@compiled
def _follow_cap(state: State) -> None:
    """Adds the cap's changes as far ahead as a start or the first reservation can reach."""
    timeline, cap, longest_s = state.timeline, state.cap, 0.0
    extend_timeline(state, math.inf)
    for position in range(state.waiting.count):
        job = state.waiting.items[position]
        longest_s = max(longest_s, span_s(state, job, state.jobs.limit_s[job]) + state.jobs.pull_s[job])
    horizon_s = timeline.time_s[timeline.count - 1] + longest_s / state.groups.slowest + 86400
    step, index = cap.step, 0
    while index < timeline.count:
        if step + 1 < cap.count and cap.time_s[step + 1] <= timeline.time_s[index]:
            step += 1
        change_s = cap.time_s[step + 1] if step + 1 < cap.count else math.inf
        if change_s < (timeline.time_s[index + 1] if index + 1 < timeline.count else horizon_s):
            _split(state, index, change_s)
        timeline.spare[Pool.POWER, index] += cap.watts[step] - cap.watts[cap.step]
        index += 1


@compiled
def unmetered_w(state: State) -> float:
    """What the jobs that hold hosts, but have not begun, are expected to add to the meter."""
    listed, expected_w = state.running if state.booting else state.plan.starts, 0.0
    for job in listed.items[: listed.count]:
        if state.jobs.status[job] != Status.RUNNING:
            expected_w += state.jobs.booked_w[job]
    return expected_w


@inlined
def _heed_meter(state: State) -> None:
    """What predictions and switching nodes leave out shows on the meter, and holds back starts now."""
    timeline, cap = state.timeline, state.cap
    metered_w = cap.watts[cap.step] - cap.meter_w - unmetered_w(state)
    now_w = min(timeline.spare[Pool.POWER, 0] - switching_surge_w(state), metered_w)
    if now_w < timeline.spare[Pool.POWER, 0] - _SLACK:
        extend_timeline(state, next_tick(state.now_s))
        _step_at(state, next_tick(state.now_s))
        timeline.spare[Pool.POWER, 0] = now_w


@inlined
def _split(state: State, index: int, time_s: float) -> None:
    """Cuts that step in two at that time."""
    timeline = state.timeline
    moved = timeline.count - index
    move_items(timeline.time_s, index + 1, index, moved)
    for pool in range(timeline.pools):
        move_items(timeline.spare[pool], index + 1, index, moved)
    timeline.time_s[index + 1] = time_s
    timeline.count += 1


@inlined
def _step_holding(state: State, time_s: float) -> int:
    low, high = 0, state.timeline.count
    while high - low > 1:
        middle = (low + high) >> 1
        if state.timeline.time_s[middle] <= time_s:
            low = middle
        else:
            high = middle
    return low


@compiled
def _step_at(state: State, time_s: float) -> int:
    """The step that begins at that time, made if there is none."""
    index = _step_holding(state, time_s)
    if state.timeline.time_s[index] == time_s:
        return index
    _split(state, index, time_s)
    return index + 1


@inlined
def _has_room(state: State, index: int) -> bool:
    timeline = state.timeline
    for pool in range(timeline.pools):
        if timeline.demand[pool] > timeline.spare[pool, index] + _SLACK:
            return False
    return True


@inlined
def _last_short(state: State, first: int, end: int) -> int:
    """The last of those steps that lacks room, or -1."""
    timeline, found = state.timeline, -1
    for pool in range(timeline.pools):
        spare, demand, index = timeline.spare[pool], timeline.demand[pool], end
        while index - _BLOCK >= first:
            short = 0
            for each in range(max(index - _BLOCK, 0), index):
                short += demand > spare[each] + _SLACK
            if short:
                break
            index -= _BLOCK
        while index > first and demand <= spare[index - 1] + _SLACK:
            index -= 1
        if index > first:
            found, first = index - 1, index
    return found


@compiled
def _lacks_room_before(state: State, end_s: float) -> bool:
    last = _step_holding(state, end_s)
    short = _last_short(state, 0, max(last + (state.timeline.time_s[last] < end_s), 1))
    state.timeline.tight = short if short >= 0 else state.timeline.tight
    return short >= 0


@inlined
def fits(state: State, end_s: float) -> bool:
    """Whether there is room from now until then."""
    timeline, end_s = state.timeline, tick(end_s + state.plan.padding_s)
    if timeline.time_s[timeline.tight] < end_s and not _has_room(state, timeline.tight):
        return False
    return not _lacks_room_before(state, end_s)


@compiled
def earliest_s(state: State, not_before_s: float, duration_s: float) -> float:
    """The first time with room for that long; infinite if there is none."""
    timeline = state.timeline
    extend_timeline(state, not_before_s)
    start_s, index = not_before_s, _step_holding(state, not_before_s)
    while True:
        until_s = start_s + duration_s + state.plan.padding_s - 5e-7
        if timeline.time_s[index] > until_s:
            return start_s
        if _has_room(state, index):
            index = _last_short(state, index + 1, _step_holding(state, until_s) + 1)
            if index < 0:
                return start_s
        index += 1
        if index == timeline.count:
            _add_a_step(state)
            if index == timeline.count:
                return math.inf
        start_s = timeline.time_s[index]


@compiled
def book(state: State, start_s: float, end_s: float, is_running: bool = False) -> None:
    """`is_running` says that the list of running jobs is about to get this very booking."""
    timeline, bookings = state.timeline, state.timeline.open
    end_s = max(tick(end_s + state.plan.padding_s), next_tick(start_s))
    extend_timeline(state, start_s)
    first = _step_at(state, start_s)
    end = _step_at(state, end_s) if end_s <= timeline.known_s else timeline.count
    for pool in range(timeline.pools):
        spare, amount = timeline.spare[pool], timeline.demand[pool]
        for index in range(max(first, 0), end if amount else 0):
            spare[index] -= amount
    if end_s > timeline.known_s and not is_running:
        for pool in range(timeline.pools):
            bookings.demand[bookings.rows, pool] = timeline.demand[pool]
        push(bookings, end_s, bookings.rows)
        bookings.rows += 1
