"""Puts back what a run changes in the user's objects: a scheduler's step, a counter, a cache."""

import functools
import io
import random
import sys
import threading
from array import ArrayType
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from modelviz.capture.objects.closures import closed_over, is_users, names_in
from modelviz.capture.objects.nests import slots_of
from modelviz.capture.sources import home_of

DEPTH = 8
"""Steps from a module or an argument. A trainer's scheduler's optimizer's rates take five."""
_WIDTH = 1000
"""A longer container is data. It gets its entries back, but they are not opened."""
_LARGEST_ARRAY, _ALL_ARRAYS = 1 << 24, 1 << 26
"""Bytes. NumPy arrays beyond these are data sets or weights, which a model only reads."""
_CONTAINERS = (dict, list, set, deque)
_ATOMS = frozenset({bool, int, float, str, bytes, type(None)})
_OUTSIDE = (io.IOBase, threading.Thread, type(threading.Lock()), type(threading.RLock()))
"""A library's object that holds one of these mirrors a file or a thread, and cannot be put back."""
_SERVICES = ("logging", "threading", "queue", "concurrent.", "multiprocessing.", "asyncio.")
_ABSENT = object()


class Snapshot:
    """Remembers all that can be reached from the values that it is given to keep.

    That is attributes and containers and, in the user's own code, the variables that a function
    closes over or names. The `closed` sorts, such as a framework's arrays, are not opened.
    """

    def __init__(self, closed: Any = ()) -> None:
        self._closed = closed, ModuleType
        self._room = _ALL_ARRAYS
        self._kept: dict[int, Any] = {}
        self._undo: list[Callable[[], object]] = []

    def has(self, value: Any) -> bool:
        return id(value) in self._kept

    def values(self) -> Iterable[Any]:
        return self._kept.values()

    def keep(self, *values: Any) -> None:
        todo = deque((value, DEPTH) for value in values)
        while todo:
            value, depth = todo.popleft()
            if type(value) in _ATOMS or id(value) in self._kept:
                continue
            self._kept[id(value)] = value
            parts = () if isinstance(value, self._closed) else self._remember(value)
            depth = self._depth_within(value, depth)
            if depth:
                todo += [(part, depth) for part in parts if type(part) not in _ATOMS]

    def _depth_within(self, value: Any, depth: int) -> int:
        return depth - 1

    def restore(self) -> None:
        for undo in reversed(self._undo):
            undo()

    def _remember(self, value: Any) -> Iterable[Any]:
        """Notes how to put one value back, and returns the values within it."""
        if isinstance(value, (tuple, *_CONTAINERS)):
            parts = _parts(value) if isinstance(value, tuple) else self._container(value)
            own = getattr(value, "__dict__", None), *self._slots(value)
            return [*parts[: _WIDTH * (len(parts) <= _WIDTH)], *own]
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, MethodType):
            return value.__self__, value.__func__
        if isinstance(value, BuiltinMethodType):  # Such as `losses.append`.
            return [value.__self__]
        if isinstance(value, functools.partial):
            return value.func, *value.args, *value.keywords.values()
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, np.ndarray):
            return self._array(value)
        if undo := _state_restorer(value):
            self._undo.append(undo)
            return [getattr(value, "__dict__", {}).get("__wrapped__")]
        return self._object(value)

    def _container(self, container: Any) -> list[Any]:
        content = _entries(container) if isinstance(container, dict) else list(container)
        self._undo.append(functools.partial(_refill, container, content))
        return _parts(content)

    def _slots(self, container: Any) -> list[Any]:
        is_plain = type(container) in (tuple, *_CONTAINERS)
        return [] if is_plain else self._attributes(container, slots_of(container))

    def _array(self, array: np.ndarray) -> list[Any]:
        if array.flags.writeable and array.nbytes <= min(_LARGEST_ARRAY, self._room):
            self._room -= array.nbytes
            before = array.copy()
            self._undo.append(
                lambda: array.tobytes() == before.tobytes() or np.copyto(array, before)
            )
        return []

    def _object(self, value: Any) -> list[Any]:
        attributes = getattr(value, "__dict__", None)
        attributes = attributes if isinstance(attributes, dict) else {}
        is_service = home_of(type(value)).startswith(_SERVICES)
        is_outside = any(isinstance(part, _OUTSIDE) for part in attributes.values())
        if (
            is_service
            or isinstance(value, _OUTSIDE)
            or (is_outside and not _is_users_class(type(value)))
        ):
            return []
        return [
            type(value),
            *self._container(attributes),
            *self._attributes(value, slots_of(value)),
        ]

    def _class(self, cls: type) -> list[Any]:
        if not _is_users_class(cls):
            return []
        members, data = vars(cls), _class_data(cls)
        code = [
            getattr(m, "__func__", None) if isinstance(m, staticmethod | classmethod) else m
            for m in members.values()
        ]
        self._undo.append(functools.partial(_drop_new_data, cls, data))
        return [*self._attributes(cls, data), *filter(callable, code), *cls.__bases__]

    def _function(self, function: FunctionType) -> list[Any]:
        if not is_users(sys.modules.get(function.__globals__.get("__name__", ""))):
            return [getattr(function, "__wrapped__", None)]
        found = [*closed_over(function).values(), vars(function)]
        found += [function.__defaults__, function.__kwdefaults__]
        for cell in function.__closure__ or ():
            self._attributes(cell, ["cell_contents"])
        names = set(names_in(function.__code__))
        shared = {name: function.__globals__.get(name, _ABSENT) for name in names}
        self._undo.append(functools.partial(_put_back, function.__globals__, shared))
        for value in shared.values():
            if isinstance(value, ModuleType) and is_users(value):
                found += self._attributes(value, names & vars(value).keys())
        return [*found, *shared.values()]

    def _attributes(self, holder: Any, names: Iterable[str]) -> list[Any]:
        """For a holder whose `__dict__` is missing, read-only or too large to keep whole."""
        values = {name: v for name in names if (v := _read(holder, name)) is not _ABSENT}

        def undo() -> None:
            for name, value in values.items():
                if _read(holder, name) is not value:
                    setattr(holder, name, value)

        self._undo.append(undo)
        return list(values.values())


@contextmanager
def seeded_generators() -> Iterator[None]:
    """Seeds Python's and NumPy's global generators, and then puts their states back."""
    states = random.getstate(), np.random.get_state()
    try:
        random.seed(0)
        np.random.seed(0)
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


def _is_users_class(cls: type) -> bool:
    return is_users(sys.modules.get(home_of(cls)))


def _class_data(cls: type) -> set[str]:
    return {n for n, value in vars(cls).items() if n[:2] != "__" and not hasattr(value, "__get__")}


def _drop_new_data(cls: type, earlier: set[str]) -> None:
    for name in _class_data(cls) - earlier:
        delattr(cls, name)


def _read(holder: Any, name: str) -> Any:
    try:
        return getattr(holder, name)
    except (AttributeError, ValueError):  # An empty slot or cell.
        return _ABSENT


def _state_restorer(value: Any) -> Callable[[], object] | None:
    """For the objects that keep their state out of Python's sight."""
    if isinstance(value, random.Random) and not isinstance(value, random.SystemRandom):
        return functools.partial(value.setstate, value.getstate())
    if isinstance(value, np.random.RandomState):
        return functools.partial(value.set_state, value.get_state(legacy=False))
    if isinstance(value, np.random.Generator):
        return functools.partial(setattr, value.bit_generator, "state", value.bit_generator.state)
    if isinstance(value, bytearray | ArrayType) and len(value) <= _LARGEST_ARRAY:
        return functools.partial(value.__setitem__, slice(None), value[:])
    if isinstance(value, type(_CACHED)):  # It may now hold an array that has no values.
        misses = value.cache_info().misses
        return lambda: value.cache_info().misses == misses or value.cache_clear()
    return None


_CACHED: Any = functools.cache(id)


def _parts(container: Any) -> list[Any]:
    return list(container.values() if isinstance(container, dict) else container)


def _plain_class(table: dict[Any, Any]) -> Any:
    """The class whose methods reach its entries. A subclass's may make or change values."""
    return OrderedDict if isinstance(table, OrderedDict) else dict


def _entries(table: dict[Any, Any]) -> dict[Any, Any]:
    return {key: dict.__getitem__(table, key) for key in _plain_class(table).__iter__(table)}


def _put_back(table: dict[Any, Any], content: dict[Any, Any]) -> None:
    plain = _plain_class(table)
    for key, value in content.items():
        if dict.get(table, key, _ABSENT) is value:
            continue
        if value is _ABSENT:
            plain.__delitem__(table, key)
        else:
            plain.__setitem__(table, key, value)


def _refill(container: Any, content: Any) -> None:
    if isinstance(container, dict):  # Never empty in between: another thread may be reading it.
        _put_back(container, dict.fromkeys(_entries(container), _ABSENT) | content)
        if list(map(id, _entries(container))) != list(map(id, content)):
            for key, value in content.items():  # An optimizer goes by the order.
                _put_back(container, {key: _ABSENT})
                _put_back(container, {key: value})
    elif list(map(id, container)) != list(map(id, content)):
        container.clear()
        (container.update if isinstance(container, set) else container.extend)(content)
