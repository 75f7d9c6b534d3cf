"""What a Slurm site has configured beyond its nodes and rules: how it orders, plans and saves power."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf
from typing import Any, NamedTuple

import numpy as np

_WEEK_S = 7 * 86_400.0


@dataclass(frozen=True)
class SlurmSettings:
    """Under Slurm's own names, with the defaults of Slurm 25.11.

    Every duration is in seconds, whatever unit slurm.conf has for it. Words are in lower case.
    """

    SLURM_VERSION: str = "25.11"
    Epilog: str = ""
    SchedulerType: str = "sched/backfill"
    SelectType: str = "select/cons_tres"
    SelectTypeParameters: frozenset[str] = frozenset({"cr_core_memory"})
    AccountingStorageEnforce: frozenset[str] = frozenset()
    DefMemPerCPU: int = 0
    DefMemPerNode: int = 0

    PriorityType: str = "priority/multifactor"
    PriorityFlags: frozenset[str] = frozenset()
    PriorityFavorSmall: bool = False
    PriorityCalcPeriod: float = 300.0
    PriorityDecayHalfLife: float = _WEEK_S
    PriorityMaxAge: float = _WEEK_S
    PriorityWeightAge: int = 0
    PriorityWeightAssoc: int = 0
    PriorityWeightFairshare: int = 0
    PriorityWeightJobSize: int = 0
    PriorityWeightPartition: int = 0
    PriorityWeightQOS: int = 0
    PriorityWeightTRES: Mapping[str, float] = field(default_factory=dict)  # By cpu, mem, node or gres/gpu.
    FairShareDampeningFactor: int = 1

    PreemptType: str = "preempt/none"
    PreemptMode: frozenset[str] = frozenset({"off"})
    PreemptExemptTime: float = 0.0
    JobRequeue: bool = True

    SuspendTime: float = inf
    SuspendExcNodes: str = ""  # These two keep their letter case.
    SuspendExcParts: str = ""

    # Those of SchedulerParameters. A count of 0 sets no limit, and an interval of inf turns its loop off.
    default_queue_depth: int = 100
    partition_job_depth: int = 0
    sched_interval: float = 60.0
    sched_max_job_start: int = 0
    batch_sched_delay: float = 3.0
    defer: bool = False
    assoc_limit_stop: bool = False
    bf_interval: float = 30.0
    bf_window: float = 86_400.0
    bf_resolution: float = 60.0
    bf_max_job_test: int = 500
    bf_node_space_size: int = 0  # 0 stands for bf_max_job_test.
    bf_max_job_start: int = 0
    bf_max_job_user: int = 0
    bf_max_job_part: int = 0
    bf_max_job_user_part: int = 0
    bf_max_job_assoc: int = 0
    bf_job_part_count_reserve: int = 0
    bf_min_prio_reserve: int = 0
    bf_min_age_reserve: float = 0.0

    @property
    def weights(self) -> dict[str, int]:
        """By what follows PriorityWeight, in lower case. Those of the resources are summed."""
        return {
            name.removeprefix("PriorityWeight").lower(): int(
                sum(value.values()) if name.endswith("TRES") else value
            )
            for name, value in vars(self).items()
            if name.startswith("PriorityWeight")
        }

    @property
    def decay(self) -> float:
        """What is left of usage after a second, by Slurm's own approximation."""
        return 1 - 0.693 / self.PriorityDecayHalfLife if self.PriorityDecayHalfLife else 1.0


@dataclass(frozen=True)
class Association:
    """An account, or a user in an account."""

    account: str
    user: str = ""
    partition: str = ""
    parent: str = ""  # Of an account's own row. Only the root has none.
    shares: int | None = 1  # None stands for `parent`.
    priority: int = 0
    default_qos: str = ""
    usage: float | None = None  # The RawUsage of `sshare`, on the day that it was run.


@dataclass(frozen=True)
class Qos:
    priority: int = 0
    usage_factor: float = 1.0
    grace_s: float = 0.0


@dataclass(frozen=True)
class PartitionSettings:
    job_factor: int = 1
    billing_weights: Mapping[str, float] = field(default_factory=dict)  # Of a cpu, a MiB of mem, and so on.
    default_time_s: float = inf  # DefaultTime, or else MaxTime.
    default_cpu_memory_mb: int = 0
    default_node_memory_mb: int = 0
    grace_s: float = 0.0
    suspend_s: float | None = None  # None leaves it to SuspendTime.
    least_loaded: bool = False


@dataclass(frozen=True)
class SlurmSite:
    settings: SlurmSettings = field(default_factory=SlurmSettings)
    partitions: Mapping[str, PartitionSettings] = field(default_factory=dict)
    qos: Mapping[str, Qos] = field(default_factory=dict)
    associations: tuple[Association, ...] = ()  # With the root, and with users who ran nothing.
    unmodelled: tuple[str, ...] = ()  # What the site has set that affects scheduling, and is left out.
    booted_s: float = 0.0  # The Unix time at which the controller last started, if it is known.
    # By account, user and partition: what fair share remembers at the run's time 0.
    earlier_usage: Mapping[tuple[str, str, str], float] = field(default_factory=dict)


class Request(NamedTuple):
    """What Slurm weighs and bills a job by. The amounts may be arrays, for many jobs at once."""

    partition: str
    qos: str
    gpu_type: str
    cpus: Any
    nodes: Any
    gpus: Any
    memory_mb: Any

    @property
    def resources(self) -> dict[str, Any]:
        gpus = dict.fromkeys(("gres/gpu", f"gres/gpu:{self.gpu_type.lower()}"), self.gpus)
        return {"cpu": self.cpus, "node": self.nodes, "mem": self.memory_mb, **gpus}


def billing(site: SlurmSite, settings: SlurmSettings, request: Request) -> Any:
    """What a second of it adds to the usage of its association."""
    weights = site.partitions.get(request.partition, PartitionSettings()).billing_weights or {"cpu": 1.0}
    costs = [weights.get(name, 0) * amount for name, amount in request.resources.items()]
    cost = np.max(costs, axis=0) if "max_tres" in settings.PriorityFlags else sum(costs)
    return cost * site.qos.get(request.qos, Qos()).usage_factor
