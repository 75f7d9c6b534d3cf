"""How fast a job runs on its hosts, what it draws there, and when it can be expected to end."""

import math

import numpy as np

from noctule.model.codes import Power
from noctule.model.compiled import compiled, inlined
from noctule.model.state import State
from noctule.model.tables.bitsets import count_in, has_all
from noctule.model.tables.holdings import book_watts, hold, release


@inlined
def tick(time_s: float) -> float:
    """The clock counts microseconds, as Batsim's messages do."""
    return float(np.rint(time_s * 1e6) / 1e6)


@inlined
def next_tick(time_s: float) -> float:
    """Batsim's workloads reach times at which a float cannot tell a microsecond."""
    return max(tick(time_s + 1e-6), time_s * (1 + 2**-52))


@inlined
def length_s(state: State, job: int, on_estimates: bool) -> float:
    return float(state.jobs.estimate_s[job] if on_estimates else state.jobs.limit_s[job])


@inlined
def span_s(state: State, job: int, run_s: float) -> float:
    """The work in this attempt of a job of that run time, with its restart, checkpoints and image pull."""
    jobs = state.jobs
    work_s = max(run_s - jobs.saved_s[job], 0.0)
    if jobs.checkpoint_every_s[job] > 0 and work_s > 0:
        work_s += state.checkpoint_s * (np.ceil(work_s / jobs.checkpoint_every_s[job] - 1e-9) - 1)
    if jobs.saved_s[job] > 0:
        work_s += state.restart_s
    return float(work_s + jobs.pulling_s[job] if jobs.has_details else work_s)


@inlined
def hosts_in_group(state: State, job: int, group: int) -> int:
    if state.groups.count == 1:
        return int(state.jobs.size[job])
    count = 0
    for index in range(state.jobs.first_range[job], state.jobs.end_range[job]):
        count += count_in(state.groups.hosts[group], state.ranges.first[index], state.ranges.end[index])
    return count


@inlined
def group_rate(state: State, job: int, group: int, level: int) -> float:
    if level == 0:
        return float(state.groups.speed[group])
    share = state.jobs.unscaled_share[job]
    return float(state.groups.speed[group] / (share + (1 - share) / state.groups.frequency[group, level]))


@inlined
def host_extra_w(state: State, job: int, group: int, level: int) -> float:
    """What one of the job's hosts draws above idle at intensity 1, with its share of the job's GPUs."""
    gpus_w = state.jobs.equipment[job, 0] * state.groups.gpu_w[group] if state.shares_nodes else 0.0
    return float(state.groups.extra_w[group, level] + gpus_w)


@compiled
def pace_at(state: State, job: int, level: int) -> tuple[float, float]:
    """A placed job's rate, and its watts above idle at intensity 1.

    It runs at its slowest host's speed. As in SimGrid, a faster host then draws in proportion to its load.
    """
    rate, joules_per_work = math.inf, 0.0
    for group in range(state.groups.count):
        hosts = hosts_in_group(state, job, group)
        if hosts:
            own_rate = group_rate(state, job, group, level)
            rate = min(rate, own_rate)
            joules_per_work += hosts * host_extra_w(state, job, group, level) / own_rate
    if state.jobs.has_details and state.jobs.profiled[job]:
        delays = state.jobs.delay_share[job]
        rate = 1 / (delays + (1 - delays) / rate)
        extra_w = joules_per_work * (1 - delays) * rate
        return rate / full_rate(state, job) if state.jobs.has_limit[job] else rate, extra_w
    return rate, joules_per_work * rate


@compiled
def full_rate(state: State, job: int) -> float:
    """A placed Batsim job's rate at the highest frequency. Under a limit, that counts as 1."""
    speed, delays = math.inf, state.jobs.delay_share[job]
    for group in range(state.groups.count):
        if hosts_in_group(state, job, group):
            speed = min(speed, state.groups.speed[group])
    return float(1 / (delays + (1 - delays) / speed))


@inlined
def set_pace(state: State, job: int, level: int) -> None:
    jobs = state.jobs
    rate, jobs.extra_w[job] = pace_at(state, job, level)
    jobs.rate[job] = rate * state.io_share if state.io_share < 1 and jobs.io_demand[job] > 0 else rate
    jobs.level[job] = level


@inlined
def idle_draw_w(state: State, job: int) -> float:
    """What a placed job's hosts would draw without it."""
    draw_w = 0.0
    for group in range(state.groups.count):
        draw_w += hosts_in_group(state, job, group) * state.groups.draw_w[group, Power.ON]
    return draw_w


@inlined
def end_of(state: State, job: int, run_s: float) -> float:
    """When a placed job ends at its present pace, if that is its run time."""
    jobs = state.jobs
    return tick(jobs.paced_s[job] + (span_s(state, job, run_s) - jobs.done_s[job]) / jobs.rate[job])


@inlined
def expected_end_of(state: State, job: int) -> float:
    return end_of(state, job, length_s(state, job, state.plan.running_on_estimates))


@compiled
def revise_end(state: State, job: int) -> None:
    """Call this after changing the estimate or pace of a job that holds hosts."""
    release(state, job)
    state.jobs.expected_end_s[job] = expected_end_of(state, job)
    hold(state, job)


@compiled
def revise_ends(state: State) -> None:
    """Call this after changing many estimates or intensities, or what running jobs' ends go by."""
    for job in state.running.items[: state.running.count].copy():
        if state.jobs.expected_end_s[job] != expected_end_of(state, job):
            revise_end(state, job)
        elif state.cap.count:
            book_watts(state, job)


@inlined
def node_ready_s(state: State, node: int) -> float:
    """When the node would be on, if it were asked now."""
    nodes = state.nodes
    power = nodes.power[node]
    if power == Power.ON:
        return state.now_s
    if power == Power.SWITCHING_ON:
        return float(nodes.switched_s[node])
    asleep_s = state.now_s if power == Power.ASLEEP else nodes.switched_s[node]
    return tick(asleep_s + state.groups.switch_s[nodes.group[node], Power.SWITCHING_ON])


@compiled
def hosts_ready_s(state: State, job: int) -> float:
    hosts, ready_s = state.hosts, state.now_s
    for index in range(state.jobs.first_range[job], state.jobs.end_range[job]):
        first, end = state.ranges.first[index], state.ranges.end[index]
        if has_all(hosts.awake, first, end):
            continue
        if state.groups.count == 1 and (
            count_in(hosts.awake, first, end) + count_in(hosts.asleep, first, end) == end - first
        ):
            ready_s = max(ready_s, tick(state.now_s + state.groups.switch_s[0, Power.SWITCHING_ON]))
            continue
        for node in range(hosts.node[first], hosts.node[end - 1] + 1):
            ready_s = max(ready_s, node_ready_s(state, node))
    return ready_s


@inlined
def home_of(state: State, job: int) -> int:
    """The node on which a job that has been placed keeps its data: its first."""
    return int(state.hosts.node[state.ranges.first[state.jobs.first_range[job]]])


@compiled
def transfers_s(state: State, job: int, node: int) -> float:
    """How long a ready job takes to fetch its inputs to that node, one after another."""
    edges, edge, total_s = state.edges, state.jobs.first_input[job], 0.0
    while 0 < edge <= edges.count and edges.child[edge] == job:
        if home_of(state, edges.parent[edge]) != node:
            total_s += edges.transfer_s[edge]
        edge += 1
    return total_s
