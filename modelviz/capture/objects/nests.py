"""Finding, naming and replacing the arrays in nested containers."""

import copy
import dataclasses
from collections.abc import Callable, Iterable, Iterator
from inspect import ismemberdescriptor
from types import ModuleType
from typing import Any

import tree

Opened = tuple[list[tuple[Any, Any]], Callable[[list[Any]], Any]]
"""A container's (key, child) pairs, and how to make its like from new children."""
_MOST_OBJECTS = 1000
"""A value that leads to more objects than this has led out of the model."""


def slots_of(value: Any) -> list[str]:
    """The names of the attributes that an object keeps in `__slots__`."""
    classes = [cls for cls in type(value).__mro__ if "__slots__" in vars(cls)]
    return [name for cls in classes for name, m in vars(cls).items() if ismemberdescriptor(m)]


def attributes_of(value: Any) -> dict[str, Any]:
    """An object's attributes, from its `__dict__` and its slots."""
    slots = {name: getattr(value, name, None) for name in slots_of(value)}
    return {**getattr(value, "__dict__", {}), **slots}


def open_builtin(value: Any) -> Opened | None:
    if type(value) is dict:
        return list(value.items()), lambda children: dict(zip(value, children, strict=True))
    return (list(enumerate(value)), type(value)) if type(value) in (tuple, list) else None


def _open_dict(value: Any) -> Opened:
    def rebuild(children: list[Any]) -> Any:
        twin = copy.copy(value)
        for key, child in zip(value, children, strict=True):
            twin[key] = child
        return twin

    return list(value.items()), rebuild


def open_attributes(value: Any) -> Opened:
    def rebuild(children: list[Any]) -> Any:
        twin = copy.copy(value)
        vars(twin).update(zip(vars(value), children, strict=True))
        return twin

    return list(vars(value).items()), rebuild


def open_dataclass(value: Any) -> Opened | None:
    if not dataclasses.is_dataclass(value) or isinstance(value, type):
        return None
    names = [field.name for field in dataclasses.fields(value) if hasattr(value, field.name)]

    def rebuild(children: list[Any]) -> Any:
        twin = copy.copy(value)
        for name, child in zip(names, children, strict=True):
            object.__setattr__(twin, name, child)
        return twin

    return [(name, getattr(value, name)) for name in names], rebuild


@dataclasses.dataclass(frozen=True)
class Nests:
    """One framework's idea of an array, and of the containers that dm-tree does not know."""

    is_array: Callable[[Any], bool]
    open_other: Callable[[Any], Opened | None] = open_dataclass

    def arrays(self, value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
        """Each array in `value`, with a name such as `batch.image` or `state.0`."""
        if self.is_array(value):
            yield name, value
        elif opened := self._open(value):
            for key, child in opened[0]:
                yield from self.arrays(child, f"{name}.{key}" if name else str(key))

    def outputs(self, value: Any) -> Iterator[tuple[str, Any]]:
        """The arrays that a model returned: `output`, `output.0`, or just a key or field name."""
        has_names = hasattr(value, "_fields") or not isinstance(value, tuple | list)
        return self.arrays(value, "" if has_names and not self.is_array(value) else "output")

    def opening_objects(self, is_closed: Callable[[Any], bool]) -> "Nests":
        """Nests that also find the arrays in any object's attributes, for one search."""
        opened: set[int] = set()

        def open_any(value: Any) -> Opened | None:
            if known := self.open_other(value):
                return known
            is_code = callable(value) or isinstance(value, ModuleType)
            if is_code or is_closed(value) or id(value) in opened or len(opened) > _MOST_OBJECTS:
                return None
            opened.add(id(value))
            return list(attributes_of(value).items()), list  # It is never put together again.

        return Nests(self.is_array, open_any)

    def replace(self, value: Any, arrays: Iterable[Any]) -> Any:
        """`value` with other arrays, given in the order of `arrays(value)`. Copies no more than
        the containers that hold one."""
        arrays = iter(arrays)
        if self.is_array(value):
            return next(arrays)
        opened = self._open(value)
        if not opened:
            return value
        old = [child for _, child in opened[0]]
        new = [self.replace(child, arrays) for child in old]
        return value if all(a is b for a, b in zip(old, new, strict=True)) else opened[1](new)

    def _open(self, value: Any) -> Opened | None:
        if value is None or isinstance(value, int | float | str | range | set | frozenset):
            return None
        if opened := open_builtin(value):  # dm-tree would sort keys, which need not be comparable.
            return opened
        if isinstance(value, tuple) and hasattr(value, "_make") and hasattr(value, "_fields"):
            pairs = list(zip(value._fields, value, strict=True))
            return pairs, value._make  # Unlike the constructor, it runs no validation.
        if not tree.is_nested(value):
            return self.open_other(value)
        try:
            level = tree.traverse(lambda part: None if part is value else 0, value)
            entries = tree.flatten_with_path_up_to(level, value)
        except Exception:  # A container that cannot be built from its entries.
            return _open_dict(value) if isinstance(value, dict) else None
        pairs = [(path[0], child) for path, child in entries]
        return pairs, lambda children: tree.unflatten_as(level, children)
