"""A portfolio of fixed schedulers, of which another part picks the one to follow."""

import math

import numpy as np
from pydantic import Field, NonNegativeFloat

from noctule.model.compiled import Hook
from noctule.model.pace import length_s
from noctule.model.state import State
from noctule.model.struct import Floats, Struct
from noctule.policies.orders import Formula, Order, _score
from noctule.policies.sorting import sort_queue

# Each is the scheduler of that name.
MEMBERS = ("easy", "easy-sjbf", "sjf", "saf", "wfp3", "f1", "f2", "f3", "f4")
# What users care for, and then what administrators do. Lower is better in each.
INDICATORS = ("mean_bounded_slowdown", "mean_wait_s", "max_wait_s", "area_weighted_wait_s", "makespan_s")
_FLOORS = (1.0, 1.0, 60 * 3600.0, 1.0, 1.0)
_BY_ARRIVAL = 0
_FORMULAS = (
    *(_BY_ARRIVAL, _BY_ARRIVAL),
    *(Formula[name].value for name in ("SHORTEST", "SMALLEST_AREA", "WFP3", "F1", "F2", "F3", "F4")),
)
_SJBF = MEMBERS.index("easy-sjbf")


class Portfolio(Struct):
    member: int
    guard_s: float


@Hook
def follow_member(state: State, portfolio: Portfolio, _: int) -> int:
    """Sorts the queue, and ranks the candidates for `Easy(candidates="score")`."""
    jobs, formula = state.jobs, _FORMULAS[portfolio.member]
    queue, on_estimates = state.waiting.items[: state.waiting.count], state.plan.order_on_estimates
    for job in queue:
        run_s, wait_s = length_s(state, job, on_estimates), state.now_s - jobs.ready_s[job]
        jobs.score[job] = (
            _score(formula, run_s, jobs.size[job], jobs.submit_s[job], wait_s) if formula else 0.0
        )
    sort_queue(state, math.inf if formula in (_BY_ARRIVAL, Formula.WFP3.value) else portfolio.guard_s)
    for position, job in enumerate(queue):
        run_s = length_s(state, job, state.plan.backfill_on_estimates)
        jobs.backfill_score[job] = run_s if portfolio.member == _SJBF else position
    return 0


class Chooser(Order):
    """Follows the member that promises the lowest weighted sum of indicators, each relative to its mean
    over the portfolio. It looks again after `interval_s`, and changes only for a gain above `margin`.

    It goes with `Easy(candidates="score")`. `guard_s` is that of the members that have a guard.
    """

    slowdown_weight: float = Field(1.0, ge=0, allow_inf_nan=False)
    wait_weight: float = Field(0.0, ge=0, allow_inf_nan=False)
    longest_wait_weight: float = Field(6.0, ge=0, allow_inf_nan=False)
    area_wait_weight: float = Field(0.0, ge=0, allow_inf_nan=False)
    makespan_weight: float = Field(0.0, ge=0, allow_inf_nan=False)
    interval_s: NonNegativeFloat = 600.0
    margin: NonNegativeFloat = 0.0

    @property
    def weights(self) -> Floats:
        """In the order of INDICATORS."""
        users = self.slowdown_weight, self.wait_weight, self.longest_wait_weight
        return np.array([*users, self.area_wait_weight, self.makespan_weight])


def relative(outcomes: Floats) -> Floats:
    """Takes (..., member, indicator), and gives each as a share of the members' mean, less 1.

    Longest waits up to 60 hours count alike, as only a log's worst window decides its longest wait.
    """
    outcomes = np.maximum(outcomes, _FLOORS)
    return np.asarray(outcomes / outcomes.mean(axis=-2, keepdims=True) - 1)
