"""Keeps the board up to date as workflows arrive, tasks start and rounds begin."""

import math

from noctule.model.compiled import compiled, inlined
from noctule.model.state import State
from noctule.model.tables.bitsets import count_in
from noctule.model.tables.timing import home_of
from noctule.policies.graph.arithmetic import rough_log2
from noctule.policies.tasks.tables import HOMES, SIZE_CLASSES, Board, Spread


@inlined
def amount_on(spread: Spread, row: int, node: int) -> float:
    amount = 0.0
    for slot in range(spread.count[row]):
        amount += (spread.node[row, slot] == node) * spread.amount[row, slot]
    return amount


@compiled
def _spread_to(spread: Spread, row: int, node: int, amount: float) -> None:
    """With no slot left, the node that has least is forgotten."""
    slot, least = 0, 0
    while slot < spread.count[row] and spread.node[row, slot] != node:
        least = slot if spread.amount[row, slot] < spread.amount[row, least] else least
        slot += 1
    if slot == spread.count[row]:
        spread.count[row] = min(slot + 1, HOMES)
        slot = slot if slot < HOMES else least
        spread.node[row, slot], spread.amount[row, slot] = node, 0.0
    spread.amount[row, slot] += amount
    spread.total[row] += amount
    spread.most[row] = max(spread.most[row], spread.amount[row, slot])


@compiled
def note_arrivals(state: State, board: Board) -> None:
    """Parents precede their children, so one pass back reaches the whole depth."""
    jobs, edges, tasks, flows = state.jobs, state.edges, board.tasks, board.flows
    for job in range(tasks.seen, jobs.count):
        workflow, edge = jobs.workflow[job], jobs.first_input[job]
        if not workflow or tasks.first_of[workflow] < 0:
            tasks.first_of[workflow] = job
        flow = tasks.flow[job] = tasks.first_of[workflow]
        flows.has_workflows |= flow != job
        tasks.run_s[job] = max(jobs.stated_run_s[job] or jobs.estimate_s[job], 1e-3)
        flows.work_s[flow] += tasks.run_s[job] * jobs.size[job]
        flows.left_s[flow] += tasks.run_s[job] * jobs.size[job]
        while 0 < edge <= edges.count and edges.child[edge] == job:
            tasks.input_s[job] += edges.transfer_s[edge]
            tasks.parents[job] += 1
            tasks.output_s[edges.parent[edge]] += edges.transfer_s[edge]
            if tasks.started[edges.parent[edge]]:
                _spread_to(tasks.inputs, job, home_of(state, edges.parent[edge]), edges.transfer_s[edge])
            edge += 1
    apart = 1 - 1 / state.nodes.count  # The chance that two tasks lie on different nodes.
    for job in range(jobs.count - 1, tasks.seen - 1, -1):
        edge, tail_s = jobs.last_edge[job], 0.0
        while edge:
            child = edges.child[edge]
            tail_s = max(tail_s, apart * edges.transfer_s[edge] + tasks.path_s[child])
            tasks.below_s[job] += (
                tasks.run_s[child] * jobs.size[child] + tasks.below_s[child]
            ) / tasks.parents[child]
            edge = edges.previous[edge]
        tasks.path_s[job] = tasks.run_s[job] + tail_s
        flows.path_s[tasks.flow[job]] = max(flows.path_s[tasks.flow[job]], tasks.path_s[job])


@compiled
def note_start(state: State, board: Board, job: int) -> None:
    """Where a job that is started again first ran stays on the board."""
    tasks, edges, edge, node = board.tasks, state.edges, state.jobs.last_edge[job], home_of(state, job)
    flow, work_s = tasks.flow[job], tasks.run_s[job] * state.jobs.size[job]
    board.flows.cores[flow] += state.jobs.size[job]
    if tasks.started[job]:
        return
    tasks.started[job] = True
    board.flows.left_s[flow] -= work_s
    _spread_to(board.flows.started, flow, node, work_s)
    while edge:
        if edges.transfer_s[edge]:
            _spread_to(tasks.inputs, edges.child[edge], node, edges.transfer_s[edge])
        edge = edges.previous[edge]


@inlined
def size_class(size: int) -> int:
    return min(math.ceil(rough_log2(size)), SIZE_CLASSES - 1)


@inlined
def free_on(state: State, node: int) -> int:
    return count_in(state.plan.offer, state.nodes.first_host[node], state.nodes.first_host[node + 1])


@compiled
def open_node(state: State, board: Board, node: int) -> None:
    nodes = board.nodes
    if nodes.surveyed[node] != board.decisions:
        nodes.surveyed[node], nodes.crowd_s[node] = board.decisions, 0.0
        nodes.free[node] = free_on(state, node)
        for kind in range(SIZE_CLASSES):
            nodes.room_s[node, kind] = 0.0 if nodes.free[node] >> kind else math.inf


@inlined
def _open_flow(board: Board, job: int) -> int:
    flows, flow = board.flows, board.tasks.flow[job]
    if flows.surveyed[flow] != board.decisions:
        flows.surveyed[flow], flows.cores[flow], flows.ready[flow] = board.decisions, 0, 0
        flows.path_left_s[flow] = 0.0
    return int(flow)


@compiled
def survey(state: State, board: Board, window: int) -> None:
    """Looks over the running jobs, and the first waiting ones."""
    jobs, tasks, flows, nodes = state.jobs, board.tasks, board.flows, board.nodes
    board.decisions += 1
    # A lone job on a pool of hosts tells nothing of the nodes, or of any waiting job's workflow.
    for job in state.running.items[: state.running.count * (state.shares_nodes or flows.has_workflows)]:
        flow, node = _open_flow(board, job), home_of(state, job)
        open_node(state, board, node)
        length_s = (tasks.run_s[job] + jobs.pulling_s[job]) / jobs.rate[job]
        left_s = max(jobs.start_s[job] + length_s - state.now_s, 0.1 * length_s)
        flows.cores[flow] += jobs.size[job]
        flows.path_left_s[flow] = max(flows.path_left_s[flow], tasks.path_s[job] - tasks.run_s[job] + left_s)
        nodes.free[node] += jobs.size[job]
        # Jobs come by their limits, which is nearly the order of their estimated ends.
        for kind in range(SIZE_CLASSES):
            if nodes.free[node] >> kind:
                nodes.room_s[node, kind] = min(nodes.room_s[node, kind], left_s)
    flows.waiting = 0
    for job in state.waiting.items[:window]:
        flow, inputs = _open_flow(board, job), tasks.inputs
        flows.waiting += flows.ready[flow] == 0
        flows.ready[flow] += 1
        flows.path_left_s[flow] = max(flows.path_left_s[flow], tasks.path_s[job])
        for slot in range(inputs.count[job]):
            if inputs.amount[job, slot] > 0.5 * (tasks.input_s[job] + tasks.run_s[job]):
                open_node(state, board, inputs.node[job, slot])
                nodes.crowd_s[inputs.node[job, slot]] += tasks.run_s[job] * jobs.size[job]
