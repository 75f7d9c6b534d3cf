"""Reads and writes a network: one safetensors file that names every row and column of its arrays."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from noctule.errors import InputError, printable
from noctule.policies.graph.layout import WIDTH, Choice, Clash, Dial, Feature
from noctule.policies.graph.network import AXES, SHARED_ARRAYS, Arrays, Names, Network, labels, numbered
from noctule.policies.graph.task_layout import TaskFeature
from noctule.policies.graph.wiring import STEERED, Wiring
from noctule.settings import Strict, validated
from noctule.storage import atomically

FORMAT = 2
_KEY = "noctule"  # One key, since safetensors writes several in no fixed order.

_JOB_1 = """limit size share kin_known kin_run kin_short_run kin_elapsed kin_waiting user_run think_time wait
    age fits fits_in reserved outlasts quick needs_boot unscaled forecast aleatoric epistemic"""
_MACHINE_1 = "free queue backlog reserved_age unequal energy resilience"
_MEANS_1 = "spare idling arrival_gap short_jobs usual_size"
_VERTEX_1 = """rank time_left group_speed group_cost group_free group_asleep
    is_machine is_group is_waiting is_running is_blocked"""
_NAMES_1 = {
    name: members.split()
    for name, members in {
        "scored": f"{_JOB_1} {_MACHINE_1}",
        "machine": f"{_MACHINE_1} {_MEANS_1}",
        "vertex": f"{_JOB_1} {_MACHINE_1} {_MEANS_1} {_VERTEX_1}",
        "gains": "limit size kin_short_run age",
        "choices": "order backfill headroom price boot patience stretch checkpoint safety shielding",
        "dials": "timeout reserve linger",
        "edges": "self machine group ahead room user dependency",
        "layers": "0 1",
        "bias": "bias",
        "shift": "order",
    }.items()
} | dict.fromkeys(("units", "states"), numbered(WIDTH))


class Description(Strict):
    """What it takes to read a file's arrays."""

    format: int = FORMAT
    wiring: Wiring
    names: dict[str, list[str]]

    @classmethod
    def of(cls, network: Network) -> "Description":
        return cls(wiring=network.wiring, names={name: list(each) for name, each in network.names.items()})

    def network(self, arrays: Arrays, source: object) -> Network:
        if not all((np.abs(array) < 1e4).all() for array in arrays.values()):
            raise InputError(f"{source} holds weights that are huge or not numbers")
        return Network(self.placed(arrays, source, np.float32), self.wiring)

    def placed(
        self, arrays: Mapping[str, NDArray[Any]], source: object, kind: type
    ) -> dict[str, NDArray[Any]]:
        """In today's layout. What the arrays lack, such as the rows of a later feature, is 0."""
        if self.format == 1 and np.ndim(arrays.get("choices", 0)) == 2:  # It was padded to a register.
            arrays = {**arrays, "choices": arrays["choices"][:, : len(self.names["choices"])]}
        ours = Network.empty(self.wiring)
        placed: dict[str, NDArray[Any]] = {name: array.astype(kind) for name, array in ours.arrays.items()}
        for name, array in arrays.items():
            if name not in AXES or array.shape != tuple(map(len, labels(name, self.names))):
                raise InputError(printable(f"{source}: the array {name} is not one of format {self.format}"))
            placed[name][np.ix_(*_places(name, self.names, ours.names, source))] = array
        return placed


FORMAT_1 = Description(format=1, wiring=STEERED, names=_NAMES_1)


def _places(array: str, theirs: Names, ours: Names, source: object) -> list[list[int]]:
    places = []
    for their_axis, our_axis in zip(labels(array, theirs), labels(array, ours), strict=True):
        index = {label: place for place, label in enumerate(our_axis)}
        for kind, name in their_axis:
            if (kind, name) not in index:
                raise InputError(
                    printable(f"{source} has `{name}` among its {kind}, which this version of Noctule lacks")
                )
        places.append([index[label] for label in their_axis])
    return places


def untrained(wiring: Wiring | None = None) -> Network:
    """Small and short jobs go first, waiting counts for more as the deadline nears, and no message counts."""
    network = Network.empty(wiring or Wiring())
    if network.wiring.tasks:  # The least work left goes first, where it ends soonest.
        order, start = network.arrays["choices"].T
        order[[TaskFeature.WORK_LEFT, TaskFeature.CRITICAL]] = 2.0, -0.5
        start[[TaskFeature.LOST, TaskFeature.WASTED, TaskFeature.AFFINITY, -1]] = -1.0, -0.5, 0.3, 1.0
        return network
    order, gate = network.arrays["choices"][:, Choice.ORDER], network.arrays["gate"]
    order[[Feature.LIMIT, Feature.KIN_SHORT_RUN, Feature.SIZE]] = 0.6, 0.5, 0.7
    order[[Feature.FITS, Feature.QUICK, Feature.DUE, Feature.NEARLY_DUE]] = -0.4, -0.4, -0.7, -1.0
    gate[[Clash.RUN_OVER, Clash.RESERVED_DUE, -1]] = -0.7, -0.5, -0.5
    network.arrays["dials"][-1, Dial.RESERVE] = -1.0
    return network


def write_weights(network: Network, path: Path) -> None:
    stored = {name: np.ascontiguousarray(array, np.float32) for name, array in network.arrays.items()}
    with atomically(path) as draft:
        draft.write_bytes(save(stored, {_KEY: Description.of(network).model_dump_json(exclude_none=True)}))


def read_weights(path: Path) -> Network:
    try:
        path.open("rb").close()  # For the system's own words on a file that cannot be read.
        with safe_open(path, "numpy") as stored:
            names, text = stored.keys(), (stored.metadata() or {}).get(_KEY, "{}")
            arrays = {name: stored.get_tensor(name) for name in names}
        described = dict(json.loads(text))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    except (SafetensorError, KeyError, TypeError, ValueError):
        raise InputError(f"{path} is not a safetensors file of weights") from None
    needed = AXES.keys() - SHARED_ARRAYS.keys()
    if arrays.pop("format", np.zeros(0)).tolist() == [1] and arrays.keys() == needed - {"gate"}:
        return FORMAT_1.network(arrays, path)
    if described.get("format") != FORMAT or not needed <= arrays.keys() <= AXES.keys():
        raise InputError(f"{path} holds no weights of format 1 or {FORMAT}, as `noctule train` writes them")
    return validated(Description, described, path).network(arrays, path)


def weights_of(path: Path | None) -> Network:
    return read_weights(path) if path else untrained()
