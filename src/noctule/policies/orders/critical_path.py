"""HEFT's upward rank: the length of the longest chain of tasks that begins with a task."""

from typing import Literal

from noctule.model.codes import Stage, Status
from noctule.model.compiled import Hook, inlined
from noctule.model.state import State
from noctule.model.struct import Floats, Ints, Struct, sized
from noctule.model.tables.timing import length_s
from noctule.policies.framework.binding import Binding
from noctule.policies.framework.folding import stop_folding
from noctule.policies.orders import Order
from noctule.policies.sorting import score_and_sort


class Paths(Struct):
    tail_s: Floats = sized("jobs")  # The longest chain after the job.
    due_s: Floats = sized("jobs")  # By workflow: the soonest that it can still end.
    arrival: Ints = sized("jobs")  # The first job that was submitted at the same instant.
    jobs_seen: int
    edges_seen: int
    first_open_edge: int = 1  # The children of all earlier edges have been queued.


@inlined
def rank_s(state: State, paths: Paths, job: int) -> float:
    return length_s(state, job, state.plan.order_on_estimates) + float(paths.tail_s[job])


@inlined
def slack_s(state: State, paths: Paths, job: int) -> float:
    """The task's share of the time that its chain can lose without making its workflow end later."""
    if not state.jobs.workflow[job]:
        return 0.0
    chain_s = rank_s(state, paths, job)
    spare_s = max(paths.due_s[state.jobs.workflow[job]] - state.now_s - chain_s, 0.0)
    return float(spare_s * (1 - paths.tail_s[job] / chain_s))


@Hook
def _measure_paths(state: State, paths: Paths, _: int) -> int:
    jobs, edges = state.jobs, state.edges
    for job in range(paths.jobs_seen, jobs.count):
        together = job > 0 and jobs.submit_s[job] == jobs.submit_s[job - 1]
        paths.arrival[job] = paths.arrival[job - 1] if together else job
        if jobs.workflow[job] or edges.count:  # Like tasks differ in their chains.
            stop_folding(state)
    paths.jobs_seen = jobs.count
    if paths.edges_seen < edges.count:
        paths.edges_seen = edges.count
        while paths.first_open_edge < edges.count:
            if jobs.status[edges.child[paths.first_open_edge]] == Status.BLOCKED:
                break
            paths.first_open_edge += 1
        # Edges are in order of child, and parents precede their children, so one pass back is enough.
        for edge in range(edges.count, paths.first_open_edge - 1, -1):
            parent = edges.parent[edge]
            chain_s = edges.transfer_s[edge] + rank_s(state, paths, edges.child[edge])
            paths.tail_s[parent] = max(paths.tail_s[parent], chain_s)
    for job in state.waiting.items[: state.waiting.count]:
        workflow = jobs.workflow[job]
        paths.due_s[workflow] = max(paths.due_s[workflow], state.now_s + rank_s(state, paths, job))
    return 0


def critical_paths(binding: Binding) -> Paths:
    """The run's one table of paths, which is kept up to date from the first call on."""
    return binding.shared(Paths, _new_paths)


def _new_paths(binding: Binding) -> Paths:
    paths = binding.memory(Paths)
    binding.on(Stage.PREPARE, _measure_paths, paths)
    return paths


class _Ranking(Struct):
    paths: Paths
    by_arrival: bool
    guard_s: float


@inlined
def _set_score(state: State, ranking: _Ranking, job: int) -> None:
    chain_s = rank_s(state, ranking.paths, job)
    within_arrival = 1 / (2 + chain_s / 3600)  # Below 1, and lowest for the longest chain.
    state.jobs.score[job] = ranking.paths.arrival[job] + within_arrival if ranking.by_arrival else -chain_s


@Hook
def _order_by_path(state: State, ranking: _Ranking, _: int) -> int:
    score_and_sort(state, _set_score, ranking, ranking.guard_s)
    return 0


@Hook
def _score_follower(state: State, ranking: _Ranking, job: int) -> int:
    _set_score(state, ranking, job)
    return 0


class CriticalPath(Order):
    """The task with the longest chain of tasks ahead of it first.

    With `among="arrival"` that orders only jobs submitted together, so that long batch jobs do not
    overtake every workflow.
    """

    folds = True
    tells_users_apart = False

    among: Literal["arrival", "all"] = "arrival"

    def attach(self, binding: Binding) -> None:
        ranking = binding.memory(
            _Ranking, paths=critical_paths(binding), by_arrival=self.among == "arrival", guard_s=self.guard_s
        )
        binding.on(Stage.ORDER, _order_by_path, ranking)
        binding.on(Stage.SCORE, _score_follower, ranking)
