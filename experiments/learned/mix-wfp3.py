"""The same mix of heuristic parts, around WFP3."""

from dataclasses import replace
from pathlib import Path

from noctule.policies import Wfp3
from noctule.policies.loading import load_scheduler

scheduler = replace(load_scheduler(Path(__file__).with_name("mix-saf.py")), order=Wfp3())
