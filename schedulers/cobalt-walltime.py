"""Cobalt's walltime adjustment: WFP3 and EASY on limits scaled by what the user's jobs used."""

from noctule.policies import Scheduler, WalltimeAdjustment, Wfp3

scheduler = Scheduler(predict=WalltimeAdjustment(), order=Wfp3())
