"""Compiles functions with Numba, into a per-user cache that notices changes in the files they call."""

import gc
import hashlib
import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property, update_wrapper
from pathlib import Path
from typing import Any, TypeVar, cast, get_type_hints

import numba
from numba.core import event
from platformdirs import user_cache_path

from noctule.model.subroutines import subroutine_type

Function = TypeVar("Function", bound=Callable[..., Any])

_SOURCES = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (noctule[\w.]+) import", re.MULTILINE)


def compiled(function: Function) -> Function:
    """Compiles on first use. It must import what it calls as `from noctule.package.module import name`."""
    return cast(Function, _Compiled(function, inline=False))


def inlined(function: Function) -> Function:
    """Like `compiled`, for small functions on hot paths."""
    return cast(Function, _Compiled(function, inline=True))


class _Compiled:
    """A subroutine to compiled callers, and a cached entry point to Python."""

    def __init__(self, function: Callable[..., Any], inline: bool) -> None:
        update_wrapper(self, function)
        self._function = function
        self._numba_type_ = subroutine_type(function, inline)

    @cached_property
    def _entry(self) -> Any:
        with _options_for(self._function) as options:
            return numba.njit(self._function, no_cfunc_wrapper=True, **options)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._entry(*arguments, **keywords)

    def __reduce__(self) -> str:
        return self._function.__qualname__


class Hook:
    """Decorates `(state, memory, item) -> int` to be called by address, and compiles it on first use.

    The annotations say which structs it takes. It must not raise.
    """

    def __init__(self, function: Callable[[Any, Any, int], int]) -> None:
        self.function = function

    @cached_property
    def _native(self) -> Any:
        state, memory, *_ = get_type_hints(self.function).values()
        signature = numba.int64(state._numba_type_, memory._numba_type_, numba.int64)
        with _options_for(self.function) as options:
            return numba.cfunc(signature, **options)(self.function)

    @property
    def address(self) -> int:
        return int(self._native.address)


class _Notice(event.Listener):  # type: ignore[misc]
    """Explains the first run's delay, once."""

    given = False

    def on_start(self, _: Any) -> None:
        if not self.given:
            self.given = True
            logging.getLogger(__name__).info("Compiling, for about half a minute. Later runs skip this.")

    def on_end(self, _: Any) -> None:
        pass


class _CollectorPause(event.Listener):  # type: ignore[misc]
    """Collecting garbage while Numba compiles or loads would take a tenth of that time."""

    def __init__(self) -> None:
        self._was_on: list[bool] = []

    def on_start(self, _: Any) -> None:
        self._was_on.append(gc.isenabled())
        gc.disable()

    def on_end(self, _: Any) -> None:
        if self._was_on.pop():
            gc.enable()


event.register("numba:run_pass", _Notice())
event.register("numba:compiler_lock", _CollectorPause())


@contextmanager
def _options_for(function: Callable[..., Any]) -> Iterator[dict[str, object]]:
    """Numba watches only a function's own file, so name its cache folder after all that the file imports.

    Users' functions are not cached: a scheduler file is no module that a later process could import.
    """
    before, ours = numba.config.CACHE_DIR, function.__module__.startswith("noctule.")
    if ours:
        root = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("noctule") / "compiled")
        numba.config.CACHE_DIR = str(root / _fingerprint(Path(function.__code__.co_filename)))
    try:
        yield {"cache": ours, "error_model": "numpy"}
    finally:
        numba.config.CACHE_DIR = before


@cache
def _fingerprint(path: Path) -> str:
    source = path.read_bytes()
    digest = hashlib.sha256(source)
    for module in _IMPORT.findall(source):
        imported = _SOURCES.joinpath(*module.decode().split(".")).with_suffix(".py")
        if imported.is_file():
            digest.update(_fingerprint(imported).encode())
    return digest.hexdigest()[:16]
