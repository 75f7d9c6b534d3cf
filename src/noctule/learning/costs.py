"""What a run has cost so far. At its end these are the run's metrics."""

import math
from enum import IntEnum

import numpy as np

from noctule.engine.simulation import Simulation
from noctule.engine.tables import Engine
from noctule.model.codes import SLOWDOWN_BOUND_S, Outcome, Power, Status
from noctule.model.compiled import compiled
from noctule.model.struct import Floats


class Cost(IntEnum):
    SLOWDOWN = 0
    WAIT = 1
    LONGEST_WAIT = 2
    AREA_WAIT = 3
    ENERGY = 4
    WASTE = 5  # As a share of all work.
    IDLING = 6  # Joules of wholly free nodes above their draw asleep, up to the last submission.
    SPARE = 7  # The same if none slept.
    OVERDUE = 8  # By how much the mean job's wait passed `_NEARLY` of the deadline, in deadlines.
    WORST_SLOWDOWN = 9  # Of a workflow.


_NEARLY = 0.8


def tally(simulation: Simulation, deadline_s: float = math.inf) -> Floats:
    costs = np.zeros(len(Cost))
    _add_jobs(simulation.engine, costs, deadline_s)
    _add_power(simulation.engine, costs)
    return costs


@compiled
def _add_jobs(engine: Engine, costs: Floats, deadline_s: float) -> None:
    """Means are over all the run's jobs, so that they only grow."""
    state, jobs, future, attempts = engine.state, engine.state.jobs, engine.future, engine.attempts
    work_s = np.minimum(future.work_s, future.limit_s)  # On Batsim, a job's may not be known before its end.
    ran_s, waste_s = np.zeros(jobs.count), 0.0
    for row in range(attempts.count):
        job, outcome = attempts.job[row], attempts.outcome[row]
        held_s = (attempts.end_s[row] or state.now_s) - attempts.start_s[row]
        ran_s[job] += held_s
        waste_s += jobs.size[job] * (attempts.lost_s[row] + attempts.overhead_s[row])
        if outcome == Outcome.ABANDONED:
            waste_s += jobs.size[job] * jobs.saved_s[job]
    ready_s = jobs.submit_s[: jobs.count].copy()
    for edge in range(1, state.edges.count + 1):
        child = state.edges.child[edge]
        ready_s[child] = max(ready_s[child], jobs.end_s[state.edges.parent[edge]])
    for job in range(jobs.count):
        if jobs.status[job] != Status.BLOCKED and jobs.status[job] != Status.REJECTED:
            response_s = (jobs.end_s[job] if jobs.status[job] == Status.ENDED else state.now_s) - ready_s[job]
            wait_s = max(response_s - ran_s[job], 0.0)
            slowdown = max(response_s / max(work_s[job], SLOWDOWN_BOUND_S), 1.0)
            costs[Cost.SLOWDOWN] += slowdown / future.count
            costs[Cost.WAIT] += wait_s / future.count
            costs[Cost.LONGEST_WAIT] = max(costs[Cost.LONGEST_WAIT], wait_s)
            costs[Cost.OVERDUE] += max(wait_s / deadline_s - _NEARLY, 0.0) / future.count
            costs[Cost.AREA_WAIT] += wait_s * jobs.size[job] * work_s[job]
    area_s = 0.0
    for job in range(future.count):
        area_s += future.size[job] * work_s[job]
    costs[Cost.AREA_WAIT] /= area_s
    costs[Cost.WASTE] = waste_s / area_s
    costs[Cost.ENERGY] = engine.meter.energy_j


@compiled
def _stranded_s(engine: Engine, last_s: float) -> Floats:
    """For each group, the time for which hosts were free beside busy ones, and so could not sleep."""
    state, attempts, nodes = engine.state, engine.attempts, engine.state.nodes
    stranded_s, busy_until_s = np.zeros(state.groups.count), np.zeros(nodes.count)
    for row in range(attempts.count if nodes.count < state.hosts.count else 0):  # They are in order of start.
        start_s, end_s = attempts.start_s[row], min(attempts.end_s[row] or last_s, last_s)
        for index in range(attempts.first_range[row], attempts.end_range[row]):
            first, end = state.ranges.first[index], state.ranges.end[index]
            for node in range(state.hosts.node[first], state.hosts.node[end - 1] + 1):
                group = nodes.group[node]
                taken = min(end, nodes.first_host[node + 1]) - max(first, nodes.first_host[node])
                newly_busy_s = max(end_s - max(start_s, busy_until_s[node]), 0.0)
                stranded_s[group] += state.groups.width[group] * newly_busy_s
                stranded_s[group] -= taken * max(end_s - start_s, 0.0)
                busy_until_s[node] = max(busy_until_s[node], end_s)
    return stranded_s


@compiled
def _add_power(engine: Engine, costs: Floats) -> None:
    state, steps, hosts = engine.state, engine.power, engine.state.hosts.count
    asleep_w = 0.0
    for group in range(state.groups.count):
        for power in range(state.groups.in_state.shape[1]):
            asleep_w += state.groups.in_state[group, power] * state.groups.draw_w[group, Power.ASLEEP] / hosts
    last_s = min(state.now_s, engine.future.submit_s[engine.future.count - 1])
    for row in range(steps.count):
        until_s = min(steps.time_s[row + 1], last_s) if row + 1 < steps.count else last_s
        held_s, free = max(until_s - steps.time_s[row], 0.0), hosts - steps.computing[row]
        awake_w = steps.idle_w[row] + steps.switching_w[row] - (free - steps.asleep[row]) * asleep_w
        costs[Cost.IDLING] += held_s * awake_w
        costs[Cost.SPARE] += held_s * free * (state.cap.idle_w / hosts - asleep_w)
    for group, stranded_s in enumerate(_stranded_s(engine, last_s)):
        costs[Cost.IDLING] -= stranded_s * (state.groups.draw_w[group, Power.ON] - asleep_w)
        costs[Cost.SPARE] -= stranded_s * (state.cap.idle_w / hosts - asleep_w)
