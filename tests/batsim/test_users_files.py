"""A Batsim study as it is: its own workload and platform, under `run`, `serve` and `report`."""

import json
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from support.batsim_recordings import NOCTULE, RECORDINGS, SIMULATORS, finished, play_to, started, transcript

import noctule
from noctule.batsim.outputs import read_schedule
from noctule.batsim.process import command_for
from noctule.batsim.serving import serve
from noctule.errors import InputError, NoctuleError
from noctule.formats.machines.platforms import read_platform
from noctule.policies import Checkpoint, FixedFrequency, Scheduler, SleepWhenIdle
from noctule.reports import write_report
from noctule.study.inputs import Inputs, input_files
from noctule.study.measures.metrics import measure

on_each_simulator = pytest.mark.parametrize("program", SIMULATORS)
pytestmark = pytest.mark.usefixtures("in_a_folder")

# Hosts of 1 and 2 Gflops that can halve their speed, and sleep. Without links, Batsim's messages are instant.
PSTATES = '<prop id="wattage_per_state" value="100:200, 100:120, 10:10, 100:100, 100:100"/>'
SLEEP = '<prop id="sleep_pstates" value="2:3:4"/>'
PROFILES = {
    "wait": {"type": "delay", "delay": 10},
    "work": {"type": "parallel_homogeneous", "cpu": 2e10, "com": 0},
    "both": {"type": "composed", "seq": ["wait", "work"]},
    "fail": {"type": "delay", "delay": 1, "ret": 3},
    "talk": {"type": "parallel_homogeneous", "cpu": 1e9, "com": 1e9},
}


@pytest.fixture
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_platform(watts=True, master="master_host"):
    power = (PSTATES + SLEEP) * watts
    hosts = [
        f'<host id="{name}" speed="{speed}Gf, {speed / 2}Gf, 1e-9f, 0.2f, 0.1f">{power}</host>'
        for name, speed in (("a", 1), ("b", 2), (master, 1))
    ]
    Path("platform.xml").write_text(
        '<?xml version="1.0"?>\n<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">\n'
        f'<platform version="4.1"><zone id="all" routing="Full">{"".join(hosts)}</zone></platform>\n'
    )


def write_workload(*jobs, **profiles):
    """Each job is (submit time, profile, walltime), on one host."""
    records = [
        {"id": number, "subtime": submit_s, "res": 1, "profile": profile, "walltime": walltime_s}
        for number, (submit_s, profile, walltime_s) in enumerate(jobs)
    ]
    Path("jobs.json").write_text(json.dumps({"nb_res": 2, "jobs": records, "profiles": PROFILES | profiles}))


def run_on(program, monkeypatch, scheduler="easy", **options):
    monkeypatch.setenv("NOCTULE_BATSIM", program)
    return noctule.run("jobs.json", scheduler, platform="platform.xml", simulator="batsim", **options)


def batsim_on_files(program, *arguments):
    files = ("-p", "platform.xml", "-w", "jobs.json", "-E", "-q", "-s", "ipc://socket")
    return started(*command_for(program), *files, *arguments)


@on_each_simulator
@pytest.mark.parametrize(
    ("profile", "walltime_s", "ends_s", "energies_j", "cut"),
    [
        ("wait", 15, [10, 10], [1000, 1000], 0),
        ("wait", 10, [10, 10], [1000, 1000], 2),
        ("work", 15, [15, 10], [3000, 2000], 1),
        ("work", -1, [20, 10], [4000, 2000], 0),
        ("both", 100, [30, 20], [5000, 3000], 0),
        ("fail", 100, [1, 1], [100, 100], 0),
    ],
)
def test_delays_and_walltimes_ignore_speed_on_both_simulators(
    profile, walltime_s, ends_s, energies_j, cut, program, monkeypatch
):
    write_platform()
    write_workload((7, profile, walltime_s), (7, profile, walltime_s))
    for run in (noctule.run("jobs.json", platform="platform.xml"), run_on(program, monkeypatch)):
        assert run.jobs["end_s"].tolist() == pytest.approx(ends_s, abs=1e-5)
        assert run.jobs["energy_j"].tolist() == pytest.approx(energies_j, abs=0.01)
        assert run.metrics["limit_reached_jobs"] == cut


@on_each_simulator
@pytest.mark.parametrize(
    ("make_policy", "profiles"),
    [
        (lambda: Scheduler(power=(FixedFrequency(), SleepWhenIdle(after_s=20))), ["work", "both", "wait"]),
        (lambda: Scheduler(recover=Checkpoint(node_mtbf_s=20)), ["work", "wait", "work"]),
    ],
)
def test_slowed_and_checkpointed_profiles_give_the_engines_schedule(
    make_policy, profiles, program, monkeypatch
):
    write_platform()
    write_workload(*((3 + 40 * (n // 2), name, 25) for n, name in enumerate(profiles * 4)))
    ours = noctule.run("jobs.json", make_policy(), platform="platform.xml", checkpoint_s=1)
    theirs = run_on(program, monkeypatch, make_policy(), checkpoint_s=1)
    assert theirs.jobs["end_s"].tolist() == pytest.approx(ours.jobs["end_s"].tolist(), abs=1e-4)
    assert theirs.jobs["outcome"].tolist() == ours.jobs["outcome"].tolist()


def test_batsim_is_given_the_users_files_and_no_setting_that_an_old_one_lacks(monkeypatch, tmp_path):
    write_platform(master="master_host0")
    write_workload((5, "wait", 20), (6, "work", 30))
    wrapper = tmp_path / "batsim"
    stand_in = shlex.join(command_for("noctule-batsim"))
    wrapper.write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/calls\nexec {stand_in} "$@"\n')
    wrapper.chmod(0o755)
    metrics = run_on(str(wrapper), monkeypatch, out="run").metrics
    call = Path("calls").read_text().splitlines()[-1]
    assert call.startswith(f"-p {tmp_path}/platform.xml -m master_host0 -w {tmp_path}/jobs.json")
    summary = pd.read_csv("run/out_schedule.csv").iloc[0]
    assert (metrics["energy_j"], metrics["makespan_s"] + 5) == (
        summary["consumed_joules"],
        summary["makespan"],
    )
    noctule.run(jobs="0:5", simulator="batsim")
    assert "--sg-cfg" not in Path("calls").read_text()


@on_each_simulator
def test_a_window_keeps_its_profiles_and_no_node_sleeps_without_watts(program, monkeypatch):
    write_platform(watts=False)
    write_workload((0, "work", 50), (100, "wait", 50), (5000, "both", 50))
    run = run_on(program, monkeypatch, "harmonic", jobs="1:", out="run")
    assert run.jobs["wait_s"].tolist() == pytest.approx([0, 0], abs=1e-5)
    assert pd.read_csv("run/out_jobs.csv")["profile"].tolist() == ["wait", "both"]
    assert run.metrics["assumed_watts"]
    assert write_report("run").exists()


def test_a_cabinets_master_is_no_compute_host():
    cabinets = [("b", "1-2"), ("a", "1-3"), ("master_host", "0-0")]
    Path("platform.xml").write_text(
        '<platform><zone id="z">'
        + "".join(
            f'<cabinet id="c" prefix="{name}" radical="{span}" speed="1Gf"/>' for name, span in cabinets
        )
        + "</zone></platform>"
    )
    assert read_platform(Path("platform.xml")).node_switch.tolist() == [1, 1, 1, 0, 0]


@pytest.mark.parametrize(
    ("profile", "message"),
    [
        (
            PROFILES["talk"],
            "network traffic .com., which only SimGrid models; run it with --simulator batsim",
        ),
        ({"type": "parallel_homogeneous_pfs"}, "traffic to storage, which only SimGrid models"),
        ({"type": "DelayProfile", "delay": 1}, "a workload for Batsim 5"),
        ({"type": "ptask_homogeneous", "cpu": 1, "com": 0}, "a workload for Batsim 5"),
    ],
)
def test_the_engine_says_where_a_profile_can_run(profile, message):
    write_workload((0, "other", 10), other=profile)
    with pytest.raises(InputError, match=message):
        noctule.run("jobs.json")


def test_traffic_is_never_run_on_a_platform_that_we_made_up(monkeypatch):
    monkeypatch.setenv("NOCTULE_BATSIM", "noctule-batsim")
    write_workload((0, "talk", 10))
    with pytest.raises(InputError, match="give a SimGrid file as --platform"):
        noctule.run("jobs.json", simulator="batsim")


def test_traces_are_inputs_that_a_campaign_ships():
    Path("mpi").mkdir()
    Path("mpi/index.txt").write_text("rank0.txt\n")
    write_workload((0, "mpi", 10), mpi={"type": "smpi", "trace": "mpi/index.txt"})
    files = input_files(Inputs(workload="jobs.json")).values()
    assert [path.name for path in files] == ["jobs.json", "index.txt", "rank0.txt"]


@on_each_simulator
def test_no_timer_is_past_where_batsims_messages_take_time(program):
    """Each message takes 1 ms, and each node's sleep is due 1 ms after the other's."""
    write_platform()
    write_workload((0, "wait", 50), (0.001, "wait", 50), (500, "wait", 50))
    with batsim_on_files(program, "--sg-cfg", "network/loopback-bw:1000") as batsim:
        serve(Scheduler(power=SleepWhenIdle(after_s=60)), "ipc://socket", Path("platform.xml"))
        assert finished(batsim)[0] == 0
    assert pd.read_csv("out_jobs.csv")["waiting_time"].tolist() == pytest.approx([0, 0, 10], abs=0.1)


def replies_to_a_job_that_communicates(policy, *later, profile=PROFILES["talk"]):
    """Plays Batsim's first message of a recording, and the submission of a job with a walltime of 3,000 s."""
    begins = transcript("dvfs_mid_job")[0][0]
    data = begins["events"][0]["data"]
    data["profiles"], data["config"]["dynamic-jobs-enabled"] = {"w0": {"talk": profile}}, True
    job = {"id": "w0!1", "subtime": 0, "res": 1, "profile": "talk", "walltime": 3000}
    submitted = [
        ("JOB_SUBMITTED", {"job_id": "w0!1", "job": job}),
        ("NOTIFY", {"type": "no_more_static_job_to_submit"}),
    ]
    messages = [
        {"now": now_s, "events": [{"timestamp": now_s, "type": kind, "data": data} for kind, data in events]}
        for now_s, events in ((0, submitted), *later, (later[-1][0], [("SIMULATION_ENDS", {})]))
    ]
    with ThreadPoolExecutor() as pool:
        replies = pool.submit(play_to, "ipc://socket", [begins, *messages])
        served = serve(policy, "ipc://socket", RECORDINGS / "dvfs_mid_job/platform.xml")
    events = [event for reply in replies.result() for event in reply["events"]]
    return [event for event in events if event["type"] != "SET_RESOURCE_STATE"], served.schedule(None)


def test_a_job_that_is_not_slowed_keeps_its_name_and_walltime_and_takes_no_checkpoint():
    policy = Scheduler(power=FixedFrequency(level=0), recover=Checkpoint(node_mtbf_s=1000))
    cut = {"job_id": "w0!1", "job_state": "COMPLETED_WALLTIME_REACHED", "return_code": -1}
    events, schedule = replies_to_a_job_that_communicates(policy, (3000, [("JOB_COMPLETED", cut)]))
    assert [(event["type"], event["data"].get("job_id")) for event in events] == [
        ("EXECUTE_JOB", "w0!1"),
        ("NOTIFY", None),
    ]
    metrics = measure(schedule)
    assert (metrics["limit_reached_jobs"], metrics["mean_run_s"], metrics["checkpoint_node_s"]) == (
        1,
        3000,
        0,
    )


def test_a_slowed_jobs_limit_is_stretched_by_as_much_as_it_is_slowed():
    policy = Scheduler(power=FixedFrequency(level=1))
    events, schedule = replies_to_a_job_that_communicates(policy, (6000, [("REQUESTED_CALL", {})]))
    assert [event["timestamp"] for event in events if event["type"] == "KILL_JOB"] == [6000]
    assert measure(schedule)["limit_reached_jobs"] == 1


def test_a_job_that_replays_a_trace_is_not_submitted_again():
    policy, trace = Scheduler(power=FixedFrequency(level=1)), {"type": "smpi", "trace": "index.txt"}
    with pytest.raises(NoctuleError, match="job w0!1 replays a trace"):
        replies_to_a_job_that_communicates(policy, (1, []), profile=trace)


@on_each_simulator
@pytest.mark.parametrize("prefix", ["run/out", "elsewhere"])
def test_serve_writes_the_folder_of_a_run(prefix, program, monkeypatch):
    write_platform()
    write_workload((50, "work", 15), (50, "both", 40), (55, "wait", 20))
    Path("run").mkdir()
    command = ("serve", "easy", "--endpoint", "ipc://socket", "--platform", "platform.xml", "--out", "run")
    with (
        started(*NOCTULE, *command, "--price", "0.2") as serving,
        batsim_on_files(program, "-e", prefix) as batsim,
    ):
        assert finished(serving) == (0, ["Waiting for Batsim at ipc://socket"]) and finished(batsim)[0] == 0
    expected = noctule.run("jobs.json", platform="platform.xml", price=0.2).metrics
    found = json.loads(Path("run/metrics.json").read_text())
    assert found == pytest.approx(expected, rel=1e-6, abs=1e-5)
    assert Path("run/out_jobs.csv").exists()


@pytest.mark.parametrize("folder", sorted(path.name for path in RECORDINGS.iterdir() if path.is_dir()))
def test_the_figures_of_any_output_folder_are_batsims(folder):
    metrics = measure(read_schedule(RECORDINGS / folder / "out", folder))
    summary, jobs = (pd.read_csv(RECORDINGS / folder / f"out_{name}.csv") for name in ("schedule", "jobs"))
    assert metrics["makespan_s"] + jobs["submission_time"].min() == pytest.approx(summary["makespan"][0])
    assert metrics["rejected"] == summary["nb_jobs_rejected"][0]
    if not metrics["assumed_watts"]:
        assert metrics["energy_j"] == pytest.approx(summary["consumed_joules"][0])
    if not metrics["interrupted_jobs"]:
        assert metrics["mean_wait_s"] == pytest.approx(jobs["waiting_time"].mean(), abs=1e-5)


def test_report_compares_output_folders_and_leaves_their_files_alone():
    for name in ("first", "second"):
        shutil.copytree(RECORDINGS / "sleep_wake", f"study/{name}")
    before = {path: path.read_bytes() for path in Path("study").glob("*/*")}
    assert "second" in write_report("study").read_text()
    assert noctule.read_results("study")["scheduler"].tolist() == ["first", "second"]
    assert all(path.read_bytes() == content for path, content in before.items())
    Path("study/first/out_jobs.csv").write_text("job_id\n1\n")
    with pytest.raises(InputError, match=r"out_jobs\.csv is not as Batsim 4 writes it"):
        write_report("study")


@pytest.mark.batsim
def test_few_switches_shorten_jobs_that_communicate():
    given = {"platform": "cluster-locality", "jobs": "0:100", "simulator": "batsim"}
    first_fit, few = (
        noctule.run("communicating", name, **given).metrics for name in ("easy", "easy-switches")
    )
    assert few["mean_run_s"] < 0.95 * first_fit["mean_run_s"]


@on_each_simulator
def test_timers_ring_where_a_float_cannot_tell_a_microsecond(program, monkeypatch):
    write_platform()
    write_workload((0, "wait", 50), *((1e13 + 1000.37 * number, "wait", 50) for number in range(200)))
    run = run_on(program, monkeypatch, Scheduler(power=SleepWhenIdle(after_s=202.518)))
    assert run.jobs["wait_s"][1:].tolist() == pytest.approx([10] * 200, abs=0.01)
