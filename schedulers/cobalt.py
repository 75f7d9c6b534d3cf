"""Cobalt's schemes together. Each cost counts where the site has it: midplanes, failures, a price, I/O."""

from noctule.policies import (
    AvoidAlarms,
    Balanced,
    Checkpoint,
    LearnedAlarms,
    Partitions,
    PeakKnapsack,
    PowerHistory,
    Scheduler,
    WalltimeAdjustment,
    Window,
    WithinBandwidth,
)

scheduler = Scheduler(
    predict=(WalltimeAdjustment(), PowerHistory(coverage=0.5), LearnedAlarms()),
    order=(Balanced(), Window()),
    admit=(PeakKnapsack(budget=0.9, guard_s=6 * 3600), WithinBandwidth()),
    place=(Partitions(everywhere=False), AvoidAlarms()),
    recover=Checkpoint(),
)
