"""What counts as an array in PyTorch, and how to find the tensors among an op's arguments."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from types import EllipsisType, NoneType, SimpleNamespace
from typing import Any

import torch
from torch.nn.parameter import is_lazy
from torch.utils._python_dispatch import _disable_current_modes

from modelviz.capture.objects.nests import Nests, Opened, open_attributes, open_dataclass
from modelviz.capture.torch import versions
from modelviz.errors import ModelvizError
from modelviz.ir.specs import Spec

unobserved = torch._C.DisableTorchFunction
"""Private: the only way to look at a tensor without running modes and subclasses' overrides."""
without_kernel_modes = _disable_current_modes
"""Private: the only way to run a real kernel while a mode watches or fakes them."""


@contextmanager
def plainly(transforms: bool = False) -> Iterator[None]:
    """Runs kernels with no mode or autocast and, unless `transforms`, as if outside any `vmap`.

    Private: no public switch does so, and `without_kernel_modes` is too slow to use for each op.
    A kernel on a tensor that `is_wrapper` would crash the process here.
    """
    inner = nullcontext() if transforms else torch._C._DisableFuncTorch()
    with inner, unobserved(), torch._C._DisableTorchDispatch(), torch._C._DisableAutocast():
        yield


def _open_object(value: Any) -> Opened | None:
    if isinstance(value, torch.nn.Module):
        return None
    if isinstance(value, SimpleNamespace | torch.distributions.Distribution):
        return open_attributes(value)
    return open_dataclass(value)


nests = Nests(lambda value: isinstance(value, torch.Tensor | Spec), _open_object)


_HOLDERS = tuple, list, dict, slice
_KEYED = tuple, list, slice, torch.Size
_SCALARS = frozenset(
    {int, float, bool, str, NoneType, EllipsisType}
    | {torch.dtype, torch.device, torch.layout, torch.memory_format}
)
"""Most arguments are of these types, and `isinstance` is slow to say that one is no tensor."""


def leaves_in(*values: Any) -> list[Any]:
    """The values in an op's arguments or result. Quicker than `nests`, as it knows less."""
    found = []
    for value in values:
        if type(value) in _SCALARS or not isinstance(value, _HOLDERS):
            found.append(value)
        elif value:
            found += leaves_in(*_parts(value))
    return found


def tensors_in(*values: Any) -> list[torch.Tensor]:
    found = []
    for value in values:
        if type(value) in _SCALARS:
            continue
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, _HOLDERS) and value:
            found += tensors_in(*_parts(value))
    return found


def _parts(holder: Any) -> Iterable[Any]:
    if type(holder) is slice:
        return holder.start, holder.stop, holder.step
    return holder.values() if isinstance(holder, dict) else holder


def map_tensors(change: Callable[[Any], Any], value: Any, sort: Any = torch.Tensor) -> Any:
    """Returns an op's arguments or result with each tensor, or each value of `sort`, changed."""
    kind = type(value)
    if kind is tuple or kind is list:
        return kind([map_tensors(change, part, sort) for part in value])
    if kind is dict:
        return {key: map_tensors(change, part, sort) for key, part in value.items()}
    return change(value) if isinstance(value, sort) else value


def key_of(values: Iterable[Any]) -> tuple[Any, ...] | None:
    """Equal for arguments that differ only in which meta tensors they are, of one shape, strides
    and dtype. None if there is another tensor among them, or anything but plain values."""
    keys: list[Any] = []
    for value in values:
        if (kind := type(value)) in _SCALARS:
            keys += kind, value or repr(value)  # Or else -0.0 would pass for 0.0.
        elif isinstance(value, torch.Tensor) and is_plain_meta(value) and not is_lazy(value):
            keys += value.dtype, value.shape, value.stride()
        elif kind in _KEYED and (parts := key_of(_parts(value))) is not None:
            keys += kind, parts
        else:
            return None
    return tuple(keys)


def is_plain_meta(tensor: torch.Tensor) -> bool:
    return tensor.is_meta and tensor.layout is torch.strided and not tensor.is_nested


_spec = lru_cache(maxsize=4096)(Spec)


def spec_of(tensor: torch.Tensor) -> Spec:
    if is_lazy(tensor):
        return Spec((0,), tensor.dtype)
    if not tensor.is_nested:
        return _spec(tensor.shape, tensor.dtype)
    sizes = tensor.shape if tensor.layout is torch.jagged else (tensor.size(0), None)
    return Spec([size if type(size) is int else "?" for size in sizes], tensor.dtype)


def dtype_of(spec: Spec) -> torch.dtype:
    if not hasattr(torch, spec.dtype):
        raise ModelvizError(f"PyTorch has no tensors like {spec}. Use another dtype.")
    return getattr(torch, spec.dtype)


def is_wrapper(tensor: torch.Tensor) -> bool:
    """Whether it is a subclass that keeps its values in other tensors, as a jagged one does."""
    has_kernels = type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    return has_kernels and type(tensor).__name__ != "FakeTensor"


def is_dense(tensor: torch.Tensor) -> bool:
    """Whether its elements lie in its own storage, at its strides."""
    is_special = tensor.is_nested or tensor.is_quantized or is_wrapper(tensor)
    return tensor.layout is torch.strided and not is_special


def mapped_axes(tensor: torch.Tensor) -> list[int]:
    """Under `vmap`, the axes of the whole batch that the model does not see, innermost first."""
    axes = []
    while (whole := versions.unwrapped(tensor, recurse=False)) is not tensor:
        if whole.dim() > tensor.dim():
            pairs = enumerate(zip(tensor.stride(), whole.stride(), strict=False))
            axes.append(next((axis for axis, (a, b) in pairs if a != b), tensor.dim()))
        tensor = whole
    return axes


def storage_of(tensor: torch.Tensor) -> object:
    """What a tensor shares with its views. A sparse one stands for its own storage."""
    tensor = versions.unwrapped(tensor)
    return tensor.untyped_storage() if tensor.layout is torch.strided else tensor
