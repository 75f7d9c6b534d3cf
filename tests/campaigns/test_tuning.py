import math
import tomllib

import pytest
from typer.testing import CliRunner

import noctule
from noctule.cli import app
from noctule.errors import InputError, NoctuleError

NO_LIMITS = {"max_wait_s": math.inf, "area_weighted_wait_s": math.inf}
GUARDS = {"order.guard_s": [1, 1e6]}  # The first is EASY, and the second lets large jobs wait.


@pytest.fixture
def tune(study):
    def tune(options, scheduler="saf", **keys):
        keys = {"workloads": study.parent / "logs/busy.swf", "load_factor": 2, "trials": 6} | keys
        return noctule.tune(scheduler, options, **keys)

    return tune


def test_the_best_trial_has_the_ratio_that_single_runs_give(tune, study):
    tuning = tune({"order.guard_s": (60, 60_000)}, windows=2, limits=NO_LIMITS)

    def slowdown(scheduler, settings):
        log = study.parent / "logs/busy.swf"
        runs = (
            noctule.run(log, scheduler, settings=settings, jobs=jobs, load_factor=2)
            for jobs in (":40", "40:")
        )
        return sum(run.metrics["mean_bounded_slowdown"] for run in runs)

    ratio = tuning.ratios["mean_bounded_slowdown"]
    assert ratio == pytest.approx(slowdown("saf", tuning.options) / slowdown("easy", {}))
    assert ratio == tuning.trials["mean_bounded_slowdown"].min() < 1


def test_a_limit_rules_out_the_trial_that_starves_jobs(tune):
    free = tune(GUARDS, limits=NO_LIMITS)
    assert free.ratios["max_wait_s"] > 1.05
    assert tune(GUARDS, limits={"max_wait_s": 1.05}).options == {"order.guard_s": 1}


def test_the_guards_hold_beside_a_limit_of_the_users(tune):
    limits = tune(GUARDS, trials=1, limits={"energy_j": 1.1}).limits
    assert limits == {"max_wait_s": 1.5, "area_weighted_wait_s": 1.2, "energy_j": 1.1}


def test_no_options_are_given_when_no_trial_keeps_the_limits(tune, tmp_path):
    tuning = tune(GUARDS, limits={"max_wait_s": 0.01}, out=tmp_path / "out")
    with pytest.raises(NoctuleError, match="no trial kept within the limits"):
        _ = tuning.options
    assert not (tmp_path / "out/best.toml").exists()


def test_the_seed_fixes_the_search(tune):
    first, same, other = (
        tune({"order.guard_s": (60.0, 6e4)}, trials=12, search_seed=seed).trials for seed in (1, 1, 2)
    )
    assert first.equals(same)
    assert not first.equals(other)


@pytest.mark.parametrize(
    ("options", "keys", "message"),
    [
        ({"order.gard_s": (1, 2)}, {}, "did you mean order.guard_s"),
        ({"order.guard_s": (-5, 2)}, {}, "order.guard_s=-5"),
        ({"order.guard_s": (5, 2)}, {}, "low must be below high"),
        ({"order.guard_s": 5}, {}, "no option has a range"),
        (GUARDS, {"trails": 5}, "did you mean trials"),
        (GUARDS, {"minimise": "mean_wait"}, "did you mean mean_wait_s"),
        (GUARDS, {"minimise": "cost"}, "easy on busy has no cost"),
    ],
)
def test_a_mistake_is_named(tune, options, keys, message):
    with pytest.raises(InputError, match=message):
        tune(options, **keys)


def test_the_command_writes_an_entry_that_a_campaign_takes(study, tmp_path):
    study.write_text("""
        scheduler = "easy-sleep"
        options.power.after_s = { low = 10, high = 100_000 }
        minimise = "energy_j"
        workloads = ["logs/busy.swf"]
        limits = { max_wait_s = inf, area_weighted_wait_s = inf }
        load_factor = 0.2
        trials = 6
    """)
    done = CliRunner().invoke(app, ["tune", str(study), "--out", str(tmp_path / "tuned")])
    assert done.exit_code == 0, done.output
    best = tomllib.loads((tmp_path / "tuned/best.toml").read_text())
    table = best | {"workloads": study.parent / "logs/busy.swf"}
    [after_s] = noctule.run_campaign(table, tmp_path / "out", report=False).results["power.after_s"]
    assert after_s < 600
    assert f"--set power.after_s={after_s}" in done.stdout
