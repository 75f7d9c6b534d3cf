"""EASY, with placement and checkpoints that follow each node's learned failure rate."""

from noctule.policies import RiskCheckpoint, RiskPlacement, Scheduler

scheduler = Scheduler(place=RiskPlacement(), recover=RiskCheckpoint())
