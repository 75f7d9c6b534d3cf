"""Plays a recording's submissions on real Slurm, and sets the mean wait beside what `compare` predicts.

It borrows the tests' servers, so run it as root in a checkout, after .ci/servers. A run takes 18 minutes.

    PYTHONPATH=tests python analysis/slurm_live.py partitions --scheduler saf \\
        --set plugin.weight=10000 --set plugin.every_s=3
    PYTHONPATH=tests python analysis/slurm_live.py priority --set PriorityWeightJobSize=35000 \\
        --set PriorityFavorSmall=YES --set PriorityMaxAge=14-0
"""

import io
import re
import time
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from statistics import fmean
from typing import Annotated

import pandas as pd
import typer
from pages import publish_rows
from support import slurm_server
from support.namespace import loopback_only
from support.slurm_recordings import RECORDINGS, real_runs

from noctule.cli.options import parse_settings
from noctule.deploy.report import read_rounds
from noctule.model.platform import Platform
from noctule.study.comparison import compare
from noctule.study.inputs import Inputs, load_scenario

LEAD_S = 20  # From the controller's start to the recordings' time 0.
POLICY = re.compile(
    r"MinJobAge|Select|Scheduler|Priority|DefMem|Gres|AccountingStorageTRES|NodeName|PartitionName"
)


def configuration(recording: Path, edits: dict[str, str]) -> str:
    """The recording's scheduling, with the paths and addresses of the tests' Slurm."""
    lines = [line for line in slurm_server.SETTINGS.splitlines() if not POLICY.match(line)]
    recorded = filter(POLICY.match, (recording / "slurm.conf").read_text().splitlines())
    lines += [line.replace("=head ", "={host} ") for line in recorded if line.partition("=")[0] not in edits]
    lines += [f"{key}={value}" for key, value in edits.items()]
    return "\n".join([*lines, "MailProg=/bin/true", ""])


def accounts(recording: Path, platform: Platform) -> list[str]:
    """Lines for sacctmgr."""
    qos = pd.read_csv(recording / "sacctmgr-qos.txt", sep="|", dtype=str, index_col="Name")
    lines = [f"add qos {name}" for name in qos.index.drop("normal")]
    for name, row in qos[["Priority", "MaxTRESPU", "MaxJobsPU"]].iterrows():
        lines += [f"modify qos {name} set {key}={value}" for key, value in row.dropna().items()]
    for each in (each for each in platform.slurm.associations if each.account != "root"):
        whom = f"user {each.user} account={each.account}" if each.user else f"account {each.account}"
        lines.append(f"add {whom} fairshare={each.shares} qos={','.join(qos.index)} defaultqos=normal")
    return lines


def submit_all(slurm: slurm_server.Slurm, submissions: pd.DataFrame, zero_s: float) -> None:
    ids: dict[str, Future[str]] = {}

    def submit(job: pd.Series) -> str:
        options = ["--parsable", "--output=/dev/null", f"--job-name={job.JobName}", *job.Options.split()]
        options += [f"--begin={clock(zero_s + job.Begin)}"] if pd.notna(job.Begin) else []
        options += [f"--dependency=afterok:{ids[job.AfterOK].result()}"] if pd.notna(job.AfterOK) else []
        return slurm.run("sbatch", *options, user=job.User, stdin=f"#!/bin/sh\nsleep {job.Sleep}\n").strip()

    with ThreadPoolExecutor(4) as pool:
        for _, job in submissions.iterrows():
            time.sleep(max(zero_s + job.At - time.time(), 0))
            ids[job.JobName] = pool.submit(submit, job)
    for each in ids.values():
        each.result()


def clock(moment_s: float) -> str:
    return datetime.fromtimestamp(round(moment_s)).isoformat()


def play(recording: Path, scheduler: str | None, settings: dict[str, str]) -> pd.Series:
    """Each job's wait, from its eligible time."""
    submissions = pd.read_csv(recording / "submissions.txt.gz", sep="|")
    platform = load_scenario(Inputs(workload=recording / "sacct-1.txt.gz", platform=recording)).site.platform
    with loopback_only() as namespace:
        namespace.share_python()
        namespace.add_users(sorted(set(submissions["User"])))
        folder, slurm = namespace.folder / "deployment", slurm_server.Slurm(namespace)
        if scheduler:
            weight = f"--weight={settings.get('plugin.weight', 0)}"
            namespace.install(folder, scheduler, "--target=slurm", "--live", weight)
        edits = {key: value for key, value in settings.items() if "." not in key}
        gres = (recording / "gres.conf").read_text() if (recording / "gres.conf").exists() else ""
        slurm.start(configuration(recording, edits), platform.node_names, accounts(recording, platform), gres)
        if scheduler:
            every = f"--every={settings.get('plugin.every_s', 30)}"
            namespace.start(folder / "noctule-slurm", every, user="slurm")
        zero_s = slurm.started_s + LEAD_S + 60 * ((time.time() - slurm.started_s - LEAD_S) // 60 + 1)
        first_s = zero_s + submissions["At"].min()
        for held in platform.rules.reservations:
            nodes = ",".join(platform.node_names[node] for node in held.nodes)
            times = f"StartTime={clock(first_s + held.start_s)}", f"EndTime={clock(first_s + held.end_s)}"
            whom = "Users=root", "Flags=MAINT,IGNORE_JOBS", f"Nodes={nodes}"
            slurm.run("scontrol", "create", "reservation", *times, *whom)
        submit_all(slurm, submissions, zero_s)
        while slurm.run("squeue", "-h"):
            time.sleep(5)
        time.sleep(5)
        dump = slurm.run("sacct", "-aXP", "-S", clock(zero_s), "-o", "Eligible,Start,State")
        if scheduler:
            rounds = read_rounds(folder)
            print(f"{sum('fallback' in each for each in rounds)} of {len(rounds)} rounds fell back.")
    jobs = pd.read_csv(io.StringIO(dump), sep="|", parse_dates=["Eligible", "Start"])
    assert (jobs["State"] == "COMPLETED").all(), jobs["State"].value_counts()
    waits_s = (jobs["Start"] - jobs["Eligible"]).dt.total_seconds()
    print(f"{len(waits_s)} jobs: mean {waits_s.mean():.1f} s, longest {waits_s.max():.0f} s.", flush=True)
    return waits_s


def listed(waits_s: Iterable[float]) -> str:
    return ", ".join(f"{wait_s:.1f}".removesuffix(".0") for wait_s in waits_s)


def main(
    name: str,
    scheduler: str | None = None,
    settings: Annotated[list[str] | None, typer.Option("--set")] = None,
    runs: int = 3,
) -> None:
    recording, changes = RECORDINGS / name, parse_settings(settings)
    results = compare(
        recording / "sacct-1.txt.gz", [scheduler or "slurm"], settings=changes, platform=recording
    )
    predicted = results.set_index("scheduler").loc[scheduler or results["scheduler"].iloc[-1]]
    stock_s = [run["wait_s"].mean() for run in real_runs(name)]
    played = [play(recording, scheduler, changes) for _ in range(runs)]
    mean_s = pd.concat(played).mean()
    rows = {
        "Mean wait of the stock runs, s": listed(stock_s),
        "Predicted": listed([predicted["mean_wait_s"]]),
        "Real": listed(waits_s.mean() for waits_s in played),
        "Real against stock": f"{mean_s / fmean(stock_s) - 1:+.1%}",
        "Real against predicted": f"{mean_s / predicted['mean_wait_s'] - 1:+.1%}",
        "Longest wait of the stock runs, s": listed(run["wait_s"].max() for run in real_runs(name)),
        "Longest, predicted": listed([predicted["max_wait_s"]]),
        "Longest, real": listed(waits_s.max() for waits_s in played),
    }
    publish_rows(f"slurm-live-{name}", rows.items(), f"`{name}`", "Result")


if __name__ == "__main__":
    typer.run(main)
