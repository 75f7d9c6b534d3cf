"""HARMONIC, with the same weights, at the resilience end of its front."""

from pathlib import Path

from noctule.policies.loading import load_scheduler

scheduler = load_scheduler(
    Path(__file__).with_name("harmonic.py"),
    {"order.performance": 0, "order.energy": 0, "order.resilience": 1},
)
