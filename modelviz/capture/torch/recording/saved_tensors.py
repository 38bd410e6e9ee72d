"""Finds the sources of the tensors that autograd has kept for the backward pass.

Autograd hands back other objects than the model had, and also tensors that the model never saw,
such as the mask of a dropout. One of those becomes a further output of its op when it is read.
"""

import weakref
from typing import Any

import torch

from modelviz.capture.torch.recording.data_flow import ByIdentity, DataFlow
from modelviz.capture.torch.recording.events import Event, Source
from modelviz.capture.torch.tensors import spec_of, storage_of
from modelviz.ir.facts import SAVED

Sourced = list[tuple[Any, list[Source]]]
"""Tensors, or weak references to their storages, each with its sources."""


class SavedTensors:
    def __init__(self, flow: DataFlow) -> None:
        self._flow = flow
        self._makers = ByIdentity[Event]()
        self._touched: dict[Event, tuple[Sourced, Sourced]] = {}

    def note(self, event: Event, results: list[Any], operands: Sourced, kept: list[object]) -> None:
        """Notes an op. `kept` has the storages that its kernels gave and that outlive it."""
        for storage in kept:
            self._makers.set(storage, event)
        if any(result.requires_grad for result in results):
            own = [(result, [Source(event, number)]) for number, result in enumerate(results)]
            self._touched[event] = _weakly(own), _weakly(operands)

    def adopt(self, tensor: torch.Tensor, reader: Event | None) -> None:
        """Gives a saved tensor its sources. `reader` is the op whose gradient is being taken."""
        if self._flow.knows(tensor):
            return
        storage = storage_of(tensor)
        for group in self._touched.get(reader, ()) if reader else ():
            if found := [s for held, sources in group if held() is storage for s in sources]:
                return self._flow.bind(tensor, *dict.fromkeys(found))
        if sources := self._flow.read(tensor):  # Not what an in-place op among them has used up.
            used_up = {earlier for source in sources for earlier in source.event.sources}
            self._flow.bind(tensor, *(source for source in sources if source not in used_up))
        elif not self._flow.holds(tensor) and (maker := self._maker(tensor, reader)):
            self._flow.bind(tensor, Source(maker, len(maker.fields["outputs"])))
            maker.fields["outputs"] += (spec_of(tensor),)
            if (facts := maker.fields.get("facts")) is not None:
                facts[SAVED] = str(int(facts.get(SAVED, 0)) + 1)

    def _maker(self, tensor: torch.Tensor, reader: Event | None) -> Event | None:
        """The list in `x[[0, 2]]` becomes a tensor without any kernel."""
        is_index = reader and reader.title in ("getitem", "setitem") and tensor.dtype == torch.int64
        return self._makers.get(storage_of(tensor)) or (reader if is_index else None)


def _weakly(values: Sourced) -> Sourced:
    return [(weakref.ref(storage_of(v)), s) for v, s in values if isinstance(v, torch.Tensor)]
