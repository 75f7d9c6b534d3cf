"""harmonic without its models of run time and failure: no forecasts, and checkpoints at Daly's interval."""

from dataclasses import replace

from noctule.policies import Checkpoint, Compact, LearnedGroups
from noctule.policies.loading import load_scheduler

harmonic = load_scheduler("harmonic")

scheduler = replace(
    harmonic, predict=(), order=harmonic.order[0], place=(LearnedGroups(), Compact()), recover=Checkpoint()
)
