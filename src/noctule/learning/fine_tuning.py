"""Adapts a learned order to a site's own jobs, with neither torch nor Ray."""

from collections.abc import Sequence
from pathlib import Path

from noctule.errors import InputError
from noctule.learning.cases import Case, Cases, judge, learned_order, play_here, weightless
from noctule.learning.evolution import Evolution, Search, trainable
from noctule.learning.recipe import EvolutionSettings, Goal
from noctule.model.decision import Policy
from noctule.model.scenario import Scenario
from noctule.policies.graph.order import GraphOrder
from noctule.policies.graph.weights import weights_of, write_weights

_PAIRS = 8


def fine_tune(
    policy: Policy,
    scenarios: Sequence[Scenario],
    out_file: Path,
    budget: int = 800,
    seed: int = 0,
    goal: Goal | None = None,
) -> float:
    """Evolves the policy's present weights, but for the graph's, for `budget` runs with its own parts.

    Writes the better of the old weights and the new on these scenarios, and returns the fall in loss.
    """
    if not scenarios:
        raise InputError("fine-tuning needs at least one scenario")
    if not isinstance(learned_order(policy), GraphOrder):
        raise InputError("fine_tune takes a GraphOrder; tune a TaskGraph with `noctule train`")
    start = trainable(weights_of(learned_order(policy).weights), seed)
    windows = [Case(scenario, weightless(policy), goal or Goal()) for scenario in scenarios]
    cases = Cases(windows, windows)
    settings = EvolutionSettings(generations=budget // (2 * _PAIRS), pairs=_PAIRS, rate=0.01)
    evolution = Evolution(Search(start, settings, seed, frozen=("messages", "shared")), cases)
    for generation in range(settings.generations):
        evolution.step(generation, play_here(cases))
    gain = judge(cases, start)["loss"] - judge(cases, evolution.network)["loss"]
    write_weights(evolution.network if gain > 0 else start, out_file)
    return max(gain, 0.0)
