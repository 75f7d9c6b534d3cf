"""Orders by a formula of a job's run time, size and age."""

import math
from enum import IntEnum
from typing import Literal

from pydantic import PositiveFloat

from noctule.model.codes import Stage
from noctule.model.compiled import Hook, inlined
from noctule.model.state import State
from noctule.model.struct import Struct
from noctule.model.tables.timing import length_s
from noctule.policies.framework.binding import Binding
from noctule.policies.orders import Order
from noctule.policies.sorting import score_and_sort


class Formula(IntEnum):
    F1 = 1
    F2 = 2
    F3 = 3
    F4 = 4
    SHORTEST = 5
    SMALLEST_AREA = 6
    WFP3 = 7
    UNICEF = 8


@inlined
def _score(formula: int, run_s: float, size: int, submit_s: float, wait_s: float) -> float:
    if formula == Formula.SHORTEST:
        return run_s
    if formula == Formula.SMALLEST_AREA:
        return run_s * size
    if formula == Formula.WFP3:
        return -((wait_s / run_s) ** 3) * size
    if formula == Formula.UNICEF:
        return -wait_s / (math.log2(max(size, 2)) * run_s)
    age = math.log10(max(submit_s, 1.0))
    if formula == Formula.F1:
        return math.log10(run_s) * size + 870 * age
    if formula == Formula.F2:
        return math.sqrt(run_s) * size + 25600 * age
    if formula == Formula.F3:
        return run_s * size + 6.86e6 * age
    return run_s * math.sqrt(size) + 5.3e5 * age


class _Rule(Struct):
    formula: int
    guard_s: float


@inlined
def _set_score(state: State, rule: _Rule, job: int) -> None:
    jobs = state.jobs
    run_s, wait_s = length_s(state, job, state.plan.order_on_estimates), state.now_s - jobs.ready_s[job]
    jobs.score[job] = _score(rule.formula, run_s, jobs.size[job], jobs.submit_s[job], wait_s)


@Hook
def _order_by_formula(state: State, rule: _Rule, _: int) -> int:
    score_and_sort(state, _set_score, rule, rule.guard_s)
    return 0


@Hook
def _score_follower(state: State, rule: _Rule, job: int) -> int:
    _set_score(state, rule, job)
    return 0


class _ByFormula(Order):
    folds = True
    tells_users_apart = False

    def _attach(self, binding: Binding, formula: Formula) -> None:
        rule = binding.memory(_Rule, formula=formula, guard_s=self.guard_s)
        binding.on(Stage.ORDER, _order_by_formula, rule)
        binding.on(Stage.SCORE, _score_follower, rule)


class Shortest(_ByFormula):
    """Shortest run time first: the limit, or a predictor's estimate."""

    def attach(self, binding: Binding) -> None:
        self._attach(binding, Formula.SHORTEST)


class SmallestArea(_ByFormula):
    """Smallest run time x size first."""

    def attach(self, binding: Binding) -> None:
        self._attach(binding, Formula.SMALLEST_AREA)


class Wfp3(_ByFormula):
    """Largest (wait / run time)^3 x size first. Jobs age by it, so it needs no guard."""

    guard_s: PositiveFloat = math.inf

    def attach(self, binding: Binding) -> None:
        self._attach(binding, Formula.WFP3)


class Unicef(_ByFormula):
    """Largest wait / (log2(size) x run time) first. A job of one host counts as one of two."""

    guard_s: PositiveFloat = math.inf

    def attach(self, binding: Binding) -> None:
        self._attach(binding, Formula.UNICEF)


class Regressed(_ByFormula):
    """Orders the queue by one of F1 to F4, which Carastan-Santos and de Camargo fitted by regression."""

    function: Literal["f1", "f2", "f3", "f4"] = "f1"

    def attach(self, binding: Binding) -> None:
        self._attach(binding, Formula[self.function.upper()])
