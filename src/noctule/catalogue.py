"""Finds schedulers, platforms, workloads and experiments by name."""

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
    path = Path(name_or_path).expanduser()
    if isinstance(name_or_path, str) and name_or_path in known:
        return known[name_or_path]
    if path.is_file():
        return path
    if path.is_dir():
        raise InputError(f"{path} is a folder, not a file")
    if path.suffix or len(path.parts) > 1:
        raise InputError(f"{path}: no such file")
    raise unknown(folder.removesuffix("s"), str(name_or_path), known)
