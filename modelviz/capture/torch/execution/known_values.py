"""Values for the small meta tensors that follow from shapes alone, such as positions and masks.

A model that only looks at those needs no real run, and has no other path.
"""

from typing import Any

import torch

from modelviz.capture.calls.stack import Args, Kwargs
from modelviz.capture.torch.ops.kernels import kernel_of, written_by
from modelviz.capture.torch.recording.data_flow import ByIdentity
from modelviz.capture.torch.tensors import map_tensors, storage_of, tensors_in

_INDEX_BYTES, _FLOAT_BYTES = 1 << 18, 1 << 12
"""Larger tables of floats, such as rotary embeddings, cost time and decide no branch."""


class KnownValues:
    def __init__(self) -> None:
        self._values = ByIdentity[Any]()
        """By meta storage: a real one with the same layout, or None once it has none."""

    def knows(self, tensors: list[torch.Tensor]) -> bool:
        return all(self._values.get(storage_of(tensor)) is not None for tensor in tensors)

    def compute(self, function: Any, args: Args, kwargs: Kwargs) -> Any:
        """Runs a kernel on the values of its tensors, which must be known."""
        args, kwargs = map_tensors(self._value, (args, kwargs))
        if "device" in kwargs:
            kwargs["device"] = torch.device("cpu")
        return function(*args, **kwargs)

    def follow(self, function: Any, args: Args, kwargs: Kwargs, result: Any) -> None:
        """Repeats a kernel that has just run on meta tensors on their values, if all are known."""
        kernel = kernel_of(function)
        first = args[0] if args else None
        if not kernel.targets and isinstance(first, torch.Tensor) and not self.knows([first]):
            return
        given = tensors_in((args, kwargs))
        if not kernel.seeded and not kernel.flops and self.knows(given):
            old = {id(storage_of(tensor)) for tensor in given}
            made = [None if id(storage_of(t)) in old else t for t in tensors_in(result)]
            if not kernel.targets and all(tensor is None for tensor in made):
                return  # A view.
            if all(map(_is_small, tensors_in(result))):
                try:
                    self._keep(made, tensors_in(self.compute(function, args, kwargs)))
                    return
                except (RuntimeError, IndexError):  # Say, the CPU lacks the kernel for this dtype.
                    pass
        for tensor in written_by(function, args, kwargs):
            self._values.set(storage_of(tensor), None)

    def _keep(self, made: list[Any], values: list[torch.Tensor]) -> None:
        for tensor, value in zip(made, values, strict=True):
            if tensor is not None:
                storage = tensor.untyped_storage()
                self._values.set(storage, torch.UntypedStorage(storage.nbytes(), device="cpu"))
                self._value(tensor).copy_(value)

    def _value(self, tensor: torch.Tensor) -> torch.Tensor:
        layout = tensor.storage_offset(), tensor.shape, tensor.stride()
        blank = torch.empty(0, dtype=tensor.dtype, device="cpu")
        return blank.set_(self._values.get(storage_of(tensor)), *layout)


def _is_small(tensor: torch.Tensor) -> bool:
    plain = tensor.is_meta and tensor.layout is torch.strided
    largest = _FLOAT_BYTES if tensor.is_floating_point() else _INDEX_BYTES
    return plain and tensor.untyped_storage().nbytes() <= largest
