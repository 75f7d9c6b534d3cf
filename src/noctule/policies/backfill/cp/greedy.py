"""Greedy plans, and the bounds that tell whether a search could improve on them."""

import numpy as np

from noctule.model.compiled import compiled, inlined
from noctule.model.state import POOLS
from noctule.model.struct import Floats, Ints
from noctule.policies.backfill.cp.problem import (
    NODE_POOLS,
    SLACK,
    Objective,
    Problem,
    Solution,
    plan_in_order,
)
from noctule.policies.sorting import sort_by

_RULES = 6


@compiled
def _keys(problem: Problem, planned_s: Floats, chosen: Ints) -> Floats:
    """A row for each rule: the queue's order, the last plan's, and a few that suit the objective."""
    keys, by_wait = np.zeros((_RULES, len(problem.weight))), problem.objective != Objective.MAKESPAN
    most = np.full(POOLS, SLACK)
    for step in range(len(problem.time_s)):
        for pool in range(POOLS):
            most[pool] = max(most[pool], problem.spare[step, pool])
    for job, weight in enumerate(problem.weight):
        share, length_s = 0.0, problem.length_s[job]
        for pool in range(POOLS):
            share = max(share, problem.demand[job, pool] / most[pool])
        keys[1, job] = planned_s[chosen[job]]
        keys[2, job] = length_s / weight if by_wait else -length_s
        keys[3, job] = share / weight if by_wait else -share
        keys[4, job] = share * length_s / weight if by_wait else -share * length_s
        keys[5, job] = problem.due_s[job] * by_wait
    return keys


@inlined
def _equals_row(table: Floats | Ints, row: int, other: int) -> bool:
    same = True
    for column in range(table.shape[1]):
        same &= table[row, column] == table[other, column]
    return same


@compiled
def best_greedy_plan(problem: Problem, planned_s: Floats, chosen: Ints) -> Solution:
    """`planned_s` goes by the scheduler's jobs, and `chosen` says which of them the problem's are."""
    keys, jobs = _keys(problem, planned_s, chosen), len(problem.weight)
    orders = np.empty((_RULES, jobs), np.int64)
    for rule in range(_RULES):
        for job in range(jobs):
            orders[rule, job] = job
        sort_by(orders[rule], jobs, keys[rule])
    best = plan_in_order(problem, orders[0], problem.allowed)
    for rule in range(1, _RULES):
        is_new = True
        for earlier in range(rule):
            is_new &= not _equals_row(orders, rule, earlier)
        if is_new:
            plan = plan_in_order(problem, orders[rule], problem.allowed)
            best = plan if plan.cost < best.cost else best
    return best


@compiled
def shapes_of(problem: Problem) -> Floats:
    """A row for each job, the same for jobs that can take each other's place in any plan."""
    first_node = 2 + POOLS + NODE_POOLS
    shapes = np.empty((len(problem.weight), first_node + problem.allowed.shape[1]))
    for job in range(len(shapes)):
        shapes[job, 0], shapes[job, 1] = problem.length_s[job], problem.release_s[job]
        for pool in range(POOLS):
            shapes[job, 2 + pool] = problem.demand[job, pool]
        for pool in range(NODE_POOLS):
            shapes[job, 2 + POOLS + pool] = problem.unit[job, pool]
        for node in range(problem.allowed.shape[1]):
            shapes[job, first_node + node] = problem.allowed[job, node]
    return shapes


@compiled
def are_all_alike(problem: Problem) -> bool:
    shapes, alike = shapes_of(problem), True
    for job in range(1, len(shapes)):
        alike &= _equals_row(shapes, job, 0)
    return alike


@compiled
def starts_alone_s(problem: Problem) -> Floats:
    """When each job would start if it were the only one. No plan starts it sooner."""
    alone_s, order = np.empty(len(problem.weight)), np.empty(1, np.int64)
    for job in range(len(alone_s)):
        order[0] = job
        alone_s[job] = plan_in_order(problem, order, problem.allowed).start_s[job]
    return alone_s
