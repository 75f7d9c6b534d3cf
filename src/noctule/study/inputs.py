"""Turns a run's inputs into the scenario that they stand for."""

import hashlib
import re
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np

from noctule.catalogue import entries, resolve
from noctule.errors import InputError, unknown
from noctule.formats import eurora, platforms
from noctule.formats.files import read_opening, read_toml
from noctule.formats.tables import Conventions
from noctule.formats.workloads import read_workload
from noctule.model.platform import Platform, check_host_count
from noctule.model.scenario import Scenario
from noctule.model.workload import MAX_TIME_S, Workload
from noctule.study import inputs_jobs
from noctule.study.inputs_jobs import noted
from noctule.study.inputs_options import Inputs
from noctule.study.inputs_site import SERIES, load_site
from noctule.study.inputs_tariffs import TWO_RATE, Clock
from noctule.study.job_models import IO_BANDWIDTH_PER_HOST
from noctule.study.public_logs import find_log, public_logs
from noctule.study.synthetic import WorkloadModel

__all__ = ["Inputs", "given_platform", "input_files", "job_notes", "load_jobs", "load_scenario", "notes"]

WORKLOAD_SUFFIXES = (
    ".model.toml",
    *(kind + packing for kind in (".swf", ".json", ".csv") for packing in ("", ".gz")),
    ".parquet",
)
_TAURUS_NODES = re.compile(r"([1-9]\d{0,11})(?:x([1-9]\d{0,11}))?")


def input_files(inputs: Inputs) -> dict[str, Path]:
    """Every file that `load_scenario` reads, by the field that names it.

    `workflows.0` is the first of that field's files, and `workload.NAME` a file beside the workload.
    """
    files = {"workload": _workload_file(inputs.workload or "synthetic")}
    platform = inputs.platform
    if eurora.is_eurora(read_opening(files["workload"])):
        files |= {f"workload.{name}": path for name, path in eurora.companions(files["workload"]).items()}
        platform = platform or eurora.PLATFORM
    if platform and not _TAURUS_NODES.fullmatch(platform):
        files["platform"] = resolve("platforms", platform, *platforms.SUFFIXES)
    if inputs.failures:
        files["failures"] = _failures_file(inputs.failures)
    for field in SERIES:
        if isinstance(name := getattr(inputs, field), str) and (field, name) != ("price", TWO_RATE):
            files[field] = _file(name)
    return files | {f"workflows.{position}": _file(name) for position, name in enumerate(inputs.workflows)}


def load_jobs(inputs: Inputs) -> tuple[Workload, Platform, float]:
    """The run's jobs, its machine, and how many seconds into the whole log it starts."""
    files = input_files(inputs)
    platform = given_platform(inputs)
    if files["workload"].suffix == ".toml":
        name = files["workload"].stem.removesuffix(".model")
        log = read_toml(files["workload"], WorkloadModel).draw(inputs.seed, name)
    else:
        flops = platform.flops if platform else Platform.flops
        content = b"".join(_digest(path) for field, path in files.items() if field.startswith("workload"))
        log = _read_once(files["workload"], inputs.columns, inputs.conventions, flops, content)
        log = replace(log, jobs=log.jobs.copy(deep=False))  # A caller's changes must not reach the cache.
    if platform is None:
        platform, remarks = inputs_jobs.default_platform(log)
        log = noted(log, *remarks)
    if inputs.model_io and np.isinf(platform.io_bandwidth):
        platform = replace(platform, io_bandwidth=IO_BANDWIDTH_PER_HOST * platform.hosts)
    if start := inputs.start:
        log = replace(log, start=start if start.tzinfo else start.replace(tzinfo=ZoneInfo(inputs.timezone)))

    log = inputs_jobs.rescaled(log, inputs, platform)
    workload = log.window(*inputs.window) if inputs.jobs else log
    offset_s = float(log.jobs["submit_s"].iloc[slice(*inputs.window)].iloc[0])
    if paths := [path for field, path in files.items() if field.startswith("workflows.")]:
        workload = inputs_jobs.with_workflows(workload, paths, inputs)
    elif inputs.workflow_count:
        raise InputError("workflow_count needs workflows")
    return inputs_jobs.with_models(workload, inputs, platform), platform, offset_s


def load_scenario(inputs: Inputs) -> Scenario:
    files = input_files(inputs)
    workload, platform, offset_s = load_jobs(inputs)
    workload = inputs_jobs.fitted(workload, platform)
    if (smallest := int(workload.jobs["size"].min())) > platform.hosts:
        raise InputError(
            f"every job of {workload.name} is larger than the machine: the smallest needs {smallest:,} hosts "
            f"and there are {platform.hosts:,}"
        )
    span_s = float(workload.jobs["submit_s"].iloc[-1])
    clock = Clock(workload.start, offset_s, span_s, _horizon_s(workload, platform), ZoneInfo(inputs.timezone))
    site, coming, said = load_site(inputs, files, platform, clock)
    return Scenario(site, noted(workload, *said), coming)


def notes(scenario: Scenario, inputs: Inputs) -> list[str]:
    """What a reader of the results must know about the inputs."""
    platform = scenario.site.platform
    said = job_notes(scenario.workload, platform, inputs)
    if inputs.failures and np.isinf(scenario.site.node_mtbf_s):
        said.append(
            "No failure precedes the run, so schedulers know no failure rate; --node-mtbf-s gives one."
        )
    jobs = scenario.workload.jobs
    idle_w = min(group.idle_w / group.hosts_per_node for group in platform.groups)
    if (jobs["power_w"] < idle_w * jobs["size"]).sum() > jobs["power_w"].count() / 2:
        said.append(
            "Most jobs' logged watts are below their hosts' idle watts: describe the machine with --platform."
        )
    if "platform" not in input_files(inputs):
        said.append(
            f"Power is modelled: each of the {platform.nodes:,} nodes has the figures "
            "measured on Grid'5000's Taurus."
        )
    else:
        assumed = [figure for figure in platform.assumed if figure != "nodes"]
        said.append(
            f"Power is modelled by the platform {platform.name}"
            + (f", which assumes {', '.join(assumed)}." if assumed else ".")
        )
    return said


def job_notes(workload: Workload, platform: Platform, inputs: Inputs) -> list[str]:
    jobs, said = workload.jobs, []
    if workload.synthetic:
        said.append(
            f"The workload is synthetic: {len(jobs):,} jobs drawn from a model, with seed {inputs.seed}."
        )
    if workload.skipped:
        reasons = ", ".join(f"{count:,} ({reason})" for reason, count in workload.skipped.items())
        said.append(f"Jobs skipped{' in the whole log' if inputs.jobs else ''}: {reasons}.")
    if unlimited := int((~jobs["has_limit"]).sum()):
        said.append(
            f"{unlimited:,} of {len(jobs):,} jobs have no time limit. Their run time serves as "
            "one, so their estimates are perfect."
        )
    if overrunning := int((jobs["run_s"] > jobs["limit_s"]).sum()):
        said.append(f"Jobs that ran past their limit in the log, and are killed at it: {overrunning:,}.")
    if oversized := int((jobs["size"] > platform.hosts).sum()):
        said.append(f"Jobs larger than the machine, which are rejected: {oversized:,}.")
    return [*said, *workload.notes]


@lru_cache(maxsize=2)
def _read_once(
    path: Path, columns: str | None, conventions: Conventions, flops: float, content: bytes
) -> Workload:
    """A campaign takes many windows of one log. `content` makes a changed file a new key."""
    return read_workload(path, columns=columns, conventions=conventions, flops=flops)


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _file(name: str) -> Path:
    if not (path := Path(name).expanduser()).is_file():
        raise InputError(f"{path} is a folder, not a file" if path.is_dir() else f"{path}: no such file")
    return path


def _workload_file(name: str) -> Path:
    """A path, a file in workloads/, or a public log that has been fetched."""
    known = entries("workloads", *WORKLOAD_SUFFIXES)
    if (path := Path(name).expanduser()).is_file():
        return path
    if name in known:
        return known[name]
    if log := find_log(name):
        if not log.cached.is_file():
            raise InputError(f"{log.name} is not downloaded yet; run: noctule fetch {log.name}")
        return log.cached
    if path.suffix or len(path.parts) > 1 or path.is_dir():
        return _file(name)
    raise InputError(f"no such file, and {unknown('workload', name, [*known, *public_logs()])}")


def _failures_file(name: str) -> Path:
    models = entries("workloads", ".failures.toml")
    return models[name] if name in models else _file(name)


def given_platform(inputs: Inputs) -> Platform | None:
    """None if the machine is to be worked out from the log."""
    if "platform" in (files := input_files(inputs)):
        return platforms.read_platform(files["platform"])
    if not (shape := _TAURUS_NODES.fullmatch(inputs.platform or "")):
        return None
    nodes, width = int(shape[1]), int(shape[2] or 1)
    check_host_count(nodes * width, f"platform {inputs.platform}")
    return Platform.uniform(nodes * width, width)


def _horizon_s(workload: Workload, platform: Platform) -> float:
    """How far modelled failures and repeated tariffs must reach, with room for a poor scheduler."""
    jobs = workload.jobs[workload.jobs["size"] <= platform.hosts]
    run_s = np.minimum(jobs["run_s"], jobs["limit_s"])
    drain_s = (run_s * jobs["size"]).sum() / platform.hosts
    return float(min(jobs["submit_s"].max() + 3 * drain_s + 10 * run_s.max() + 30 * 86_400, MAX_TIME_S / 5))
