"""What a result depends on: the contents of files, and the version of the code."""

import hashlib
import json
import os
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import noctule
from noctule.batsim.process import command_for

_PACKAGE = Path(noctule.__file__).parent
_NO_PART_IN_A_RUN = ("builtin", "campaigns", "cli", "deploy", "loop", "reports")
_LIBRARIES = ("numba", "numpy", "ortools", "pandas", "pyarrow", "scikit-learn", "scipy")
_SYSTEM_FOLDERS = (sysconfig.get_path("stdlib"), "/dev", "/etc", "/proc", "/sys", "/usr/share")
_CACHE_SUFFIXES = (".pyc", ".nbi", ".nbc")

_watchers: list[set[str]] = []


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()


def checksum(path: Path) -> str | None:
    """None if there is no such file."""
    if not path.is_file():
        return None
    status = path.stat()
    return _checksum(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=4096)
def _checksum(path: Path, _stamp: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def code_version(simulator: str) -> str:
    """Changes with any source line, library or Batsim that takes part in a run."""
    sources = {
        name.as_posix(): checksum(path)
        for path in _PACKAGE.rglob("*.py")
        if (name := path.relative_to(_PACKAGE)).parts[0] not in _NO_PART_IN_A_RUN
    }
    libraries = {name: version(name) for name in _LIBRARIES}
    return digest([sources, libraries, sys.version_info[:2], simulator == "batsim" and _batsim_version()])


def _batsim_version() -> str:
    command = command_for()
    said = subprocess.run([*command, "--version"], capture_output=True, text=True).stdout
    return f"{Path(command[-1]).name} {said}"


def is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113  (Path's own method fails on text too long for a name.)


def absolute(path: Path) -> Path:
    """Without `..`, and with the file's own name even if it is a link: names carry meaning."""
    return path.parent.resolve() / path.name


@contextmanager
def watching_reads() -> Iterator[set[Path]]:
    """Yields a set that, after the block, holds the user's files that Python read or imported in it."""
    _install_hook()
    names: set[str] = set()
    files: set[Path] = set()
    _watchers.append(names)
    try:
        yield files
    finally:
        _watchers.pop()
    paths = (Path(name) for name in names if not is_library(name))
    files.update(absolute(path) for path in paths if path.is_file())


def is_library(name: str) -> bool:
    """Whether a file belongs to Noctule's code, to a library or to the system, and not to a study."""
    if name.endswith(_CACHE_SUFFIXES):
        return True
    if name.startswith(f"{_PACKAGE}/"):
        return not name.startswith(f"{_PACKAGE}/builtin/")
    installed = "/site-packages/" in name or "/dist-packages/" in name
    return installed or name.startswith(tuple(f"{folder}/" for folder in _SYSTEM_FOLDERS))


@cache
def _install_hook() -> None:
    sys.addaudithook(_note_read)


def _note_read(event: str, arguments: tuple[Any, ...]) -> None:
    if not _watchers:
        return
    if event == "exec":  # An import that is served from bytecode never opens its source.
        _watchers[-1].add(arguments[0].co_filename)
    elif event == "open" and not isinstance(arguments[0], int) and not arguments[2] & os.O_ACCMODE:
        _watchers[-1].add(os.fsdecode(arguments[0]))
