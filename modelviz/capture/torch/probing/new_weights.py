"""Gives weights, from a fixed seed, to a model that was built without."""

import math
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from typing import Any

import torch
from torch import nn

from modelviz.capture.torch import versions
from modelviz.capture.torch.building.without_weights import without_weights
from modelviz.capture.torch.ops.kernels import KernelMode, kernel_of, written_by
from modelviz.capture.torch.recording.data_flow import ByIdentity
from modelviz.capture.torch.tensors import storage_of, tensors_in, unobserved

_RESETS = ("reset_parameters", "_reset_parameters")
_STARTS_AT_ONE = ("weight", "scale", "gamma", "var")


class Draws(KernelMode):
    """Follows random numbers, to tell weights that a factory draws from those that it loads."""

    def __init__(self) -> None:
        super().__init__()
        self._drawn = ByIdentity[bool]()

    def made(self, tensor: torch.Tensor) -> bool:
        """A lazy tensor is drawn when the model first runs."""
        return nn.parameter.is_lazy(tensor) or bool(self._drawn.get(storage_of(tensor)))

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with unobserved():
            result = func(*args, **(kwargs or {}))
            read = args[1:] if func is torch.ops.aten.copy_.default else args
            is_drawn = kernel_of(func).seeded or any(map(self.made, tensors_in(read)))
            for tensor in tensors_in(result) + written_by(func, args, kwargs or {}):
                self._drawn.set(storage_of(tensor), is_drawn and not tensor.is_meta)
        return result


def built(make: Callable[[], Any], draws: Draws) -> Any:
    """Calls a factory for real. Without an accelerator, any device that it names is the CPU."""
    with draws, nullcontext() if versions.accelerator() else without_weights(math.inf):
        return make()


def initialise(modules: Iterable[nn.Module], blank: Iterable[torch.Tensor]) -> None:
    """Fills the `blank` stand-ins of a model that is on the meta device, and has no factory.

    `modules` has parents first. One that can reset its parameters does; the rest are guessed.
    """
    storages = {id(storage_of(tensor)) for tensor in blank}
    with torch.no_grad():
        for module in reversed(list(modules)):
            own = *module.named_parameters(recurse=False), *module.named_buffers(recurse=False)
            for name, tensor in own:
                if id(storage_of(tensor)) in storages and tensor.is_floating_point():
                    if tensor.dim() > 1 and isinstance(tensor, nn.Parameter):
                        tensor.normal_(0, max(tensor.shape[1:].numel(), 1) ** -0.5)
                    elif name.endswith(_STARTS_AT_ONE):
                        tensor.fill_(1)
            resets = [getattr(module, name) for name in _RESETS if hasattr(module, name)]
            if resets and all(id(storage_of(p)) in storages for p in module.parameters()):
                resets[0]()
