"""Seeded properties of every scheduler on shared nodes. `play` audits each schedule."""

from dataclasses import replace

import numpy as np
import pytest
from support.learning import random_network
from support.paper import hosts, play, starts

from noctule import policies as p
from noctule.catalogue import entries
from noctule.engine.simulation import Simulation
from noctule.model.codes import Stage
from noctule.model.rules import Rules
from noctule.model.scenario import Outages, Steps
from noctule.policies.graph.weights import write_weights
from noctule.policies.loading import load_scheduler
from noctule.study.checking import plain_case, site_case


def troubled(scenario, seed):
    """With failures and a power cap."""
    platform, random = scenario.site.platform, np.random.default_rng(seed)
    start_s = 100.0 * random.integers(20, 80, 10).cumsum()
    groups = [platform.groups[group] for group in platform.node_group]
    idle_w = sum(group.idle_w for group in groups)
    busy_w = sum(group.frequencies[0].busy_w + group.gpus * group.gpu_w for group in groups)
    site = replace(scenario.site, power_cap_w=Steps.constant(0.3 * idle_w + 0.7 * busy_w), node_mtbf_s=1e5)
    outages = Outages(random.integers(0, platform.nodes, 10), start_s, start_s + 1500)
    return replace(scenario, site=site, outages=outages)


def in_bursts(scenario, seed):
    """Runs of like jobs, which make a long queue."""
    jobs, random = scenario.workload.jobs, np.random.default_rng(seed)
    jobs = jobs.loc[jobs.index.repeat(random.choice([1, 1, 3, 12], len(jobs)))].reset_index(drop=True)
    run_s = (jobs["run_s"] * random.uniform(0.2, 1, len(jobs))).round()
    jobs = jobs.assign(job_id=jobs.index.astype(str), run_s=run_s)
    return replace(
        scenario, workload=replace(scenario.workload, jobs=jobs, dependencies=np.empty((0, 2), int))
    )


@pytest.mark.parametrize("name", list(entries("schedulers", ".py")))
def test_no_scheduler_breaks_a_rule(name):
    play(site_case(2, 50), load_scheduler(name))
    play(troubled(site_case(4, 50), 4), load_scheduler(name))


class Wrapper:
    def __init__(self, inner):
        self.inner = inner

    def decide(self, view):
        return self.inner.decide(view)


@pytest.mark.parametrize("order", [(), p.SmallestArea(guard_s=20_000), p.Wfp3()])
@pytest.mark.parametrize(
    "backfill",
    [
        p.Easy(),
        p.Easy(candidates="shortest"),
        p.Conservative(),
        p.Conservative(depth=9),
        p.Greedy(),
        p.NoBackfill(),
    ],
)
def test_a_folded_queue_gives_the_schedule_of_a_whole_one(order, backfill):
    check_folding(p.Scheduler(order=order, backfill=backfill, place=p.BestFit()))


@pytest.mark.parametrize(
    "name",
    [
        "karma",
        "fairshare",
        "pbs",
        "cobalt-partitions",
        "cobalt-siblings",
        "cobalt-faults",
        "heft",
        "easy-plus-plus",
        "power-list",
        "harmonic",
    ],
)
def test_the_shipped_schedulers_that_fold_lose_nothing_by_it(name):
    check_folding(load_scheduler(name, {} if name.startswith("easy") else {"order.guard_s": 9000}))


@pytest.mark.parametrize("backfill", [p.Easy(), p.Conservative()])
@pytest.mark.parametrize(
    "order",
    [
        (p.Balanced(guard_s=9000, deep_queue_s=300_000), p.Window(adaptive=False)),
        (p.Wfp3(), p.PowerOffPeak(window=5)),
        (p.Shortest(), p.Window(window=3, adaptive=False), p.PowerOffPeak()),
    ],
)
def test_an_order_that_rearranges_the_first_jobs_loses_nothing_by_folding(order, backfill):
    check_folding(p.Scheduler(predict=p.PowerHistory(), order=order, backfill=backfill))


@pytest.mark.parametrize("seed", range(3))
def test_any_network_gives_one_schedule_on_a_folded_queue_and_a_whole_one(tmp_path, seed):
    write_weights(random_network(seed, 0.15), tmp_path / "random.safetensors")
    settings = {"order.weights": tmp_path / "random.safetensors", "order.least_longest_s": 9000}
    check_folding(load_scheduler("gnn-rl", settings))


@pytest.mark.parametrize("guard_s", [3000, 30_000])
@pytest.mark.parametrize("backfill", [p.Easy(), p.Conservative()])
def test_the_knapsack_loses_nothing_by_folding(backfill, guard_s):
    scenario, hours = in_bursts(plain_case(1, 40), 0), np.arange(2000)
    jobs = scenario.workload.jobs.assign(submit_s=lambda jobs: 12 * jobs["submit_s"])  # It rests on day one.
    site = replace(scenario.site, price_per_kwh=Steps(3600.0 * hours, 1.0 + (hours % 4 > 0)))
    scenario = replace(scenario, site=site, workload=replace(scenario.workload, jobs=jobs))
    plain = p.Scheduler(order=p.Wfp3(), backfill=backfill)
    scheduler = replace(plain, admit=p.PeakKnapsack(budget=0.7, guard_s=guard_s))
    folded, whole, unlimited = (
        starts(play(scenario, each)) for each in (scheduler, Wrapper(scheduler), plain)
    )
    assert folded == whole != unlimited


def check_folding(scheduler):
    flat, hours = plain_case(1, 40), np.arange(2000)
    capped = replace(flat, site=replace(flat.site, power_cap_w=Steps.constant(2400)))
    for scenario in (in_bursts(each, 0) for each in (flat, capped, site_case(5, 40))):
        site = replace(scenario.site, price_per_kwh=Steps(3600.0 * hours, 1.0 + hours % 2))
        scenario = replace(scenario, site=site)
        simulation, most_folded = Simulation.of(scenario, scheduler), 0
        for time_s in range(0, 40_000, 4000):
            simulation.advance(time_s)
            most_folded = max(most_folded, simulation.state.jobs.folded.sum())
        assert most_folded > 10
        simulation.advance()
        folded, whole = simulation.schedule(scenario), play(scenario, Wrapper(scheduler))
        assert (starts(folded), hosts(folded)) == (starts(whole), hosts(whole))


class Promises(p.PowerManager):
    made: dict

    def attach(self, binding):
        plan = binding.state.plan
        binding.on_python(Stage.WAKE, lambda _: self.made.setdefault(plan.head, []).append(plan.shadow_s))


def check_promises(seed, backfill):
    """With exact limits and one queue, the head starts at the very time first promised to it."""
    scenario = site_case(seed, 60)
    platform, jobs = scenario.site.platform, scenario.workload.jobs
    platform = replace(platform, rules=Rules(reservations=platform.rules.reservations))
    workload = replace(scenario.workload, jobs=jobs.assign(limit_s=jobs["run_s"], held_s=0.0))
    promises = Promises(made={})
    scenario = replace(scenario, site=replace(scenario.site, platform=platform), workload=workload)
    began = play(scenario, backfill=backfill, power=promises).attempts.set_index("job")["start_s"]
    promised = {job: set(times_s) for job, times_s in promises.made.items() if job >= 0}
    assert len(promised) > 3
    assert promised == {job: {began[job]} for job in promised}


@pytest.mark.parametrize("backfill", [p.Easy(), p.Easy(candidates="largest"), p.Conservative()])
@pytest.mark.parametrize("seed", [0, 1, 120, 423])
def test_a_reservation_is_the_earliest_room_and_is_kept(seed, backfill):
    check_promises(seed, backfill)
