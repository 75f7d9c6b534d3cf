"""Metric-aware priorities: a balance between the longest wait and the shortest job."""

import math

from pydantic import Field, NonNegativeFloat

from noctule.model.codes import Stage
from noctule.model.compiled import Hook, inlined
from noctule.model.state import State
from noctule.model.struct import Struct
from noctule.model.tables.timing import length_s
from noctule.policies.framework.binding import Binding
from noctule.policies.orders import Order
from noctule.policies.sorting import score_and_sort

TUNING_S = 1800.0


class _Balance(Struct):
    balance: float
    deep_queue_s: float
    guard_s: float
    in_use: float
    tuned_s: float = -math.inf

    # This round's scales.
    per_wait: float
    per_run: float
    longest_s: float


@inlined
def _waits_reach(state: State, enough_s: float) -> bool:
    total_s = 0.0
    for job in state.waiting.items[: state.waiting.count]:
        total_s += state.now_s - state.jobs.ready_s[job]
        while state.jobs.follower[job] and total_s < enough_s:
            job = state.jobs.follower[job]
            total_s += state.now_s - state.jobs.ready_s[job]
    return total_s >= enough_s


@inlined
def _set_score(state: State, rule: _Balance, job: int) -> None:
    wait_s = state.now_s - state.jobs.ready_s[job]
    saved_s = rule.longest_s - length_s(state, job, state.plan.order_on_estimates)
    state.jobs.score[job] = -rule.per_wait * wait_s - rule.per_run * saved_s


@Hook
def _order_by_balance(state: State, rule: _Balance, _: int) -> int:
    queue = state.waiting.items[: state.waiting.count]
    longest_wait_s, shortest_s, longest_s = 0.0, math.inf, 0.0
    for job in queue:
        run_s = length_s(state, job, state.plan.order_on_estimates)
        longest_wait_s = max(longest_wait_s, state.now_s - state.jobs.ready_s[job])
        shortest_s, longest_s = min(shortest_s, run_s), max(longest_s, run_s)
    if state.now_s >= rule.tuned_s + TUNING_S:
        is_deep = _waits_reach(state, rule.deep_queue_s)
        rule.tuned_s, rule.in_use = state.now_s, rule.balance if is_deep else 1.0
    rule.longest_s, rule.per_wait = longest_s, rule.in_use / longest_wait_s if longest_wait_s else 0.0
    rule.per_run = (1 - rule.in_use) / (longest_s - shortest_s) if longest_s > shortest_s else 0.0
    score_and_sort(state, _set_score, rule, rule.guard_s)
    return 0


@Hook
def _score_follower(state: State, rule: _Balance, job: int) -> int:
    _set_score(state, rule, job)
    return 0


class Balanced(Order):
    """Orders the queue by a blend of the longest wait and the shortest run time.

    A `balance` of 1 is first come, first served, and 0 is shortest first.
    If `adaptive`, it is 1 while the queue's summed wait, looked at every half hour, is under `deep_queue_s`.
    """

    folds = True
    tells_users_apart = False

    balance: float = Field(default=0.5, ge=0, le=1)
    adaptive: bool = True
    deep_queue_s: NonNegativeFloat = 60_000.0

    def attach(self, binding: Binding) -> None:
        deep_queue_s = self.deep_queue_s if self.adaptive else 0.0
        rule = binding.memory(_Balance, balance=self.balance, deep_queue_s=deep_queue_s, guard_s=self.guard_s)
        binding.on(Stage.ORDER, _order_by_balance, rule)
        binding.on(Stage.SCORE, _score_follower, rule)
