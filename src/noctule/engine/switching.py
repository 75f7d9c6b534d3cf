"""Nodes go round the cycle of power states. A contrary wish waits for a transition to end."""

from noctule.engine.agenda import NODES_SWITCHED, event, push
from noctule.engine.meter import move_hosts
from noctule.engine.tables import Engine
from noctule.model.bitsets import add, has, remove
from noctule.model.codes import Power
from noctule.model.compiled import compiled
from noctule.model.pace import node_ready_s, tick


@compiled
def _enter_next_state(engine: Engine, first_node: int, end_node: int) -> None:
    """For neighbouring nodes of one group and state."""
    state, nodes = engine.state, engine.state.nodes
    group, before = nodes.group[first_node], nodes.power[first_node]
    after = (before + 1) & 3
    first, end = nodes.first_host[first_node], nodes.first_host[end_node]
    switched_s = tick(state.now_s + state.groups.switch_s[group, after])
    for node in range(first_node, end_node):
        nodes.power[node] = after
        nodes.switched_s[node] = switched_s
    move_hosts(engine, group, end - first, before, after)
    if after == Power.ON:
        add(state.hosts.awake, first, end)
    elif after == Power.SWITCHING_OFF:
        remove(state.hosts.awake, first, end)
    if after == Power.SWITCHING_OFF or after == Power.SWITCHING_ON:
        push(engine.agenda, switched_s, event(NODES_SWITCHED, first_node, end_node))
    if engine.records:
        log, row = engine.switches, engine.switches.count
        log.time_s[row], log.power[row] = state.now_s, after
        log.first_node[row], log.end_node[row] = first_node, end_node
        log.count += 1


@compiled
def _follow_wishes(engine: Engine, first_node: int, end_node: int) -> None:
    nodes, wanted_on = engine.state.nodes, engine.state.hosts.wanted_on
    node = first_node
    while node < end_node:
        first, power, on = node, nodes.power[node], has(wanted_on, nodes.first_host[node])
        node += 1
        if power == (Power.ASLEEP if on else Power.ON):
            while (
                node < end_node
                and nodes.power[node] == power
                and nodes.group[node] == nodes.group[first]
                and has(wanted_on, nodes.first_host[node]) == on
            ):
                node += 1
            _enter_next_state(engine, first, node)


@compiled
def switch_nodes(engine: Engine, first_node: int, end_node: int, on: bool) -> None:
    nodes, wanted_on = engine.state.nodes, engine.state.hosts.wanted_on
    if on:
        add(wanted_on, nodes.first_host[first_node], nodes.first_host[end_node])
    else:
        remove(wanted_on, nodes.first_host[first_node], nodes.first_host[end_node])
    _follow_wishes(engine, first_node, end_node)


@compiled
def wake_to_idle(engine: Engine, first_node: int, end_node: int) -> None:
    """Wakes nodes for no job in particular. They count as idle from when they are on."""
    nodes = engine.state.nodes
    for node in range(first_node, end_node):
        if nodes.power[node] != Power.ON:
            nodes.idle_since_s[node] = node_ready_s(engine.state, node)
            nodes.oldest_idle_s = min(nodes.oldest_idle_s, nodes.idle_since_s[node])
    switch_nodes(engine, first_node, end_node, True)


@compiled
def finish_switching(engine: Engine, first_node: int, end_node: int) -> None:
    _enter_next_state(engine, first_node, end_node)
    _follow_wishes(engine, first_node, end_node)
    if engine.state.cap.count:  # The surge is over, which leaves room for starts.
        engine.state.changed = True
