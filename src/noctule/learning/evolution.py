"""Evolution strategies (Salimans et al., 2017) on a network's arrays, wherever the episodes are played."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from noctule.learning.cases import Case, Cases, Player
from noctule.learning.recipe import EvolutionSettings
from noctule.model.struct import Flags, Floats
from noctule.policies.graph.layout import Feature
from noctule.policies.graph.network import GRAPH_ARRAYS, SHARED_ARRAYS, Network
from noctule.policies.graph.wiring import Wiring

# How far each array is explored. One with few inputs may move further, and one far from the choices less.
SCALES = {"hidden": 1.0, "choices": 0.7, "gate": 1.5, "dials": 1.5} | dict.fromkeys(GRAPH_ARRAYS, 0.25)
SCALES |= {shared: SCALES[array] for shared, array in SHARED_ARRAYS.items()}
_MOMENTUM, _SECOND_MOMENTUM = 0.8, 0.99
_DECAY = 0.004
_SELDOM_SEEN = (
    *(Feature(feature) for feature in range(Feature.NEEDS_BOOT, Feature.EPISTEMIC + 1)),
    *(Feature(feature) for feature in range(Feature.UNEQUAL, Feature.LENIENCY + 1)),
)


def trainable(network: Network, seed: int) -> Network:
    return network.drawn(seed, silent=_SELDOM_SEEN)


def unflattened(point: Floats, like: Mapping[str, NDArray[Any]]) -> dict[str, Floats]:
    """Views of a point of the search, as far as it reaches, in the shapes of these arrays."""
    arrays, first = {}, 0
    for name in SCALES:
        if name in like and first < len(point):
            arrays[name] = point[first : first + like[name].size].reshape(like[name].shape)
            first += like[name].size
    return arrays


@lru_cache(maxsize=256)
def in_play(wiring: Wiring, left_out: frozenset[str]) -> dict[str, Flags]:
    """Which weights may move, if these features, choices or whole lists of them are left out."""
    network = Network.empty(wiring)
    if "gate" in left_out:
        left_out |= {"clash"}
    if not wiring.leaders:
        left_out |= {"lead"}
    if not wiring.every_round and not wiring.tasks:
        left_out |= {"messages"}
    masks = {name: network.mask(name, lambda label: not left_out.isdisjoint(label)) for name in SCALES}
    masks["gate"] &= "gate" not in left_out
    for name in GRAPH_ARRAYS:
        masks[name] &= "messages" not in left_out
    for name in masks.keys() - SHARED_ARRAYS.keys():
        masks[name] &= "common" not in left_out
    return masks


class Pair(NamedTuple):
    """What a worker sends back of a mirrored pair of runs. Its number is enough to draw its noise again."""

    number: int
    losses: list[float]
    decisions: int


@dataclass(frozen=True)
class Search:
    start: Network
    settings: EvolutionSettings
    seed: int
    frozen: Collection[str] = ()

    def origin(self) -> Floats:
        return np.concatenate(
            [self.start.arrays[name].ravel().astype(float) / SCALES[name] for name in SCALES]
        )

    def first_state(self) -> Floats:
        point = self.origin()
        return np.stack((point, 0 * point, 0 * point, point))

    def mask(self, case: Case) -> Flags:
        masks = in_play(self.start.wiring, case.idle | frozenset(self.frozen))
        return np.concatenate([each.ravel() for each in masks.values()])

    def network(self, point: Floats) -> Network:
        arrays = unflattened(point, self.start.arrays)
        return self.start.with_arrays(
            {name: (SCALES[name] * arrays[name]).astype(np.float32) for name in arrays}
        )

    def draw(self, cases: Cases, generation: int, pair: int) -> tuple[Case, Floats]:
        """A pair's window, and its noise on the weights that have an effect there."""
        random = np.random.default_rng([self.seed, 4, generation, pair])
        case = cases.training[int(random.integers(len(cases.training)))]
        mask = self.mask(case)
        return case, random.standard_normal(len(mask)) * mask

    def play(self, mean: Floats, generation: int, cases: Cases, pair: int) -> Pair:
        (case, noise), losses, decisions = self.draw(cases, generation, pair), [], 0
        for sign in (1, -1):
            simulation = case.start(self.network(mean + sign * self.settings.noise * noise))
            losses.append(case.loss(case.finish(simulation)))
            decisions += case.decisions(simulation)
        return Pair(pair, losses, decisions)


class Evolution:
    """`state` is all that it takes to go on: the mean, Adam's two moments, and a running average."""

    def __init__(self, search: Search, cases: Cases) -> None:
        self.search, self.cases = search, cases
        self.state = search.first_state()
        self._origin = self.state[0].copy()

    @property
    def network(self) -> Network:
        """The running average, which is steadier than the mean of the moment."""
        return self.search.network(self.state[3])

    def step(self, generation: int, player: Player) -> dict[str, float]:
        """Plays mirrored pairs, each on a window of its own, and goes by those that come back."""
        search, settings = self.search, self.search.settings
        mean, first_moment, second_moment, average = self.state
        results = player(partial(search.play, mean, generation), range(settings.pairs))
        pairs = [pair for pair in results if pair]
        figures = {"episodes": 2.0 * len(pairs), "decisions": float(sum(pair.decisions for pair in pairs))}
        if not pairs:
            return figures
        losses = np.array([pair.losses for pair in pairs])
        differences = losses[:, 0] - losses[:, 1]
        differences /= math.sqrt(np.mean(differences**2)) + 1e-12
        noises = np.array([search.draw(self.cases, generation, pair.number)[1] for pair in pairs])
        gradient = (differences.clip(-settings.clip, settings.clip)[:, None] * noises).sum(axis=0)

        first_moment += (1 - _MOMENTUM) * (gradient - first_moment)
        second_moment += (1 - _SECOND_MOMENTUM) * (gradient**2 - second_moment)
        spread = np.sqrt(second_moment / (1 - _SECOND_MOMENTUM ** (generation + 1))) + 1e-9
        rate = settings.rate * (0.15 + 0.85 * math.cos(math.pi / 2 * generation / settings.generations))
        mean -= rate * (first_moment / spread + _DECAY * (mean - self._origin))
        average += min(settings.forgetting / settings.generations, 1.0) * (mean - average)
        return figures | {"training_loss": float(losses.mean())}
