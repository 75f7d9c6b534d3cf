"""What a run is given, as plain values, and the scenario that they stand for."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field

from noctule.catalogue import resolve
from noctule.formats import platforms
from noctule.formats.files import Strict
from noctule.formats.workloads import read_workload
from noctule.model.platform import Platform
from noctule.model.scenario import Scenario, Site

Name = Annotated[str, BeforeValidator(lambda name: os.fspath(name) if isinstance(name, Path) else name)]


class Inputs(Strict):
    workload: Name | None = None
    platform: Name | None = None
    jobs: str | None = None
    seed: int = Field(0, ge=0)
    columns: str | None = None
    load_factor: float = Field(1.0, gt=0)
    failures: Name | None = None
    power_cap: float | Name | None = None
    price: Name | None = None
    carbon: Name | None = None


def input_files(inputs: Inputs) -> dict[str, Path]:
    files = {"workload": resolve("workloads", inputs.workload or "synthetic", ".swf")}
    if inputs.platform:
        files["platform"] = resolve("platforms", inputs.platform, *platforms.SUFFIXES)
    return files


def load_scenario(inputs: Inputs) -> Scenario:
    files = input_files(inputs)
    platform = platforms.read_platform(files["platform"]) if "platform" in files else None
    workload = read_workload(files["workload"], flops=platform.flops if platform else 1e9)
    if platform is None:
        hosts = workload.max_hosts or workload.max_nodes or int(workload.jobs["size"].max())
        platform = Platform.uniform(hosts, max(hosts // (workload.max_nodes or hosts), 1))
    if inputs.jobs:
        workload = workload.window(*(int(bound) if bound else None for bound in inputs.jobs.split(":")))
    return Scenario(Site(platform, workload.start, seed=inputs.seed), workload)


def notes(scenario: Scenario, inputs: Inputs) -> list[str]:
    return ["Power is modelled, not measured."]
