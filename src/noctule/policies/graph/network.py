"""A network as plain data: its wiring, and arrays whose rows and columns all have names."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cache
from typing import Self

import numpy as np

from noctule.model.struct import Flags, Singles
from noctule.policies.graph.layout import (
    GAINS,
    JOB_FEATURES,
    SCORER_FEATURES,
    WIDTH,
    Choice,
    Clash,
    Dial,
    Edge,
    Feature,
)
from noctule.policies.graph.task_layout import OWN_FEATURES, TaskChoice, TaskFeature
from noctule.policies.graph.wiring import Wiring

Arrays = Mapping[str, Singles]
Names = Mapping[str, Sequence[str]]  # The members of each list that `AXES` names.
Label = tuple[str, str]  # A list, and one of its members.

# Each axis of an array runs through these lists in turn.
AXES: dict[str, tuple[tuple[str, ...], ...]] = {
    "hidden": (("scored", "messages", "bias"), ("units",)),
    "choices": (("scored", "messages", "units", "bias"), ("choices",)),
    "gate": (("clash", "bias"),),
    "dials": (("machine", "bias"), ("dials",)),
    "embedding": (("vertex", "bias"), ("states",)),
    "sender": (("layers",), ("states", "bias"), ("states",)),
    "receiver": (("layers",), ("states", "bias"), ("states",)),
    "edge": (("layers",), ("edges",), ("states",)),
    "attention": (("layers",), ("states",)),
    "readout": (("states", "bias"), ("choices", "dials", "gains", "shift")),
}
GRAPH_ARRAYS = ("embedding", "sender", "receiver", "edge", "attention", "readout")
# Where jobs share nodes, each of these is added to the array that it stands for.
SHARED_ARRAYS = {f"shared_{array}": array for array in ("hidden", "choices", "dials")}
AXES |= {shared: (("shared",), *AXES[array]) for shared, array in SHARED_ARRAYS.items()}


def _lowered(members: Iterable[IntEnum]) -> list[str]:
    return [member.name.lower() for member in members]


def numbered(count: int) -> list[str]:
    return [str(number) for number in range(count)]


@cache
def own_names(layers: int) -> Names:
    """Those of the compiled network."""
    features = _lowered(Feature)
    return {
        "scored": features[:SCORER_FEATURES],
        "machine": features[JOB_FEATURES : Feature.RANK],
        "vertex": features,
        "gains": [features[gain] for gain in GAINS],
        "choices": _lowered(Choice),
        "clash": _lowered(Clash),
        "dials": _lowered(Dial),
        "edges": _lowered(Edge),
        "layers": numbered(layers),
        **dict.fromkeys(("messages", "units", "states"), numbered(WIDTH)),
        "bias": ["bias"],
        "shift": ["order"],
        "shared": [features[Feature.SHARES_NODES]],
    }


TASK_NAMES: Names = {
    "scored": _lowered(TaskFeature),
    "vertex": _lowered(TaskFeature)[:OWN_FEATURES],
    "choices": _lowered(TaskChoice),
    "edges": ["dependency"],
    "layers": numbered(2),
    **dict.fromkeys(("messages", "units", "states"), numbered(WIDTH)),
    "bias": ["bias"],
}


def names_for(wiring: Wiring) -> Names:
    return TASK_NAMES if wiring.tasks else own_names(len(wiring.layers))


def labels(array: str, names: Names) -> list[list[Label]]:
    return [[(each, name) for each in lists for name in names.get(each, ())] for lists in AXES[array]]


@dataclass(frozen=True)
class Network:
    arrays: Arrays
    wiring: Wiring

    @classmethod
    def empty(cls, wiring: Wiring) -> Self:
        """It leaves the queue in order of submission."""
        names = names_for(wiring)
        shapes = {array: [len(axis) for axis in labels(array, names)] for array in AXES}
        return cls({array: np.zeros(shape, np.float32) for array, shape in shapes.items()}, wiring)

    @property
    def names(self) -> Names:
        return names_for(self.wiring)

    @property
    def hears_messages(self) -> bool:
        """Whether the graph has any effect."""
        rows = slice(first := len(self.names["scored"]), first + WIDTH)
        readers = (self.arrays[name] for name in ("hidden", "choices", "shared_hidden", "shared_choices"))
        return bool(any(array[..., rows, :].any() for array in readers) or self.arrays["readout"].any())

    def with_arrays(self, arrays: Arrays) -> Self:
        return replace(self, arrays={**self.arrays, **arrays})

    def mask(self, array: str, left_out: Callable[[Label], bool]) -> Flags:
        """The entries of which neither the row nor the column is left out."""
        kept = np.ones((), bool)
        for axis in labels(array, self.names):
            kept = np.logical_and.outer(kept, [not left_out(label) for label in axis])
        return kept

    def drawn(self, seed: int, silent: Collection[Feature]) -> Self:
        """With its empty layers drawn, since they have no gradient. No choice changes until they are read.

        Features that are `silent` in most runs start without weight, so that they do no harm untrained.
        """
        random, quiet = np.random.default_rng([seed, 3]), set(_lowered(silent))
        spreads = {"hidden": 0.22, "embedding": 0.2, "sender": 0.2, "receiver": 0.2, "edge": 0.3}
        arrays = {}
        for array, spread in (spreads | {"attention": 0.3}).items():
            heard = self.mask(array, lambda label: label[0] == "messages" or label[1] in quiet)
            values = heard * random.normal(0, spread, heard.shape)
            if not self.arrays["embedding" if array in GRAPH_ARRAYS else array].any():
                arrays[array] = values.astype(np.float32)
        return self.with_arrays(arrays)
