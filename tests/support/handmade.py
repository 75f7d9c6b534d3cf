"""Schedules written out by hand, with power summed host by host."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from noctule.model.platform import Frequency, NodeGroup, Platform, Sleep
from noctule.model.scenario import Outages, Scenario, Site
from noctule.model.schedule import Outcome, Power, Schedule
from noctule.model.workload import Workload

ROUND = NodeGroup("round", 100, (Frequency(1, 200), Frequency(0.5, 150)), Sleep(10, 5, 120, 20, 120))


class Attempt(NamedTuple):
    job: int
    start_s: float
    end_s: float
    hosts: tuple
    outcome: Outcome = Outcome.COMPLETED
    lost_s: float = 0.0
    overhead_s: float = 0.0
    level: int = 0


def handmade(
    jobs,
    attempts,
    platform=None,
    *,
    rejected=None,
    switches=(),
    retunes=(),
    outages=(),
    dependencies=None,
    predictions=None,
    **site,
):
    """`jobs` holds a workload's columns, and `switches` rows of (time, first node, end node, power)."""
    platform = platform or Platform.uniform(4, group=ROUND)
    table = pd.DataFrame(jobs)
    table = table if "job_id" in table else table.assign(job_id=table.index + 1)
    edges = None if dependencies is None else np.array(dependencies)
    workload = Workload.from_table(table, "handmade", dependencies=edges)
    down = Outages(*map(np.array, zip(*outages, strict=True))) if outages else Outages()
    attempts = sorted((Attempt(*attempt) for attempt in attempts), key=lambda attempt: attempt.start_s)
    groups = [platform.groups[platform.node_group[node]] for node in platform.host_node]

    def busy_w(host):
        return groups[host].frequencies[0].busy_w / groups[host].hosts_per_node

    rows, ranges = [], []
    for number, attempt in enumerate(attempts):
        first_range = len(ranges)
        for host in attempt.hosts:
            if len(ranges) > first_range and ranges[-1][1] == host:
                ranges[-1][1] += 1
            else:
                ranges.append([host, host + 1])
        row = attempt._asdict() | {"first_range": first_range, "end_range": len(ranges)}
        row["attempt"] = sum(earlier.job == attempt.job for earlier in attempts[:number])
        row["energy_j"] = sum(map(busy_w, attempt.hosts)) * (attempt.end_s - attempt.start_s)
        rows.append(row | {"outcome": int(attempt.outcome)})

    steps = []
    for now in sorted(
        {0, *(time for each in attempts for time in each[1:3]), *(each[0] for each in switches)}
    ):
        step = dict.fromkeys(("jobs_w", "idle_w", "asleep_w", "switching_w"), 0.0)
        step |= dict.fromkeys(("computing", "asleep", "switching_on", "switching_off"), 0)
        busy = {host for each in attempts if each.start_s <= now < each.end_s for host in each.hosts}
        for host, (node, group) in enumerate(zip(platform.host_node, groups, strict=True)):
            entered = [power for time, first, end, power in switches if time <= now and first <= node < end]
            power = entered[-1] if entered else Power.ON
            if host in busy:
                step["jobs_w"] += busy_w(host)
                step["computing"] += 1
            elif power == Power.ON:
                step["idle_w"] += group.idle_w / group.hosts_per_node
            else:
                asleep = power == Power.ASLEEP
                watts = group.sleep.asleep_w if asleep else group.sleep.switch_on_w
                step["asleep_w" if asleep else "switching_w"] += watts / group.hosts_per_node
                step[power.name.lower()] += 1
        steps.append({"time_s": float(now), **step})
    power = pd.DataFrame(steps)
    draw_w = power.filter(like="_w").sum(axis=1).to_numpy()

    unknown = dict.fromkeys(("low_s", "high_s", "power_w"), np.nan)
    return Schedule(
        Scenario(Site(platform, **site), workload, down),
        pd.DataFrame(rows).drop(columns="hosts").astype({"start_s": float, "end_s": float}),
        np.array(ranges, np.int32),
        rejected or {},
        power,
        pd.DataFrame(list(switches), columns=["time_s", "first_node", "end_node", "power"]),
        pd.DataFrame(list(retunes), columns=["time_s", "job", "level"]),
        pd.DataFrame({"estimate_s": workload.jobs["limit_s"], **unknown, **(predictions or {})}),
        float((draw_w[:-1] * np.diff(power["time_s"])).sum()),
        0.0,
    )
