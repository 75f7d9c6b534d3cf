"""A changed feature or formula must not cost the shipped weights their quality unnoticed."""

import pytest

import noctule

# Ratios to EASY on the synthetic workload. Weights that are trained again bring their own.
METRICS = ["mean_bounded_slowdown", "mean_wait_s", "max_wait_s", "area_weighted_wait_s", "energy_j"]
RATIOS = {
    "gnn-rl": [0.279, 0.589, 1.001, 0.983, 1.000],
    "ea-gatsched": [0.240, 0.594, 1.003, 0.985, 0.864],
    "harmonic": [0.266, 0.587, 1.002, 0.995, 0.866],
    "kjs": [0.210, 0.430, 1.245, 1.049, 1.000],
}
# One job that starts elsewhere moves the waits by a few per cent, and energy hardly at all.
ROOM = [1.1, 1.1, 1.15, 1.1, 1.01]


@pytest.mark.parametrize("name", RATIOS)
def test_shipped_weights_keep_their_quality(name):
    easy, learned = noctule.compare("synthetic", [name])[METRICS].to_numpy()
    assert (learned / easy / RATIOS[name] <= ROOM).all(), (learned / easy).round(3)
