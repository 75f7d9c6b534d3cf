from dataclasses import replace

import numpy as np
import pytest
from support.paper import case, hosts, machine, play, spans, starts
from typer.testing import CliRunner

from noctule.cli import app
from noctule.model.scenario import Steps
from noctule.policies import (
    Balanced,
    Conservative,
    Easy,
    NoBackfill,
    PairSiblings,
    Partitions,
    PeakKnapsack,
    PowerOffPeak,
    PowerOracle,
    Scheduler,
    Shortest,
    SimulatedAlarms,
    Window,
    WithinBandwidth,
)
from noctule.policies.admit.tariff_peaks import peak_changes_s
from noctule.study.checking import check_scheduler, plain_case
from noctule.study.fair_starts import fair_starts

HOUR_S, DAY_S = 3600.0, 86_400.0


def exact(*jobs):
    """Rows of (submit, size, run), with limits that are exact."""
    return [(*job, job[-1]) for job in jobs]


def first_hosts(schedule):
    return [min(each) for each in hosts(schedule)]


@pytest.mark.parametrize(("balance", "like"), [(1, ()), (0, Shortest())])
def test_the_ends_of_the_balance_are_arrival_order_and_shortest_first(balance, like):
    scenario = plain_case(0)
    assert starts(play(scenario, order=Balanced(balance=balance, adaptive=False))) == starts(
        play(scenario, order=like)
    )


@pytest.mark.parametrize(("deep_queue_s", "expected"), [(5000, [0, 4100, 4000]), (9000, [0, 4000, 4500])])
def test_the_balance_shifts_only_when_the_queue_is_deep(deep_queue_s, expected):
    # At 4,000 s the two have waited 7,000 s together.
    scenario = case(1, exact((0, 1, 4000), (100, 1, 500), (900, 1, 100)))
    assert starts(play(scenario, order=Balanced(deep_queue_s=deep_queue_s))) == expected


def test_a_window_takes_the_permutation_that_ends_first():
    scenario = case(2, exact((0, 1, 100), (0, 1, 100), (0, 1, 200)))
    assert starts(play(scenario)) == [0, 0, 100]
    assert starts(play(scenario, order=Window(window=2, adaptive=False))) == [0, 0, 100]
    assert starts(play(scenario, order=Window(window=3, adaptive=False))) == [0, 100, 0]


def test_a_window_loses_nothing_by_leaving_like_jobs_in_their_order():
    random, window = np.random.default_rng(0), Window(window=5, adaptive=False)
    jobs = exact(
        *zip(range(0, 600, 5), random.integers(1, 4, 120), random.choice([10, 40], 120), strict=True)
    )
    told_apart = case(5, jobs, columns={"queue": list(map(str, range(120)))})
    assert starts(play(case(5, jobs), order=window)) == starts(play(told_apart, order=window))


@pytest.mark.parametrize(("busy_from_h", "last_start_s"), [(0, 0), (20, 100)])
def test_an_adaptive_window_rests_while_utilisation_rises(busy_from_h, last_start_s):
    burst = [(DAY_S, 1, run_s) for run_s in (100, 100, 200)]
    scenario = case(2, exact((0, 1, 1), (busy_from_h * HOUR_S, 2, 3 * HOUR_S), *burst))
    assert starts(play(scenario, order=Window()))[-1] == DAY_S + last_start_s


def test_unfair_jobs_are_those_that_later_arrivals_put_off():
    scenario = case(1, exact((0, 1, 100), (1, 1, 50), (2, 1, 10)))
    assert not fair_starts(scenario, "easy")["unfair"].any()
    table = fair_starts(scenario, "sjf")
    assert table["unfair"].tolist() == [False, True, False]
    assert table["fair_start_s"].tolist() == [0, 100, 100]


@pytest.mark.parametrize(("guard_s", "unfair"), [("inf", 1), ("5", 0)])
def test_the_command_counts_unfair_jobs(tmp_path, guard_s, unfair):
    log = tmp_path / "log.csv"
    log.write_text("job_id,submit_s,size,run_s,limit_s\na,0,1,100,100\nb,1,1,50,50\nc,2,1,10,10\n")
    arguments = ["unfair", str(log), "--scheduler", "sjf", "--set", f"order.guard_s={guard_s}"]
    assert f"Unfair jobs: {unfair} of 3" in CliRunner().invoke(app, arguments).output


def test_a_job_blocks_the_whole_of_its_partition():
    scenario = case(4, exact((0, 3, 100), (0, 1, 10)))
    assert starts(play(scenario, place=Partitions())) == [0, 100]


def test_free_hosts_in_two_halves_make_no_partition():
    scenario = case(4, exact((0, 1, 100), (0, 1, 10), (0, 1, 10), (0, 1, 50), (20, 2, 10)))
    assert starts(play(scenario, place=Partitions(walltime_aware=False)))[-1] == 50


def test_a_machine_that_is_no_power_of_two_has_two_trees_and_a_whole():
    schedule = play(case(6, exact((0, 2, 10), (0, 4, 10), (0, 5, 10), (0, 1, 10))), place=Partitions())
    assert starts(schedule) == [0, 0, 10, 20]
    assert first_hosts(schedule)[:3] == [4, 0, 0]


@pytest.mark.parametrize(("aware", "host"), [(False, 1), (True, 3)])
def test_walltime_aware_allocation_picks_the_sibling_that_ends_alike(aware, host):
    scenario = case(4, exact((0, 1, 100), (0, 1, 5), (0, 1, 900), (10, 1, 800)))
    assert first_hosts(play(scenario, place=Partitions(walltime_aware=aware))) == [0, 1, 2, host]


def test_the_aggressive_scheme_pairs_the_closest_shorter_job():
    scenario = case(4, exact((0, 1, 100), (0, 1, 500), (0, 1, 20), (0, 1, 90)))
    schedule = play(scenario, backfill=(PairSiblings(), Easy()), place=Partitions())
    assert first_hosts(schedule) == [0, 2, 3, 1]


def test_backfilling_keeps_off_the_unused_end_of_a_reserved_partition():
    scenario = case(4, exact((0, 2, 100), (1, 3, 10), (2, 1, 500), (3, 1, 50)))
    assert starts(play(scenario, place=Partitions())) == [0, 100, 110, 3]


def test_a_partition_under_alarm_is_taken_last():
    scenario = case(4, exact((0, 2, 100)), [(1, 50, 60)])
    alarms = SimulatedAlarms(sensitivity=1, specificity=1)
    assert first_hosts(play(scenario, predict=alarms, place=Partitions())) == [2]


@pytest.mark.parametrize("backfill", [Easy(), Conservative(), (PairSiblings(), Easy())])
@pytest.mark.parametrize("seed", range(3))
def test_partitions_are_aligned_and_never_overlap(backfill, seed):
    schedule = play(plain_case(seed), backfill=backfill, place=Partitions())
    free_at_s = np.zeros(16)
    for (start_s, end_s), own in sorted(zip(spans(schedule), map(list, hosts(schedule)), strict=True)):
        width = 1 << (len(own) - 1).bit_length()
        assert own[0] % width == 0
        assert own[-1] == own[0] + len(own) - 1
        assert free_at_s[own[0] : own[0] + width].max() <= start_s
        free_at_s[own[0] : own[0] + width] = end_s


def test_admission_keeps_io_within_the_bandwidth():
    platform = replace(machine(4), io_bandwidth=10)
    scenario = case(platform, exact(*[(0, 1, 100)] * 3), columns={"io_demand": [10, 10, 0]})
    assert spans(play(scenario)) == [(0, 200), (0, 200), (0, 100)]
    assert spans(play(scenario, admit=WithinBandwidth())) == [(0, 100), (100, 200), (0, 100)]


_CHANGES_S = np.add.outer(DAY_S * np.arange(5), [0, 9 * HOUR_S]).ravel()
TWO_RATE = Steps(_CHANGES_S, np.tile([0.1, 0.3], 5))
PEAK_S = DAY_S + 9 * HOUR_S


def test_peaks_are_the_steps_above_the_coming_days_mean():
    site = case(1, exact((0, 1, 1)), price_per_kwh=TWO_RATE, carbon_g_per_kwh=Steps.constant(50)).site
    assert peak_changes_s(site, "price").tolist() == _CHANGES_S[1:-1].tolist()
    assert len(peak_changes_s(site, "carbon")) == 0


def peak_case(*watts, sizes, tariff="price_per_kwh"):
    """The mean draw of jobs until the second peak is 1,000 W."""
    jobs = exact((0, 5, PEAK_S), *((PEAK_S, size, DAY_S) for size in sizes))
    return case(10, jobs, columns={"power_w": [1000, *watts]}, **{tariff: TWO_RATE})


@pytest.mark.parametrize(("signal", "tariff"), [("price", "price_per_kwh"), ("carbon", "carbon_g_per_kwh")])
def test_the_knapsack_starts_the_most_hosts_that_the_budget_allows(signal, tariff):
    scenario = peak_case(600, 300, 450, sizes=(3, 2, 3), tariff=tariff)
    schedule = play(scenario, predict=PowerOracle(), admit=PeakKnapsack(signal=signal, budget=0.8))
    assert starts(schedule)[1:] == [2 * DAY_S, PEAK_S, PEAK_S]


def test_the_guard_ends_a_wait_for_cheap_hours():
    schedule = play(peak_case(1000, sizes=(5,)), admit=PeakKnapsack(budget=0.5, guard_s=HOUR_S))
    assert starts(schedule)[1] == pytest.approx(PEAK_S + HOUR_S, abs=1e-3)


def test_the_guard_also_ends_the_wait_of_an_early_job_that_is_released_late():
    jobs = exact((0, 5, PEAK_S + 2 * HOUR_S), (0, 5, DAY_S), (PEAK_S, 5, DAY_S))
    scenario = case(10, jobs, dependencies=[(0, 1)], price_per_kwh=TWO_RATE)
    schedule = play(scenario, admit=PeakKnapsack(budget=0.1, guard_s=HOUR_S))
    assert starts(schedule)[1:] == pytest.approx([PEAK_S + 3 * HOUR_S, PEAK_S + HOUR_S], abs=1e-3)


def test_frugal_jobs_go_first_on_a_peak_and_hungry_ones_off_it():
    jobs = exact(*((time_s, 1, 10) for time_s in (0, 0, PEAK_S, PEAK_S)))
    scenario = case(1, jobs, columns={"power_w": [150, 250, 250, 150]}, price_per_kwh=TWO_RATE)
    schedule = play(scenario, predict=PowerOracle(), order=PowerOffPeak(), backfill=NoBackfill())
    assert starts(schedule) == [10, 0, PEAK_S + 10, PEAK_S]


def test_the_schemes_combine_with_each_other_and_with_conservative_backfilling():
    check_scheduler(
        Scheduler(
            order=(Balanced(), PowerOffPeak(), Window()),
            admit=(PeakKnapsack(), WithinBandwidth()),
            backfill=(PairSiblings(), Conservative()),
            place=Partitions(),
        )
    )
