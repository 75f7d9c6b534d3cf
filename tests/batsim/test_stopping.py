"""Whichever side fails, both end, with one message and nothing left behind."""

import os
import signal
import time
from pathlib import Path

import pytest
from support.batsim_recordings import NOCTULE, PATIENCE_S, RECORDINGS, SIMULATORS, finished, started
from support.paper import case

from noctule.batsim import runner
from noctule.batsim.errors import BatsimError
from noctule.batsim.mirror import Mirror
from noctule.batsim.process import command_for
from noctule.errors import PolicyError
from noctule.policies import Decision, Scheduler

on_each_simulator = pytest.mark.parametrize("program", SIMULATORS)
TWO_JOBS = [(0, 1, 10, 20), (100, 1, 10, 20)]
# Says that it has been called, and then keeps Batsim busy for ever.
ENDLESS = """
import pathlib
from noctule.policies import Decision

class Endless:
    def decide(self, view):
        pathlib.Path("called").touch()
        return Decision(call_at_s=view.now_s + 1)

scheduler = Endless()
"""


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Where temporary files go, and a mark by which to find every process that the test started."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    (tmp_path / "endless.py").write_text(ENDLESS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    return folder


def wait_until(condition):
    deadline_s = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.02)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def children(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def fake_batsim(path, version, body):
    path.write_text(f'#!/bin/sh\nif [ "$1" = --version ]; then echo "{version}"; exit; fi\n{body}\n')
    path.chmod(0o755)
    return str(path)


def test_batsim_5_and_no_batsim_get_a_message(tmp_path):
    with pytest.raises(BatsimError, match=r"is Batsim 5.0.0-rc2, .* supports Batsim 4.0 to 4.2"):
        runner.simulate(
            case(1, TWO_JOBS), Scheduler(), program=fake_batsim(tmp_path / "five", "5.0.0-rc2", "")
        )
    with pytest.raises(BatsimError, match=r"no `absent` on PATH; .* NOCTULE_BATSIM=noctule-batsim"):
        runner.simulate(case(1, TWO_JOBS), Scheduler(), program="absent")


def test_a_batsim_that_never_speaks_is_quoted_and_its_children_ended(tmp_path, scratch):
    body = "sleep 1000 & echo $! > pid; echo '[0.0] a.cpp:1: [root/CRITICAL] No good' >&2; exit 3"
    with pytest.raises(BatsimError, match=r"before the end of the simulation: No good \(status 3\)$"):
        runner.simulate(case(1, TWO_JOBS), Scheduler(), program=fake_batsim(tmp_path / "bad", "4.0.0", body))
    wait_until(lambda: not is_running(int(Path("pid").read_text())))
    assert not list(scratch.iterdir())


@on_each_simulator
def test_a_deadlock_is_no_success(program, monkeypatch, scratch):
    """Batsim's status is 0 even so."""
    monkeypatch.setattr("noctule.batsim.link.Link.execute_job", lambda *_: None)
    with pytest.raises(BatsimError, match="deadlock"):
        runner.simulate(case(1, TWO_JOBS), Scheduler(), folder=scratch / "out", program=program)
    assert not list(scratch.iterdir())


@on_each_simulator
def test_an_abort_is_quoted(program, monkeypatch):
    monkeypatch.setattr(Mirror, "_tune", lambda self, *_: self._link.reject_jobs_by_id(["w0!0"]))
    with pytest.raises(BatsimError, match=r"job '?w0!0'?: its state .*REJECTED"):
        runner.simulate(case(1, TWO_JOBS), Scheduler(), program=program)


@on_each_simulator
def test_a_scheduler_that_raises_ends_batsim(program, scratch):
    before = children(os.getpid())

    class Failing:
        def decide(self, view):
            if view.now_s:
                raise PolicyError("out of ideas")
            return Decision(starts=view.waiting)

    with pytest.raises(PolicyError, match="out of ideas"):
        runner.simulate(case(1, TWO_JOBS), Failing(), program=program)
    assert children(os.getpid()) == before
    assert not list(scratch.iterdir())


@on_each_simulator
@pytest.mark.parametrize(
    ("victim", "blow", "status", "message"),
    [
        ("noctule", signal.SIGINT, 130, "interrupted"),
        ("noctule", signal.SIGKILL, -signal.SIGKILL, None),
        ("batsim", signal.SIGKILL, 1, "error: Batsim stopped before the end of the simulation"),
    ],
)
def test_a_signal_to_either_side_of_a_run(program, victim, blow, status, message, monkeypatch, scratch):
    monkeypatch.setenv("NOCTULE_BATSIM", program)
    arguments = ("--scheduler", "endless.py", "--simulator", "batsim", "--jobs", "0:5", "--out", "out")
    with started(*NOCTULE, "run", *arguments) as noctule:
        wait_until(Path("called").exists)
        (batsim,) = children(noctule.pid)
        os.kill(noctule.pid if victim == "noctule" else batsim, blow)
        ended, lines = finished(noctule)
    wait_until(lambda: not is_running(batsim))
    assert ended == status
    assert not Path("out").exists()
    if message:
        assert lines[-1].startswith(message)
        assert "Traceback" not in "".join(lines)
        assert not list(scratch.iterdir())


@on_each_simulator
@pytest.mark.parametrize(
    ("victim", "blow", "serve_says", "batsim_says"),
    [
        ("serve", signal.SIGINT, "interrupted", "the scheduler stopped: interrupted"),
        ("batsim", signal.SIGINT, "error: Batsim stopped at", ""),
    ],
)
def test_a_signal_to_either_side_of_serve(program, victim, blow, serve_says, batsim_says):
    inputs = RECORDINGS / "fcfs_delay"
    files = ("-p", inputs / "platform.xml", "-w", inputs / "workload.json", "-q", "-s", "ipc://socket")
    with (
        started(*NOCTULE, "serve", "endless.py", "--endpoint", "ipc://socket") as serving,
        started(*command_for(program), *files) as batsim,
    ):
        wait_until(Path("called").exists)
        (serving if victim == "serve" else batsim).send_signal(blow)
        (batsim_status, batsim_lines), (serve_status, serve_lines) = finished(batsim), finished(serving)
    assert batsim_status and serve_status
    assert serve_lines[-1].startswith(serve_says)
    assert batsim_says in "".join(batsim_lines)
    assert "Traceback" not in "".join(serve_lines + batsim_lines)


def test_noctule_batsim_notices_a_scheduler_that_is_killed():
    inputs = RECORDINGS / "fcfs_delay"
    files = ("-p", inputs / "platform.xml", "-w", inputs / "workload.json", "-q", "-s", "ipc://socket")
    with (
        started(*NOCTULE, "serve", "endless.py", "--endpoint", "ipc://socket") as serving,
        started(*command_for("noctule-batsim"), *files) as batsim,
    ):
        wait_until(Path("called").exists)
        serving.kill()
        status, (line,) = finished(batsim)
    assert status == 1
    assert line.startswith("error: the scheduler went away at")
    assert not list(Path().glob("out_*"))
