import json
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from support.learning import random_network
from support.paper import case, machine, play, starts

from noctule.errors import InputError, PolicyError
from noctule.model.platform import Platform
from noctule.policies.graph.layout import Feature
from noctule.policies.graph.network import SHARED_ARRAYS
from noctule.policies.graph.weights import Description, read_weights, write_weights
from noctule.policies.graph.wiring import STEERED, Wiring
from noctule.policies.loading import load_scheduler
from noctule.study.checking import site_case

RELEASED = Path(__file__).parent / "format_1/harmonic.safetensors"


def busy_case():
    """Long waits, users, dependencies, two kinds of node and jobs that may be slowed."""
    number = np.arange(600)
    limit_s = 600 * (1 + number * 7 % 5) ** 3
    jobs = np.stack(
        (900 * number, 1 + number * 11 % 13, 5 + limit_s * (number * 37 % 101) // 102, limit_s), 1
    )
    kinds = machine(1).groups + machine(1, name="old", speed=0.7).groups
    columns = {"user": (number * 3 % 7).astype(str), "unscaled_share": number % 3 * 0.3}
    dependencies = [(job - 5, job) for job in range(10, 600, 20)]
    return case(Platform("two", kinds, np.arange(64, dtype=np.int32) % 2), jobs, (), dependencies, columns)


def test_the_weights_for_shared_nodes_count_there_and_nowhere_else(tmp_path):
    whole = random_network(1, 0.15)
    common = whole.with_arrays({name: 0 * whole.arrays[name] for name in SHARED_ARRAYS})
    added = common.with_arrays(
        {array: whole.arrays[array] + whole.arrays[shared][0] for shared, array in SHARED_ARRAYS.items()}
    )

    def began(scenario, network):
        write_weights(network, tmp_path / "weights.safetensors")
        return starts(
            play(scenario, load_scheduler("harmonic", {"order.weights": tmp_path / "weights.safetensors"}))
        )

    flat, site = busy_case(), site_case(5, 80)
    assert began(flat, whole) == began(flat, common) != began(flat, added)
    assert began(site, whole) == began(site, added) != began(site, common)


def test_weights_of_format_1_give_the_schedule_that_their_release_gave(tmp_path):
    write_weights(read_weights(RELEASED), tmp_path / "rewritten.safetensors")
    for weights in (RELEASED, tmp_path / "rewritten.safetensors"):
        began = starts(play(busy_case(), load_scheduler("harmonic", {"order.weights": weights})))
        assert sha256(np.array(began).tobytes()).hexdigest()[:16] == "42918260d483836f"
        assert read_weights(weights).wiring == STEERED


def test_weights_that_know_no_deadline_refuse_a_leniency():
    with pytest.raises(PolicyError, match="guard_s instead"):
        play(
            case(1, [(0, 1, 1, 1)]),
            load_scheduler("harmonic", {"order.weights": RELEASED, "order.leniency": 0.7}),
        )


def stored(folder, change):
    """A file of format 2, after `change(arrays, description)`."""
    network = random_network(0, wiring=Wiring(most_running=3))
    arrays, description = dict(network.arrays), Description.of(network).model_dump()
    change(arrays, description)
    save_file(arrays, folder / "file", {"noctule": json.dumps(description)})
    return network, folder / "file"


def test_a_file_from_before_a_feature_gives_that_feature_no_weight(tmp_path):
    def forget(arrays, description):
        description["names"]["scored"].remove("due")
        arrays |= {name: np.delete(arrays[name], Feature.DUE, axis=0) for name in ("hidden", "choices")}
        del description["names"]["shared"]
        for name in SHARED_ARRAYS:
            del arrays[name]

    network, file = stored(tmp_path, forget)
    network.arrays["hidden"][Feature.DUE] = network.arrays["choices"][Feature.DUE] = 0
    for name in SHARED_ARRAYS:
        network.arrays[name][:] = 0
    read = read_weights(file)
    assert read.wiring == network.wiring
    assert all(np.array_equal(read.arrays[name], array) for name, array in network.arrays.items())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda _, said: said.update(format=3), "format 1 or 2"),
        (lambda arrays, _: arrays.pop("gate"), "format 1 or 2"),
        (lambda arrays, _: arrays.update(hidden=np.zeros((3, 3), "f4")), "array hidden"),
        (lambda arrays, _: arrays.update(dials=arrays["dials"] * np.nan), "not numbers"),
        (lambda _, said: said["names"]["scored"].__setitem__(0, "mood"), "`mood`"),
        (lambda _, said: said["wiring"].update(most_waiting=10**6), "most_waiting"),
        (lambda _, said: said["wiring"].update(layers=[["gossip"]]), "layers"),
    ],
)
def test_a_wrong_file_is_refused(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        read_weights(stored(tmp_path, change)[1])


def test_a_damaged_file_is_refused(tmp_path):
    (tmp_path / "short").write_bytes(RELEASED.read_bytes()[:-9])
    with pytest.raises(InputError, match="not a safetensors file"):
        read_weights(tmp_path / "short")
    save_file(load_file(RELEASED) | {"choices": np.zeros(3, "f4")}, tmp_path / "misshapen")
    with pytest.raises(InputError, match="array choices"):
        read_weights(tmp_path / "misshapen")
