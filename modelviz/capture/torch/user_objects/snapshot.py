"""Puts back what a run changes in the user's objects."""

from collections import deque
from types import ModuleType
from typing import Any

import torch
from torch import nn

_DEPTH = 4
_REGISTRIES = frozenset(vars(nn.Module()))
"""Where a module keeps its parameters, buffers, children and hooks."""
_CONTAINERS = (dict, list, set, deque)
_ATOMS = frozenset({bool, int, float, str, type(None)})


class Snapshot:
    """A module gets all its attributes back. Other objects and containers are only put back if
    the run left a tensor in them, so that a hook's log or counter keeps what it noted."""

    def __init__(self) -> None:
        self._classes: list[tuple[nn.Module, type]] = []
        self._always: list[tuple[Any, Any]] = []
        self._if_tainted: dict[int, tuple[Any, Any]] = {}

    def keep_module(self, module: nn.Module) -> None:
        attributes = vars(module)
        self._classes.append((module, type(module)))  # A lazy module changes its class.
        self._always.append((attributes, attributes.copy()))
        for name, value in attributes.items():
            if name in _REGISTRIES and isinstance(value, _CONTAINERS):
                self._always.append((value, value.copy() if value else ()))
            elif type(value) not in _ATOMS:
                self.keep(value)

    def keep(self, value: Any, depth: int = _DEPTH) -> None:
        if not depth or callable(value) or isinstance(value, torch.Tensor | ModuleType):
            return
        if not isinstance(value, (tuple, *_CONTAINERS)):
            value = getattr(value, "__dict__", None)
        if value is None or id(value) in self._if_tainted:
            return
        if not isinstance(value, tuple):
            content = dict(value) if isinstance(value, dict) else list(value)
            self._if_tainted[id(value)] = value, content
        for part in _parts(value):
            if type(part) not in _ATOMS:
                self.keep(part, depth - 1)

    def restore(self) -> None:
        for container, content in self._if_tainted.values():
            old = set(map(id, _parts(content)))
            if any(id(part) not in old and _has_tensor(part) for part in _parts(container)):
                _refill(container, content)
        for container, content in self._always:
            if container or content:
                _refill(container, content)
        for module, cls in self._classes:
            if type(module) is not cls:
                module.__class__ = cls


def _parts(container: Any) -> list[Any]:
    return list(container.values() if isinstance(container, dict) else container)


def _has_tensor(value: Any, depth: int = _DEPTH) -> bool:
    if isinstance(value, torch.Tensor | nn.Module):
        return True
    if not isinstance(value, (tuple, *_CONTAINERS)):
        value = () if callable(value) else getattr(value, "__dict__", ())
    return depth > 0 and any(_has_tensor(part, depth - 1) for part in _parts(value))


def _refill(container: Any, content: Any) -> None:
    if isinstance(container, dict):  # Never empty in between: another thread may be reading it.
        for key in [key for key in container if key not in content]:
            del container[key]
        container.update(content)
    else:
        container.clear()
        (container.update if isinstance(container, set) else container.extend)(content)
