import numpy as np
import pytest
from support import paper
from support.learning import EVERYTHING, synthetic_cases, whole_cases

from noctule.engine.simulation import Simulation
from noctule.errors import InputError
from noctule.learning.cases import draw_cases, weightless
from noctule.learning.costs import Cost, tally
from noctule.learning.evolution import in_play
from noctule.learning.objective import idling
from noctule.learning.recipe import Recipe
from noctule.learning.task_cases import TaskCase
from noctule.policies import Conservative, Scheduler, SleepWhenIdle
from noctule.policies.graph.network import SHARED_ARRAYS
from noctule.policies.graph.weights import untrained
from noctule.policies.graph.wiring import Wiring
from noctule.policies.loading import load_scheduler
from noctule.study.measures.metrics import measure


def test_the_tally_ends_at_the_metrics():
    cases = whole_cases("harmonic", 10, vary=EVERYTHING)
    assert any(len(case.scenario.outages) for case in cases)
    for case in cases:
        simulation = case.start(untrained())
        simulation.advance()
        costs, metrics = tally(simulation), measure(simulation.schedule(case.scenario))
        names = ("mean_bounded_slowdown", "mean_wait_s", "max_wait_s", "area_weighted_wait_s", "energy_j")
        assert costs[: Cost.WASTE] == pytest.approx([metrics[name] for name in names])
        jobs = case.scenario.workload.jobs
        area_s = (jobs["size"] * np.minimum(jobs["run_s"], jobs["limit_s"])).sum()
        assert costs[Cost.WASTE] * area_s == pytest.approx(metrics["wasted_node_s"])
        assert 0 < idling(costs) < 0.5
        # EASY lets no node sleep. But one that is down draws less, and unequal nodes count at their mean.
        unequal, failing = len(case.scenario.site.platform.groups) > 1, len(case.scenario.outages)
        assert idling(case.easy) == pytest.approx(1, abs=0.1 if unequal else 0.01 if failing else 1e-9)


def test_free_cores_beside_busy_ones_do_not_count_as_idling():
    scenario = paper.case(paper.machine(8, 4), [(0, 1, 5000, 5000), (500, 2, 900, 900), (4000, 1, 10, 10)])
    simulation = Simulation.of(scenario, Scheduler(power=SleepWhenIdle(after_s=1000)))
    simulation.advance()
    costs = tally(simulation)
    # The second node is free throughout. It idles 90 W above sleep, and takes 5 s at 100 W above to go off.
    assert costs[[Cost.IDLING, Cost.SPARE]] == pytest.approx([1000 * 90 + 5 * 100, 4000 * 90])


def test_training_never_sees_the_held_out_jobs():
    recipe = Recipe(
        scheduler="gnn-rl", workloads=["synthetic"], window_jobs=900, windows=20, validation_windows=9
    )
    scheduler = weightless(load_scheduler("gnn-rl"))
    trained, validated = (
        {
            int(job)
            for case in draw_cases(recipe, scheduler, use)
            for job in case.scenario.workload.jobs["job_id"]
        }
        for use in ("training", "validation")
    )
    assert max(trained) < min(validated)


def test_windows_vary_in_their_arrays_their_leniency_and_their_backfiller():
    cases = synthetic_cases("harmonic", 12, vary={"arrays": 1, "leniencies": 0.5, "deployed": 0.5})
    assert (
        {case.has(Conservative) for case in cases} == {"gate" in case.idle for case in cases} == {True, False}
    )
    assert len({case.order.leniency for case in cases}) > 2
    for case in cases:
        jobs = case.scenario.workload.jobs
        array = jobs[jobs["user"] == "array"]
        assert len(array) >= 20
        assert array[["submit_s", "size", "limit_s"]].nunique().max() == 1
        assert jobs["submit_s"].is_monotonic_increasing


def test_drawn_sites_share_nodes_and_can_be_played():
    for case in synthetic_cases("harmonic", 2, jobs=150, vary={"sites": 1}):
        simulation = case.start(untrained())
        assert np.isfinite(case.loss(case.finish(simulation)))
        assert simulation.state.shares_nodes


@pytest.mark.parametrize(
    ("sites", "frozen", "moving"),
    [(1, "common", {True}), (1, "shared", {False}), (1, "lead", {True, False}), (0, "lead", {False})],
)
def test_the_weights_for_shared_nodes_are_explored_only_there(sites, frozen, moving):
    [case] = synthetic_cases("harmonic", 1, jobs=150, vary={"sites": sites})
    masks = in_play(Wiring(), case.idle | {frozen})
    assert {name in SHARED_ARRAYS for name, mask in masks.items() if mask.any()} == moving


def test_a_window_keeps_an_extra_column_that_is_all_zero(tmp_path):
    rows = "".join(f"{job},{60 * job},1,100,0\n" for job in range(100))
    (tmp_path / "log.csv").write_text(f"job_id,submit_s,size,run_s,urgent\n{rows}")
    log = {"workload": tmp_path / "log.csv", "extra_columns": ["urgent"]}
    recipe = Recipe(scheduler="easy", module="mine.py", workloads=[log], window_jobs=40, windows=1)
    [case] = draw_cases(recipe, load_scheduler("easy"), "training")
    assert "extra.urgent" in case.scenario.workload.jobs


def test_a_window_without_workflows_is_refused_for_a_network_of_tasks():
    [case] = synthetic_cases("workflow-mix", 1)
    with pytest.raises(InputError, match="learns on workflows"):
        TaskCase(**vars(case))._workflows  # noqa: B018
