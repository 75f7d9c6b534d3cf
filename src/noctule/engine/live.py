"""The engine's bookkeeping for a machine whose events come from outside: Batsim or a real batch system."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from noctule.engine.event_loop import next_instant_s
from noctule.engine.execution import end_at
from noctule.engine.external_events import adopt, replay, submit_due
from noctule.engine.intake import JobColumns
from noctule.engine.simulation import Simulation
from noctule.errors import InputError
from noctule.model.codes import Status
from noctule.model.decision import Policy
from noctule.model.scenario import Site
from noctule.model.tables.bitsets import has_all, to_bits, to_ranges
from noctule.model.view import Job
from noctule.policies.framework.folding import stop_folding


class Round(NamedTuple):
    started: list[Job]  # Each knows its hosts.
    waiting: list[Job]  # In the scheduler's order.


class Live(Simulation):
    """Jobs end when `report_end` says so. Times are on the run's clock, which starts at 0.

    A process that starts afresh calls `remember`, `add_jobs`, `catch_up` and `adopt`, then `decide`.
    """

    def __init__(self, site: Site, policy: Policy | None = None, jobs: int = 0) -> None:
        super().__init__(site, jobs)
        self.engine.follows = True
        if policy:
            self.bind(policy)

    def remember(self, columns: JobColumns, end_s: Sequence[float]) -> None:
        """Shows the parts jobs that have ended, in order of submission and with their `run_s`."""
        jobs = np.array(self.add_jobs(columns), np.int64)
        submit_s = self.engine.future.submit_s[jobs]
        time_s = np.concatenate((submit_s, np.maximum(end_s, submit_s)))
        order = np.argsort(time_s, kind="stable")
        with self._catching():
            replay(self.engine, time_s[order], np.tile(jobs, 2)[order])
        if self.bound.error:
            raise self.bound.error

    def catch_up(self, now_s: float) -> None:
        """Queues the jobs submitted by now, without the rounds that their arrivals would have caused."""
        submit_due(self.engine, float(now_s))

    def adopt(self, job: int, start_s: float, hosts: Iterable[int]) -> None:
        """Takes a queued job as running on those hosts since that time."""
        held = np.zeros(self.state.hosts.count, np.bool_)
        held[list(hosts)] = True
        ranges = to_ranges(to_bits(held))
        free = all(has_all(self.state.hosts.free, first, end) for first, end in ranges.tolist())
        if (
            not free
            or held.sum() != self.state.jobs.size[job]
            or self.state.jobs.status[job] != Status.WAITING
        ):
            raise InputError(
                f"job {self.view.jobs[job].id} cannot be running on the hosts that it is said to"
            )
        stop_folding(self.state)
        adopt(self.engine, job, float(start_s), ranges)

    def report_end(self, job: int, end_s: float, reached_limit: bool = False) -> None:
        self.engine.future.overruns[job] |= reached_limit
        end_at(self.engine, job, max(round(float(end_s), 6), self.state.now_s))

    def set_down(self, nodes: Sequence[int], time_s: float, down: bool = True) -> None:
        times, never = np.full(len(nodes), time_s), np.full(len(nodes), math.inf)
        self.add_outages(nodes, *((times, never) if down else (never, times)))

    @property
    def next_instant_s(self) -> float:
        """When a timer, boot, outage or known arrival next needs `advance`."""
        return next_instant_s(self.engine)

    def decide(self, now_s: float) -> Round:
        """Plays all that is due, and a round now."""
        attempts, plan = self.engine.attempts, self.state.plan
        before = attempts.count
        plan.replan_s = min(plan.replan_s, now_s)
        self.advance(now_s)
        jobs = self.view.jobs
        return Round([jobs[job] for job in attempts.job[before : attempts.count]], self.view.waiting)
