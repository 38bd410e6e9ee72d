"""What a snapshot has to know of PyTorch: modules, their hooks, and random generators."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import torch
from torch import nn

from modelviz.capture.objects.snapshot import DEPTH, Snapshot

_TABLES = frozenset(
    name for name, value in vars(nn.Module()).items() if isinstance(value, dict | set)
)
"""Where a module keeps its parameters, buffers, children and hooks."""
_CLOSED_TO_HOOKS = torch.Tensor | nn.Module


class TorchSnapshot(Snapshot):
    """Tensors need no copy, since a run computes with stand-ins.

    People add hooks to watch a run, so what those note stays, unless they have kept a stand-in.
    """

    def __init__(self) -> None:
        super().__init__(torch.Tensor)
        self._hooks: list[Any] = []
        self._notes = Snapshot(_CLOSED_TO_HOOKS)

    def restore(self) -> None:
        super().restore()
        now = Snapshot(_CLOSED_TO_HOOKS)
        now.keep(*self._hooks)
        if any(isinstance(v, torch.Tensor) and not self._notes.has(v) for v in now.values()):
            self._notes.restore()

    def _depth_within(self, value: Any, depth: int) -> int:
        return DEPTH if isinstance(value, nn.Module) else depth - 1

    def _remember(self, value: Any) -> Iterable[Any]:
        if isinstance(value, torch.Generator):
            self._undo.append(partial(value.set_state, value.get_state()))
            return ()
        return self._module(value) if isinstance(value, nn.Module) else super()._remember(value)

    def _module(self, module: nn.Module) -> list[Any]:
        attributes = vars(module)
        self._attributes(module, ["__class__"])  # A lazy module changes it.
        self._container(attributes)
        found = [type(module), *module.children()]
        for name, value in attributes.items():
            if name not in _TABLES:
                found.append(value)
            elif not isinstance(value, dict | set):  # TorchScript's own tables cannot change.
                continue
            elif not value:
                self._undo.append(value.clear)
            elif (parts := self._container(value)) and name.endswith("_hooks"):
                self._hooks += parts
                self._notes.keep(*parts)
        return found
