"""Refuses a model that reads from an iterator, since what it takes could not be put back."""

import io
import sys
from collections.abc import Iterable, Iterator
from types import FunctionType, ModuleType
from typing import Any

from modelviz.capture.objects.closures import closed_over, codes_in, is_users
from modelviz.capture.objects.nests import attributes_of
from modelviz.capture.sources import is_method
from modelviz.errors import ModelvizError

_MAIN_METHODS = ("__call__", "forward")


def refuse_iterators(model: Any, named: dict[str, Any], reachable: Iterable[Any]) -> None:
    """`named` has the call's arguments, and `reachable` all that a snapshot of it has found."""
    values = list(reachable)
    sorts = tuple(filter(_cannot_go_back, set(map(type, values))))
    if not sorts:
        return
    functions = [
        value
        for value in values
        if isinstance(value, FunctionType) and is_users(sys.modules.get(value.__module__))
    ]
    used = _names_used(functions, {getattr(model, "__name__", ""), *_MAIN_METHODS})
    scopes = [named, *(f.__globals__ | closed_over(f) for f in functions)]
    scopes += [
        v if isinstance(v, dict) else attributes_of(v)
        for v in values
        if not isinstance(v, ModuleType)
    ]
    reached = set(map(id, values))
    for scope in scopes:
        for name, value in scope.items():
            if id(value) in reached and name in used and _holds(value, sorts):
                raise ModelvizError(
                    f"The model reads from the iterator {name!r}, and tracing it would use up "
                    "items. Draw a function that takes one item, such as a batch, as its argument."
                )


def _holds(value: Any, sorts: tuple[type, ...]) -> bool:
    """Whether it is such an iterator, or has one as an entry, as in `loaders["train"]`."""
    entries = value.values() if isinstance(value, dict) else value
    return isinstance(value, sorts) or (
        isinstance(value, dict | list | tuple) and any(isinstance(e, sorts) for e in entries)
    )


def _cannot_go_back(cls: type) -> bool:
    """An iterator that is written in Python keeps its place in attributes, which are put back."""
    if not issubclass(cls, Iterator) or issubclass(cls, io.IOBase):
        return False
    return not isinstance(cls.__next__, FunctionType) or cls.__module__.startswith("torch.")


def _names_used(functions: list[FunctionType], entries: set[str]) -> set[str]:
    """The names in the functions that may run. A method may only if something names it."""
    used, waiting = set(entries), functions
    while running := [f for f in waiting if f.__name__ in used or not is_method(f.__qualname__)]:
        waiting = [f for f in waiting if f not in running]
        for code in (code for f in running for code in codes_in(f.__code__)):
            used.update(code.co_names, code.co_freevars, code.co_varnames)
    return used
