"""Measures real Batsim's jobs per CPU second under EASY, with energy on.

    python analysis/speed_batsim.py WORKLOAD [--jobs A:B]

Batsim's time runs from its start to its exit, so it includes reading and writing its files.
"""

import shutil
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import typer

from noctule.batsim.process import Child, command_for
from noctule.batsim.runner import BatsimSimulation
from noctule.formats.logs.batsim_json import write_batsim_workload
from noctule.formats.machines.platforms import write_platform
from noctule.model.scenario import Scenario
from noctule.policies.loading import load_scheduler
from noctule.study.inputs import Inputs, load_scenario

# Without dynamic jobs, whose end batsched would never announce.
BATSIM_OPTIONS = ("-q", "--disable-schedule-tracing", "-E")


class Speed(NamedTuple):
    jobs: int
    batsim_cpu_s: float
    scheduler_cpu_s: float

    @property
    def batsim_jobs_per_s(self) -> float:
        """As if deciding were free."""
        return self.jobs / self.batsim_cpu_s

    @property
    def jobs_per_s(self) -> float:
        return self.jobs / (self.batsim_cpu_s + self.scheduler_cpu_s)


def with_our_easy(scenario: Scenario) -> Speed:
    _serve_easy(Scenario(scenario.site, scenario.workload.window(0, 5)))  # Loads the compiled code.
    return _serve_easy(scenario)


def _serve_easy(scenario: Scenario) -> Speed:
    with BatsimSimulation.of(scenario, load_scheduler("easy"), "batsim") as simulation:
        simulation.advance()
        return Speed(len(scenario.workload), simulation.batsim.cpu_s, simulation.cpu_s)


def with_batsched(scenario: Scenario, variant: str = "easy_bf_fast") -> Speed:
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as children:
        folder, endpoint = Path(scratch), f"ipc://{scratch}/socket"
        write_platform(scenario.site.platform, folder / "platform.xml")
        workload = scenario.workload  # batsched rejects a job with no walltime.
        limited = replace(workload, jobs=workload.jobs.assign(has_limit=True))
        write_batsim_workload(limited, folder / "workload.json", scenario.site.platform)
        files = ("-p", f"{folder}/platform.xml", "-w", f"{folder}/workload.json", "-e", f"{folder}/out")
        batsim = Child((*command_for("batsim"), *files, *BATSIM_OPTIONS, "-s", endpoint), folder / "log")
        children.callback(batsim.stop)
        batsched = Child(("batsched", "-v", variant, "-s", endpoint, "--verbosity", "silent"), folder / "own")
        children.callback(batsched.stop)
        batsim.wait()
        batsched.wait()
    return Speed(len(workload), batsim.cpu_s, batsched.cpu_s)


def batsim_speeds(scenario: Scenario) -> dict[str, Speed]:
    """By decision process. batsched is left out if it is not on PATH."""
    speeds = {"our `easy`": with_our_easy(scenario)}
    if shutil.which("batsched"):
        speeds["batsched's `easy_bf_fast`"] = with_batsched(scenario)
    return speeds


def main(workload: str, jobs: str | None = None) -> None:
    for name, speed in batsim_speeds(load_scenario(Inputs(workload=workload, jobs=jobs))).items():
        print(
            f"{name}: {speed.jobs:,} jobs, Batsim {speed.batsim_cpu_s:.2f} CPU s, scheduler "
            f"{speed.scheduler_cpu_s:.2f}; {speed.jobs_per_s:,.0f} jobs/s, "
            f"Batsim alone {speed.batsim_jobs_per_s:,.0f}"
        )


if __name__ == "__main__":
    typer.run(main)
