"""Measures a campaign's speed-up on two workers, and its overhead on a thousand short runs.

    python analysis/campaign_speed.py speed-up [--runs 120] [--jobs 150000]
    python analysis/campaign_speed.py overhead [--workers 1]

These are wall-clock figures: take them on an idle machine with at least two cores.
"""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import typer

from noctule.campaigns.campaign import run_campaign
from noctule.catalogue import resolve
from noctule.reports import write_report
from noctule.study.runs import run

app = typer.Typer(add_completion=False)


@app.command()
def speed_up(runs: int = 120, jobs: int = 150_000) -> None:
    """Times the whole command, with Ray's start and the report, on one worker and on two."""
    run(jobs="0:100")  # Compiles the engine, if it must.
    with tempfile.TemporaryDirectory() as scratch:
        model = resolve("workloads", "synthetic", ".model.toml").read_text()
        Path(scratch, "long.model.toml").write_text(re.sub(r"(?m)^jobs = .*", f"jobs = {jobs}", model))
        file = Path(scratch, "campaign.toml")
        file.write_text(f'workloads = "long.model.toml"\nschedulers = "easy"\nseeds = {list(range(runs))}\n')
        elapsed_s, tables = {}, set()
        for workers in (1, 2):
            with tempfile.TemporaryDirectory() as out:
                command = [Path(sys.executable).with_name("noctule"), "campaign", file, "--out", out]
                started_s = time.perf_counter()
                subprocess.run([*command, f"--workers={workers}"], check=True, stdout=subprocess.DEVNULL)
                elapsed_s[workers] = time.perf_counter() - started_s
                tables.add(Path(out, "results.csv").read_bytes())
    one_s, two_s = elapsed_s.values()
    print(f"{runs} runs of {one_s / runs:.2f} s: {one_s:.1f} s on one worker, {two_s:.1f} s on two")
    print(f"Speed-up {one_s / two_s:.2f}; results.csv {'is the same' if len(tables) == 1 else 'DIFFERS'}")


@app.command()
def overhead(workers: int = 1) -> None:
    """The share of 1,000 runs of 500 jobs that is spent outside reading, simulating and writing."""
    run(jobs="0:100")
    table = {"schedulers": ["easy", "f1", "fcfs", "saf", "wfp3"], "windows": "8x500", "seeds": range(25)}
    with tempfile.TemporaryDirectory() as out:
        started_s = time.perf_counter()
        campaign = run_campaign(table, out, workers=workers, report=False)
        runs_s = time.perf_counter() - started_s
        write_report(out)
        report_s = time.perf_counter() - started_s - runs_s
    busy_s = campaign.busy_s / workers
    print(f"{len(campaign.results):,} runs in {runs_s:.1f} s, and the report in {report_s:.1f} s")
    print(f"Overhead {1 - busy_s / runs_s:.1%}, or {1 - busy_s / (runs_s + report_s):.1%} with the report")


if __name__ == "__main__":
    app()
