"""One scheduling round: asks the policy for an order, under a deadline, and logs what came of it."""

import json
import logging
import os
import pwd
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from logging.handlers import RotatingFileHandler
from pathlib import Path
from types import TracebackType
from typing import Self

from noctule.deploy.deployment import Deployment
from noctule.deploy.snapshot import Snapshot
from noctule.errors import NoctuleError, PolicyError

LOG_FILE = Path("log/rounds.jsonl")
LOGGED_JOBS = 100


def log_round(folder: Path, **fields: object) -> None:
    """Appends one line. A full disk goes to standard error, and never stops the scheduling."""
    line = json.dumps({"time": datetime.now(UTC).isoformat(timespec="seconds"), **fields})
    handler = RotatingFileHandler(folder / LOG_FILE, maxBytes=20 << 20, backupCount=4, delay=True)
    handler.emit(logging.makeLogRecord({"msg": line}))
    with suppress(OSError):  # The handler has reported it already.
        handler.close()


def explain(error: BaseException) -> str:
    return str(error) if isinstance(error, NoctuleError) else f"{type(error).__name__}: {error}"


def start_worker(python: str, bundle: Path, *, warm_up: bool = False) -> subprocess.Popen[str]:
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    if not os.access(environment.get("HOME", ""), os.W_OK):  # OAR keeps the home of whoever started it.
        environment["HOME"] = pwd.getpwuid(os.geteuid()).pw_dir
    command = [python, "-E", "-P", "-m", "noctule.deploy.worker", str(bundle), *["--warm-up"] * warm_up]
    stream = subprocess.DEVNULL if warm_up else subprocess.PIPE
    return subprocess.Popen(
        command,
        stdin=stream,
        stdout=stream,
        stderr=stream,
        encoding="utf-8",
        errors="replace",
        env=environment,
        start_new_session=warm_up,
    )


def ask(worker: subprocess.Popen[str], snapshot: Snapshot, patience_s: float | None) -> list[int]:
    """Some or all of the waiting jobs, in the policy's order."""
    answer, complaint = worker.communicate(json.dumps(snapshot), timeout=patience_s)
    if worker.returncode:
        last_words = complaint.strip().splitlines()[-1:]
        raise PolicyError(last_words[0] if last_words else f"the policy ended with code {worker.returncode}")
    order: list[int] = json.loads(answer)
    if len(set(order)) < len(order) or not set(order) <= {job.job_id for job in snapshot.waiting}:
        raise PolicyError("the policy's order repeats a job, or names one that is not waiting")
    return order


def merge(arrival: Sequence[int], ranked: Sequence[int]) -> list[int]:
    """Every job of `arrival`. Those without a rank keep their place, so they reach the head in turn."""
    present = set(arrival)
    ordered = [job for job in ranked if job in present]
    has_rank, upcoming = set(ordered), iter(ordered)
    return [next(upcoming) if job in has_rank else job for job in arrival]


class Round:
    """A context that starts the policy at once, so that it loads while the caller reads the queue.

    An error in the block is logged as a fallback, and goes no further.
    """

    def __init__(self, deployment: Deployment, **evidence: object) -> None:
        self.deployment = deployment
        self.evidence = {"mode": deployment.mode, "version": deployment.version} | evidence
        self._began_s = time.monotonic()
        self._bundle = deployment.bundle_folder(deployment.version)
        self._worker: subprocess.Popen[str] | None = None

    def __enter__(self) -> Self:
        try:
            self._worker = start_worker(self.deployment.python, self._bundle)
        except OSError as error:
            self.evidence["fallback"] = explain(error)
        return self

    @property
    def time_left_s(self) -> float:
        return self.deployment.deadline_s - (time.monotonic() - self._began_s)

    def rank(self, snapshot: Snapshot) -> list[int] | None:
        """Every waiting job in the policy's order, or None if the policy gave none in time."""
        self.evidence["waiting"] = len(snapshot.waiting)
        if self._worker is None:
            return None
        try:
            ranked = ask(self._worker, snapshot, self.time_left_s)
        except subprocess.TimeoutExpired:
            self.evidence["fallback"] = f"no answer within the deadline of {self.deployment.deadline_s:g} s"
            # If the cause is an empty cache of compiled code, no round would ever have the time to fill it.
            start_worker(self.deployment.python, self._bundle, warm_up=True)
            return None
        except Exception as error:
            self.evidence["fallback"] = explain(error)
            return None
        order = merge([job.job_id for job in snapshot.waiting], ranked)
        self.evidence |= {"unranked": len(order) - len(ranked), "order": order[:LOGGED_JOBS]}
        return order

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> bool:
        if self._worker:
            with self._worker:
                self._worker.kill()
        if error:
            self.evidence["fallback"] = explain(error)
        log_round(self.deployment.folder, **self.evidence, took_s=round(time.monotonic() - self._began_s, 3))
        return isinstance(error, Exception)
