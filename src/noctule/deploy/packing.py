"""Makes a bundle of a scheduler file and the files that it reads."""

import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from noctule.catalogue import resolve
from noctule.deploy.as_deployed import DEPLOYED_SLOTS, unpack
from noctule.deploy.bundle import MANIFEST, Bundle, checksum
from noctule.deploy.records import write_record
from noctule.deploy.screening import history_jobs, left_out, screened
from noctule.errors import InputError
from noctule.policies.loading import load_scheduler, options

PICKLE_SUFFIXES = {".ckpt", ".joblib", ".pickle", ".pkl", ".pt", ".pth"}
_listeners: list[set[Path]] = []


def pack(
    scheduler: str | Path, settings: Mapping[str, object], folder: Path, label: str | None = None
) -> Bundle:
    """Fills a new folder. What lies beside the scheduler keeps its place, so that the copy finds it."""
    source = resolve("schedulers", scheduler, ".py").resolve()
    with _files_opened() as opened:
        policy = load_scheduler(source, settings)
    policy = screened(policy, source.stem)
    named = {key: path.resolve() for key, path in options(policy).items() if isinstance(path, Path)}
    installed = (Path(sys.prefix), Path(sys.base_prefix), Path(__file__).parents[1])
    own = {path for path in opened if not any(map(path.is_relative_to, installed)) and path.suffix != ".pyc"}
    beside = (path for path in {source, *own, *named.values()} if path.is_relative_to(source.parent))
    copies = {str(path.relative_to(source.parent)): path for path in beside if path.is_file()}
    file_settings = {}
    for key, path in named.items():
        if key.partition(".")[0] in DEPLOYED_SLOTS or key in settings:
            file_settings[key] = next((n for n, p in copies.items() if p == path), f"{key}/{path.name}")
            copies[file_settings[key]] = path
    # A setting has replaced these, but the scheduler's file may check that they exist.
    for path in (value.resolve() for value in options(source).values() if isinstance(value, Path)):
        if path.is_file() and path.is_relative_to(source.parent):
            copies[str(path.relative_to(source.parent))] = path

    for name, path in copies.items():
        if _is_pickle(path) or name == MANIFEST:
            raise InputError(
                f"{path} cannot go into a bundle, which holds no pickle and has its own {MANIFEST}"
            )
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / name)
    shown = (f"{key}={named[key].name if key in named else value}" for key, value in settings.items())
    bundle = Bundle(
        folder,
        label or " ".join([source.stem, *shown]),
        source.name,
        {key: _plain(value) for key, value in settings.items() if key not in named},
        file_settings,
        {name: checksum(folder / name) for name in sorted(copies)},
        left_out(policy),
        history_jobs(policy),
    )
    manifest = {key: value for key, value in asdict(bundle).items() if key != "folder"}
    write_record(folder / MANIFEST, manifest | {"digest": bundle.digest, "noctule": version("noctule")})
    unpack(Bundle.read(folder))
    return bundle


def _plain(value: object) -> object:
    """Numbers as text, which is how the command line gives them, and the only form of `inf` in JSON."""
    return str(value) if isinstance(value, int | float) else value


def _is_pickle(path: Path) -> bool:
    content = path.read_bytes()
    framed = content.startswith(b"\x80") and content.endswith(b".") and path.suffix != ".safetensors"
    return framed or path.suffix in PICKLE_SUFFIXES


@cache
def _listen() -> None:
    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if _listeners and event == "open" and not isinstance(arguments[0], int):
            _listeners[-1].add(Path(os.path.realpath(os.fsdecode(arguments[0]))))

    sys.addaudithook(hear)  # It cannot be removed again.


@contextmanager
def _files_opened() -> Iterator[set[Path]]:
    _listen()
    _listeners.append(set())
    try:
        yield _listeners[-1]
    finally:
        _listeners.pop()
