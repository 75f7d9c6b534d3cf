import itertools

import numpy as np
import pytest

from noctule.study.statistics import hypervolume, paired_interval, pareto_set, stratified_interval


def test_pairing_cancels_what_the_windows_share():
    baseline = np.array([1.0, 10, 100, 1000, 5, 50])
    assert paired_interval(0.8 * baseline, baseline) == pytest.approx((0.8, 0.8, 0.8))


def test_the_interval_covers_the_truth_about_as_often_as_it_says():
    random = np.random.default_rng(1)
    covered = 0
    for _ in range(200):
        load = random.lognormal(0, 0.5, 20)
        interval = paired_interval(*(share * load * random.uniform(0.5, 1.5, 20) for share in (0.7, 1)))
        covered += interval.low <= 0.7 <= interval.high
    assert 175 <= covered <= 198


def test_few_windows_give_a_ratio_and_no_interval():
    interval = paired_interval([1, 2], [2, 4])
    assert interval.ratio == 0.5
    assert np.isnan([interval.low, interval.high]).all()


def test_no_wait_on_either_side_is_a_draw():
    assert paired_interval(np.zeros(6), np.zeros(6)) == (1, 1, 1)


def test_workloads_count_alike_whatever_their_scale():
    small, large = np.ones(5), np.full(9, 1e6)
    assert stratified_interval([(small / 4, small), (large, large)]) == pytest.approx((0.5, 0.5, 0.5))


def test_a_workload_run_twice_is_no_more_evidence():
    pair = np.random.default_rng(0).uniform(1, 9, (2, 20))
    once, apart = paired_interval(*pair), stratified_interval([pair, pair])
    assert stratified_interval([pair, pair], workloads=["kth", "kth"]) == pytest.approx(once)
    assert once.low < apart.low < apart.high < once.high


def test_the_pareto_set_keeps_ties_and_drops_the_beaten():
    assert pareto_set([(1, 3), (2, 2), (2, 2), (2, 3), (3, 1)]).tolist() == [True, True, True, False, True]


@pytest.mark.parametrize("objectives", [1, 2, 3, 4])
def test_hypervolume_equals_a_count_of_cells(objectives):
    costs = np.random.default_rng(objectives).integers(0, 7, (8, objectives))
    cells = sum((costs <= cell).all(axis=1).any() for cell in itertools.product(range(5), repeat=objectives))
    assert hypervolume(costs, [5] * objectives) == cells > 0
    assert hypervolume([], [5] * objectives) == 0
