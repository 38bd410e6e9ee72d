"""What a plain function can reach by name, to tell its framework and name its arrays."""

import functools
import inspect
from collections.abc import Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from modelviz.capture.objects.closures import closed_over, names_in
from modelviz.capture.objects.nests import attributes_of
from modelviz.capture.sources import home_of, library_of_code

_DEPTH = 4
"""Steps from a function or an argument. `self.parts["encoder"].net` takes four."""
_WIDTH = 1000
"""A longer container is data, not a list of layers."""


def reached(named: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """These values and, nearest first, what they name: through closures, globals, defaults,
    containers and the attributes of plain objects. Modules of a model are not opened."""
    seen = {}
    level = list(named.items())
    for _ in range(_DEPTH + 1):
        fresh = []
        for name, value in level:
            if id(value) not in seen and not isinstance(value, int | float | str | None):
                seen[id(value)] = value
                fresh.append((name, value))
        yield from fresh
        level = [pair for name, value in fresh for pair in _within(name, value)]


def held_arrays(named: dict[str, Any], sorts: Any, weights: Any = ()) -> Iterator[tuple[str, Any]]:
    """The arrays of NumPy or of these `sorts` in the arguments, also in objects such as a batch.

    An argument that leads to one of the sorts in `weights`, as an optimizer does, is no data.
    """
    for name, argument in named.items():
        found = [] if isinstance(argument, FunctionType) else list(reached({name: argument}))
        if any(isinstance(value, weights) for _, value in found):
            continue
        arrays = tuple(f"{path}." for path, value in found if isinstance(value, sorts))
        for path, value in found:
            is_numeric = isinstance(value, np.ndarray) and value.dtype.kind not in "OSU"
            if (is_numeric or isinstance(value, sorts)) and not path.startswith(arrays):
                *holders, last = path.split(".")
                yield ".".join([*(part for part in holders if part[:1] != "_"), last]), value


def _within(name: str, value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, FunctionType):
        return _named_by(value)
    if isinstance(value, MethodType):
        return [(name, value.__self__), (name, value.__func__)]
    if isinstance(value, functools.partial):
        return [(name, value.func), *((name, a) for a in value.args), *value.keywords.items()]
    pairs: Any = ()
    if isinstance(value, dict | list | tuple):
        if len(value) <= _WIDTH:
            # The keys of an optimizer's state are tensors, whose text is no name.
            has_names = isinstance(value, dict) and all(isinstance(k, str | int) for k in value)
            parts = value.values() if isinstance(value, dict) else value
            pairs = zip(value, parts, strict=True) if has_names else enumerate(parts)
    elif not isinstance(value, type | ModuleType) and not hasattr(type(value), "named_modules"):
        pairs = [*attributes_of(value).items()]
        pairs += [("", type(value).__call__)] if callable(value) else []
    return [(f"{name}.{key}".strip("."), part) for key, part in pairs]


def _named_by(function: FunctionType) -> list[tuple[str, Any]]:
    code = function.__code__
    if library_of_code(code):
        return [("", inspect.unwrap(function))]
    found = [("" if name == "self" else name, v) for name, v in closed_over(function).items()]
    names = names_in(code)
    found += [(name, function.__globals__[name]) for name in names if name in function.__globals__]
    parameters = reversed(code.co_varnames[: code.co_argcount])
    found += zip(parameters, reversed(function.__defaults__ or ()), strict=False)
    return found + list((function.__kwdefaults__ or {}).items())


def modules_behind(named: dict[str, Any]) -> set[str]:
    """The names of the modules whose classes and functions these values lead to."""
    found = set()
    for _, value in reached(named):
        if isinstance(value, ModuleType):
            found.add(value.__name__)
        elif isinstance(value, FunctionType):
            imported = (name.partition(".")[0] for name in names_in(value.__code__))
            found |= {value.__module__ or "", *imported}
        else:
            classes = (value if isinstance(value, type) else type(value)).__mro__
            found |= {*map(home_of, classes)}
            found.add(str(getattr(value, "__module__", "")))
    return found
