import numpy as np
import pandas as pd
import pytest

from noctule.loop import drift
from noctule.loop.judging import choose, contest
from noctule.loop.settings import GUARDS, LoopSettings

SETTINGS = LoopSettings(history="log.swf")
# Windows differ far more than policies do, so only a test that keeps the pairs sees anything.
WINDOWS = np.array([1.0, 40, 3, 200, 9, 70, 2, 25])


def costs(goal=1.0, **factors):
    factors = dict.fromkeys(GUARDS, 1.0) | {"mean_bounded_slowdown": goal} | factors
    return pd.DataFrame({name: WINDOWS * factor for name, factor in factors.items()})


@pytest.mark.parametrize(
    ("challenger", "better", "worse"),
    [
        pytest.param(costs(0.9), True, False, id="a steady gain"),
        pytest.param(costs(0.97), False, False, id="a gain within the margin"),
        pytest.param(costs(np.array([1, 1, 1, 0.01, 1, 1, 1, 1])), False, False, id="one lucky window"),
        pytest.param(costs(np.array([1, 1, 1, 9, 1, 1, 1, 1])), False, False, id="one unlucky window"),
        pytest.param(costs(0.5, max_wait_s=2), False, True, id="a gain by starving"),
        pytest.param(
            costs(0.5, max_wait_s=np.array([1, 3, 1, 1, 1, 1, 1, 1])), False, False, id="starving at times"
        ),
        pytest.param(costs(0.5, energy_j=1.1), False, True, id="a gain for energy"),
        pytest.param(costs(1.2), False, True, id="a steady loss"),
    ],
)
def test_contest(challenger, better, worse):
    verdict = contest(challenger, costs(), costs(), SETTINGS)
    assert (verdict["better"], verdict["worse"]) == (better, worse)


def test_losses_within_the_guards_do_not_add_up_over_promotions():
    verdict = contest(costs(0.5, max_wait_s=1.4**2), costs(0.8, max_wait_s=1.4), costs(), SETTINGS)
    assert verdict["broken_guards"] == ["max_wait_s"]


def test_the_challenger_is_the_best_of_the_pareto_set_within_the_guards():
    tables = {
        "incumbent": costs(),
        "starving": costs(0.1, worst_user_slowdown=0.1, max_wait_s=3),
        "dominated": costs(0.2, worst_user_slowdown=0.9),
        "fair": costs(0.6, worst_user_slowdown=0.5),
        "frugal": costs(0.8, energy_j=0.9),
    }
    choice = choose(tables, "incumbent", costs(), SETTINGS)
    assert choice["outside_guards"] == {"starving": ["max_wait_s"]}
    assert (choice["pareto_set"], choice["challenger"]) == (["fair", "frugal"], "fair")


def test_drift_is_a_shift_that_is_both_large_and_sure():
    steady = np.linspace(1, 1.05, 8)
    before = {"load": steady, "size": steady, "run_s": WINDOWS, "same": np.ones(8)}
    after = {"load": steady / 2, "size": steady * 1.1, "run_s": WINDOWS * 2, "same": np.ones(8)}
    assert drift.compare(before, after)["drifted"] == ["load"]
