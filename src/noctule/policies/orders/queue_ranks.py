"""Queue orders that go by what a job's queue promises."""

import math
from typing import Literal

from pydantic import Field, PositiveFloat

from noctule.model.codes import Stage
from noctule.model.compiled import Hook, inlined
from noctule.model.state import State
from noctule.model.struct import Floats, Struct, sized
from noctule.model.tables.timing import length_s
from noctule.policies.framework.binding import Binding
from noctule.policies.framework.by_name import ByName, look_up
from noctule.policies.orders import Order
from noctule.policies.orders.formulas import Shortest, SmallestArea
from noctule.policies.planner.timeline import most_extra_w
from noctule.policies.sorting import score_and_sort, sort_queue

USUAL_WAIT_S = 6 * 3600.0  # For a job whose queue promises nothing.


@inlined
def expected_wait_s(state: State, job: int) -> float:
    return float(state.jobs.expected_wait_s[job] or USUAL_WAIT_S)


class _Rank(Struct):
    by_energy: bool
    guard_s: float


@inlined
def _set_score(state: State, rank: _Rank, job: int) -> None:
    jobs, run_s = state.jobs, length_s(state, job, state.plan.order_on_estimates)
    wait_s = state.now_s - jobs.ready_s[job]
    if rank.by_energy:
        jobs.score[job] = run_s * most_extra_w(state, job, 0)
    else:
        tie_break_s = 1e-5 * math.log1p(run_s * jobs.size[job])
        jobs.score[job] = -(wait_s + 1 - tie_break_s) / expected_wait_s(state, job)


@Hook
def _order_by_rank(state: State, rank: _Rank, _: int) -> int:
    score_and_sort(state, _set_score, rank, rank.guard_s)
    return 0


@Hook
def _score_follower(state: State, rank: _Rank, job: int) -> int:
    _set_score(state, rank, job)
    return 0


class ListRank(Order):
    """Longest wait over the queue's expected wait first, with ties to the smallest area.

    The other ranks put the least walltime, area or predicted energy first.
    """

    tells_users_apart = False

    rank: Literal["wait", "walltime", "area", "energy"] = "wait"

    @property
    def folds(self) -> bool:  # type: ignore[override]
        return self.rank != "energy"  # That goes by the partition in which a job was last tried.

    def attach(self, binding: Binding) -> None:
        if usual := {"walltime": Shortest, "area": SmallestArea}.get(self.rank):
            usual(guard_s=self.guard_s).attach(binding)
        else:
            rank = binding.memory(_Rank, by_energy=self.rank == "energy", guard_s=self.guard_s)
            binding.on(Stage.ORDER, _order_by_rank, rank)
            binding.on(Stage.SCORE, _score_follower, rank)


class _Priorities(Struct):
    given: bool
    guard_s: float
    priority: Floats = sized("jobs")


@Hook
def _order_by_queue(state: State, queues: _Priorities, _: int) -> int:
    for job in state.waiting.items[: state.waiting.count]:
        state.jobs.score[job] = -queues.priority[job] if queues.given else expected_wait_s(state, job)
    sort_queue(state, queues.guard_s)
    return 0


class QueuePriority(Order):
    """The queue of highest priority first, and each queue in order of submission.

    A queue that `priorities` leaves out has 0. With none given, the shortest expected wait comes first.
    """

    folds = True

    priorities: ByName = Field(default_factory=dict)
    guard_s: PositiveFloat = 24 * 3600.0

    def attach(self, binding: Binding) -> None:
        queues = binding.memory(_Priorities, given=bool(self.priorities), guard_s=self.guard_s)
        look_up(binding, "queue", self.priorities, queues, "priority")
        binding.on(Stage.ORDER, _order_by_queue, queues)
