"""Decides from simulated costs. Each table has a row per window and a column per cost."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from noctule.loop.settings import LoopSettings
from noctule.study.statistics import Interval, paired_interval, pareto_set, ratio

# Starving large jobs is the cheap way to a good mean, so these guards must hold over their whole interval.
STARVATION_COSTS = ("max_wait_s", "area_weighted_wait_s")


def guard_ratios(
    costs: pd.DataFrame, incumbent: pd.DataFrame, arrival: pd.DataFrame, settings: LoopSettings
) -> dict[str, Interval]:
    """Against the better of the incumbent and arrival order, so that promotions' losses cannot add up."""
    intervals = {}
    for cost in settings.guards:
        baseline = min(incumbent[cost], arrival[cost], key=pd.Series.mean)
        intervals[str(cost)] = paired_interval(costs[cost], baseline, settings.confidence, settings.seed)
    return intervals


def choose(
    costs: Mapping[str, pd.DataFrame], incumbent: str, arrival: pd.DataFrame, settings: LoopSettings
) -> dict[str, Any]:
    """Among those within the guards, the Pareto set, and its best member by the goal as the challenger."""
    means = pd.DataFrame({name: table.mean() for name, table in costs.items()}).T
    outside = {}
    for name in costs.keys() - {incumbent}:
        guards = guard_ratios(costs[name], costs[incumbent], arrival, settings)
        if broken := [cost for cost, limit in settings.guards.items() if guards[cost].ratio > limit]:
            outside[name] = broken
    within = means.drop(index=list(outside))
    front = within[pareto_set(within[list(settings.objectives)])]
    best = str(front[settings.goal].idxmin())
    gain = float(ratio(means[settings.goal][best], means[settings.goal][incumbent]))
    return {
        "means": means.to_dict("index"),
        "outside_guards": dict(sorted(outside.items())),
        "pareto_set": list(front.index),
        "challenger": best if gain < 1 - settings.margin else None,
    }


def contest(
    costs: pd.DataFrame, baseline: pd.DataFrame, arrival: pd.DataFrame, settings: LoopSettings
) -> dict[str, Any]:
    """A paired test. `better` is what a promotion takes, and `worse` what a rollback takes.

    A promotion needs a sure gain, and a rollback a sure loss. Between the two, things stay as they are.
    """
    goal = paired_interval(costs[settings.goal], baseline[settings.goal], settings.confidence, settings.seed)
    guards = guard_ratios(costs, baseline, arrival, settings)
    broken = [
        cost
        for cost, limit in settings.guards.items()
        if (guards[cost].high if cost in STARVATION_COSTS else guards[cost].ratio) > limit
    ]
    surely_broken = [cost for cost, limit in settings.guards.items() if guards[cost].low > limit]
    return {
        "goal": goal._asdict(),
        "guards": {cost: interval._asdict() for cost, interval in guards.items()},
        "broken_guards": broken,
        "better": goal.high < 1 - settings.margin and not broken,
        "worse": goal.low > 1 + settings.margin or bool(surely_broken),
    }
