"""Reads a job log of any format."""

from pathlib import Path

from noctule.formats.batsim_workload import parse_batsim_workload
from noctule.formats.files import parse_json, read_text
from noctule.formats.swf import parse_swf
from noctule.model.workload import Workload


def read_workload(path: Path, *, flops: float = 1e9) -> Workload:
    text = read_text(path)
    if text.lstrip()[:1] in ("{", "["):
        return parse_batsim_workload(parse_json(text, path), path, flops)
    return parse_swf(text, path)
