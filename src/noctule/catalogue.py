"""Finds schedulers, platforms, workloads and experiments by name."""

import os
from pathlib import Path
from typing import Literal

from noctule.errors import InputError, unknown

Folder = Literal["schedulers", "platforms", "workloads", "experiments"]

_PACKAGE = Path(__file__).parent
# A wheel carries the study folders inside the package; a checkout has them at its root.
BUILTIN = _PACKAGE / "builtin" if (_PACKAGE / "builtin").is_dir() else _PACKAGE.parents[1]


def entries(folder: Folder, *suffixes: str) -> dict[str, Path]:
    """Files by name. The current folder's hide the built-in ones, and earlier suffixes hide later ones."""
    found: dict[str, Path] = {}
    for root in (Path.cwd(), BUILTIN):
        for suffix in suffixes:
            for path in sorted((root / folder).glob(f"[!_.]*{suffix}")):
                found.setdefault(path.name.removesuffix(suffix), path)
    return found


def resolve(folder: Folder, name_or_path: str | Path, *suffixes: str) -> Path:
    """The file that a user means by a catalogue name or a path."""
    known = entries(folder, *suffixes)
    if isinstance(name_or_path, str) and name_or_path in known:
        return known[name_or_path]
    if is_path(name_or_path):
        return user_file(name_or_path)
    raise unknown(folder.removesuffix("s"), str(name_or_path), known)


def is_path(name: str | Path) -> bool:
    """Whether it can only be meant as a path, and not as a name in the catalogue."""
    path = expanded(name)
    return bool(path.suffix or len(path.parts) > 1 or os.path.lexists(path))


def user_file(name: str | Path) -> Path:
    """The file that a user names, or an error that says what is there instead."""
    if is_file(path := expanded(name)):
        return path
    if not os.path.exists(path):  # noqa: PTH110
        raise InputError(f"{path}: no such file")
    raise InputError(f"{path} is a {'folder' if path.is_dir() else 'pipe or a device'}, not a file")


def expanded(name: str | Path) -> Path:
    return Path(os.path.expanduser(name))  # noqa: PTH111  (Path's own method fails on an unknown user.)


def is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113  (Path's own method fails on text too long for a name.)
