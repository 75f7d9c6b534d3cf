"""The JSON files that a deployment keeps, each with a format version."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from noctule.errors import InputError
from noctule.storage import atomically

FORMAT = 1


def write_record(path: Path, fields: Mapping[str, object]) -> None:
    with atomically(path) as draft, draft.open("w", encoding="utf-8") as file:
        json.dump({"format": FORMAT, **fields}, file, indent=2)
        file.write("\n")
        file.flush()
        os.fsync(file.fileno())


def read_record(path: Path, *required: str) -> dict[str, Any]:
    try:
        fields: dict[str, Any] = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from error
    if not isinstance(fields, dict) or "format" not in fields:
        raise InputError(f"{path} is damaged: it names no format")
    if (found := fields.pop("format")) != FORMAT:
        raise InputError(f"{path} has format {found}, and this release of Noctule reads format {FORMAT}")
    if missing := [name for name in required if name not in fields]:
        raise InputError(f"{path} is damaged: it lacks {', '.join(missing)}")
    return fields
