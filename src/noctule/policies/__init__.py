"""The parts that schedulers are made of. Each is imported, and compiled, only when it is asked for."""

from importlib import import_module
from typing import Any

_HOMES = {
    "noctule.model.decision": ("Decision", "Need", "Policy", "Start"),
    "noctule.model.view": ("Job", "View"),
    ".cobalt.alarms": ("AvoidAlarms", "LearnedAlarms", "SimulatedAlarms"),
    ".cobalt.balance": ("Balanced",),
    ".cobalt.bandwidth": ("WithinBandwidth",),
    ".cobalt.partitions": ("PairSiblings", "Partitions"),
    ".cobalt.peaks": ("PeakKnapsack", "PowerOffPeak"),
    ".cobalt.window": ("Window",),
    ".conservative": ("Conservative",),
    ".dispatch.best_fit": ("BestFit",),
    ".dispatch.planning": ("Cp", "CpHybrid"),
    ".dispatch.ranks": ("ListRank", "QueuePriority"),
    ".easy": ("Easy",),
    ".fairshare": ("FairShare",),
    ".frequencies": ("FixedFrequency", "SlowIntoSlack"),
    ".graph.groups": ("LearnedGroups",),
    ".graph.headroom": ("Headroom",),
    ".graph.order": ("GraphOrder", "PreferenceOrder"),
    ".graph.power": ("LearnedFrequency", "LearnedSleep"),
    ".graph.uncertain": ("LearnedRisk", "ShowForecasts"),
    ".karma": ("Karma",),
    ".knowledge": ("KnowledgeBased",),
    ".orders": ("Regressed", "Score", "Shortest", "SmallestArea", "Unicef", "Wfp3"),
    ".placement": ("Compact", "Efficient"),
    ".power_prediction": ("PowerHistory",),
    ".prediction": ("Oracle", "PowerOracle"),
    ".predictors.adjustment": ("WalltimeAdjustment",),
    ".predictors.boosted": ("BoostedQuantiles",),
    ".predictors.user_average": ("UserAverage",),
    ".recovery": ("Checkpoint", "Requeue"),
    ".scheduler": ("Scheduler",),
    ".sleep": ("SleepWhenIdle", "WakeAhead", "WarmReserve"),
    ".uncertainty.holding": ("AwaitSoundNodes",),
    ".uncertainty.risk": ("RiskCheckpoint", "RiskPlacement"),
    ".uncertainty.run_time": ("Probabilistic",),
    ".unreserved": ("Greedy", "NoBackfill"),
    ".workflows.critical_path": ("CriticalPath",),
    ".workflows.images": ("NearImage",),
    ".workflows.mols": ("EarliestFinish", "Mols"),
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}
__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOME_OF[name], __name__), name)
