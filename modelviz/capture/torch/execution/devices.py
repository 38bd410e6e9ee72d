"""Keeping a run on one device, whichever devices the model's code names."""

from typing import Any

import torch

from modelviz.capture.calls.stack import Args, Kwargs
from modelviz.capture.torch.execution import recipes
from modelviz.capture.torch.tensors import without_kernel_modes

_VALUE_WORDS = (
    *("meta tensor", "meta device", "device meta", "'meta'", "meta_", "faketensor", "fake tensor"),
    *("data-independent", "data-dependent", "tensor subclasses", "couldn't swap", 'device "meta"'),
    "data is not allocated yet",
    "unsupported scalartype",  # From `torch.autocast(x.device.type)`.
)
_VALUE_ERRORS = ("DataDependentOutputException", "DynamicOutputShapeException")
_MOVES = (torch.Tensor.cpu, torch.Tensor.cuda, torch.Tensor.xpu, torch.Tensor.pin_memory)


def call_on(device: torch.device, function: Any, args: Args, kwargs: Kwargs) -> Any:
    """Calls a function with `device` in place of any that its arguments name."""
    if function in _MOVES:
        return args[0]
    if function is torch.Tensor.__format__ and _is_known_integer(args[0]):
        return format(args[0].item(), args[1])  # It may be a key, as in f"expert_{index}".
    if function is torch._pad_packed_sequence:  # It makes the lengths on the CPU.
        padded, lengths = function(*args, **kwargs)
        recipes.forget(lengths)  # No kernel has filled them in.
        return padded, lengths.to(device)
    if function is torch.Tensor.__getitem__ and args[0].is_meta and recipes.view_of(args[0]):
        args = args[0], tuple(map(_with_values, args[1])) if type(args[1]) is tuple else args[1]
    elif function is torch.Tensor.to:
        args = tuple(device if isinstance(a, str | torch.device) else a for a in args)
        if len(args) > 1 and type(args[1]) is int:
            args = args[0], device, *args[2:]
    elif function is torch.Tensor.type and len(args) > 1 and not isinstance(args[1], torch.dtype):
        name = args[1] if isinstance(args[1], str) else args[1].__name__
        return args[0].to(getattr(torch, name.rpartition(".")[2]).dtype)
    if kwargs.get("device") is not None:
        kwargs = {**kwargs, "device": device}
    return function(*args, **kwargs)


def _is_known_integer(tensor: torch.Tensor) -> bool:
    is_integer = not (tensor.dim() or tensor.is_floating_point())
    return is_integer and recipes.view_of(tensor, recipes.Origin.MADE_UP) is not None


def _with_values(index: Any) -> Any:
    """PyTorch would make a meta tensor of a list of positions, unseen, and lose them."""
    if type(index) is not list or {*map(type, index)} != {int}:
        return index
    with without_kernel_modes():
        values = torch.tensor(index, device="cpu")
        recipes.assume(blank := values.to("meta"), values, is_given=False)
    return blank


def create_on(device: torch.device, function: Any, args: Args, kwargs: Kwargs) -> Any:
    """Like `call_on`, for a function that takes no tensor and so may use the default device."""
    with device:
        return call_on(device, function, args, kwargs)


def needs_values(error: BaseException) -> bool:
    """Whether code failed because its tensors have only shapes. PyTorch has no type for that."""
    text = str(error).lower()
    if "invalid combination of arguments" in text:  # It names the types of all of them.
        return False
    return type(error).__name__ in _VALUE_ERRORS or any(word in text for word in _VALUE_WORDS)
