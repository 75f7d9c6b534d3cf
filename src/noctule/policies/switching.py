"""Adds the waking and sleeping of nodes to the plan. Power parts, learned ones too, are built on these."""

import math

from noctule.model.bitsets import count_common, has_all, next_run
from noctule.model.codes import Pool
from noctule.model.compiled import compiled, inlined
from noctule.model.lists import note
from noctule.model.pace import tick
from noctule.model.state import State
from noctule.policies.timeline import open_timeline


@compiled
def _afford_surge(state: State, node: int) -> bool:
    """A switching node draws more than an idle one, which a power cap must leave room for."""
    if not state.timeline.count:
        open_timeline(state)
    width = state.nodes.first_host[node + 1] - state.nodes.first_host[node]
    surge_w = width * state.groups.surge_w[state.nodes.group[node]]
    if surge_w > state.timeline.spare[0, Pool.POWER]:
        return False
    state.timeline.spare[0, Pool.POWER] -= surge_w
    state.plan.surge_w += surge_w
    return True


@inlined
def switch_node(state: State, node: int, on: bool) -> bool:
    """Returns whether the power cap allowed it."""
    if state.cap.count and not _afford_surge(state, node):
        return False
    switches = state.plan.switches
    last = switches.count - 1
    if last >= 0 and switches.rows[last, 1] == node and switches.rows[last, 2] == on:
        switches.rows[last, 1] += 1
    else:
        note(switches, node, node + 1, int(on))
    return True


@inlined
def call_at(state: State, time_s: float) -> None:
    if time_s > state.now_s:
        state.plan.call_s = min(state.plan.call_s, time_s)


@compiled
def keep_awake(state: State, idle_hosts: int) -> None:
    """For this round, keeps so many free hosts awake, waking the lowest if need be. For `Stage.WAKE`."""
    plan, hosts, first_host = state.plan, state.hosts, state.nodes.first_host
    if idle_hosts <= plan.awake_floor:
        return
    plan.awake_floor = idle_hosts
    plan.switches.count = 0  # A lower floor's nodes are among ours.
    lacking = idle_hosts - count_common(plan.offer, hosts.wanted_on)
    end = 0
    while lacking > 0:
        first, end = next_run(plan.offer, hosts.every, hosts.every, end, hosts.count)
        if first == end:
            return
        for node in range(hosts.node[first], hosts.node[end - 1] + 1):
            low, high = first_host[node], first_host[node + 1]
            unwanted = not has_all(hosts.wanted_on, low, high) and first <= low and high <= end
            if lacking > 0 and unwanted and switch_node(state, node, True):
                lacking -= high - low


@compiled
def sleep_idle_nodes(state: State, after_s: float) -> None:
    """Switches off nodes that have been idle so long, and sets a timer for the next. For `Stage.SLEEP`."""
    nodes, hosts, plan = state.nodes, state.hosts, state.plan
    due_s = state.now_s - after_s + 5e-7
    # On a small machine, looking costs less than a timer for nodes that are busy again.
    if nodes.oldest_idle_s <= due_s or (plan.starts.count and len(plan.offer) <= 4):
        spare = count_common(plan.offer, hosts.wanted_on) - plan.awake_floor
        oldest_s, next_s, end = math.inf, math.inf, 0
        while True:
            first, end = next_run(plan.offer, hosts.wanted_on, hosts.every, end, hosts.count)
            if first == end:
                break
            for node in range(hosts.node[first], hosts.node[end - 1] + 1):
                low, high = nodes.first_host[node], nodes.first_host[node + 1]
                idle_s = nodes.idle_since_s[node]
                if low < first or high > end or not state.groups.can_sleep[nodes.group[node]]:
                    continue
                if idle_s > due_s:
                    next_s = min(next_s, idle_s)
                elif high - low <= spare and switch_node(state, node, False):
                    spare -= high - low
                else:
                    oldest_s = min(oldest_s, idle_s)
        nodes.oldest_idle_s = min(oldest_s, next_s)
        call_at(state, tick(next_s + after_s))
    else:
        call_at(state, tick(nodes.oldest_idle_s + after_s))
