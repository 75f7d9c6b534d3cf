"""How a deployment stands, and how its rounds have gone."""

import json
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any

from noctule.deploy.deployment import Deployment
from noctule.deploy.rounds import LOG_FILE
from noctule.errors import NoctuleError


def read_rounds(folder: Path, last: int | None = None) -> list[dict[str, Any]]:
    rounds = []
    if (folder / LOG_FILE).exists():
        with (folder / LOG_FILE).open("rb") as file:
            for line in deque(file, maxlen=last):
                with suppress(ValueError):  # Cut short by a kill or a full disk.
                    rounds.append(json.loads(line))
    return rounds


def status(deployment: Deployment) -> str:
    mode = "live" if deployment.live else "in shadow mode: it only logs what it would do"
    label = deployment.changes[-1]["scheduler"]
    lines = [f"Version {deployment.version}, {label}, for {deployment.target}, {mode}."]
    try:
        if left_out := deployment.bundle().left_out:
            lines.append(f"Only its predictor and order are deployed. Left out: {', '.join(left_out)}.")
    except (NoctuleError, OSError) as error:
        lines.append(f"Its bundle cannot be used: {error}")
    if rounds := read_rounds(deployment.folder, last=100):
        reasons = list(filter(None, (each.get("fallback") or each.get("left_to_stock") for each in rounds)))
        lines.append(f"The policy ordered {len(rounds) - len(reasons)} of the last {len(rounds)} rounds.")
        lines += [f"The last that it did not: {reason}" for reason in reasons[-1:]]
    lines.append(f"Log: {deployment.folder / LOG_FILE}")
    return "\n".join(lines)
