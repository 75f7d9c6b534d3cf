"""The two ways into machine code: a call from Python, and a call by address."""

import inspect
from collections.abc import Callable, Sequence
from enum import Enum
from functools import cached_property, partial
from typing import Any

import numpy as np

from noctule.jit.cache import Cache
from noctule.jit.layout import Layout
from noctule.jit.machine_code import MachineCode

_NUMBER = int | float | np.number | np.bool_


class PythonEntry:
    """What `numba.njit` gives, with our cache: a function's compiled forms, chosen by its arguments."""

    def __init__(self, function: Callable[..., Any], cache: Cache) -> None:
        self._function, self._cache = function, cache
        self._by_classes: dict[tuple[type, ...], Callable[..., Any]] = {}
        self._by_kinds: dict[tuple[object, ...], Callable[..., Any]] = {}

    @cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self._function)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if not keywords and (form := self._by_classes.get(tuple(map(type, arguments)))):
            return form(*arguments)
        if keywords or len(arguments) != len(self._signature.parameters):
            (bound := self._signature.bind(*arguments, **keywords)).apply_defaults()
            arguments = bound.args
        if (kinds := tuple(map(_kind, arguments))) not in self._by_kinds:
            code = _code(self._function, self._cache, arguments, by_address=False)
            self._by_kinds[kinds] = code.function(self._function.__name__)
        if all(isinstance(each, _NUMBER) or hasattr(each, "_layout_") for each in arguments):
            self._by_classes[tuple(map(type, arguments))] = self._by_kinds[kinds]
        return self._by_kinds[kinds](*arguments)


def address_of(function: Callable[..., int], cache: Cache, *structs: Layout) -> int:
    """Of a C function of two structs and a whole number."""
    return _code(function, cache, (*structs, 0), by_address=True).address()


def _code(
    function: Callable[..., Any], cache: Cache, arguments: Sequence[Any], by_address: bool
) -> MachineCode:
    return cache.load_or(
        partial(_build, function, arguments, by_address), (by_address, *map(_kind, arguments))
    )


def _build(function: Callable[..., Any], arguments: Sequence[Any], by_address: bool) -> MachineCode:
    from noctule.jit.compiler.building import build

    return build(function, arguments, by_address)


def _kind(value: Any) -> object:
    """Values of one kind have one type in Numba, which is asked only about the unusual ones."""
    if type(value) is np.ndarray:
        flags = value.flags  # A single row is in both orders, and Numba takes it as in C's.
        return value.dtype, value.ndim, flags.c_contiguous, flags.fnc, flags.writeable, flags.aligned
    if isinstance(layout := getattr(value, "_layout_", value), Layout):
        return layout
    if isinstance(value, Enum | None):
        return type(value)
    if isinstance(value, _NUMBER):
        return np.result_type(value)
    if isinstance(value, tuple):
        return type(value), *map(_kind, value)
    from numba import typeof

    return typeof(value)
