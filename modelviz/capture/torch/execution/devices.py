"""Keeping a run on one device, whichever devices the model's code names."""

from typing import Any

import torch

from modelviz.capture.calls.stack import Args, Kwargs

_VALUE_WORDS = (
    *("meta tensor", "meta device", "device meta", "'meta'", "meta_", "faketensor", "fake tensor"),
    *("data-independent", "data-dependent", "tensor subclasses", "couldn't swap", 'device "meta"'),
    "data is not allocated yet",
)
_VALUE_ERRORS = ("DataDependentOutputException", "DynamicOutputShapeException")
_MOVES = (torch.Tensor.cpu, torch.Tensor.cuda, torch.Tensor.xpu, torch.Tensor.pin_memory)


def call_on(device: torch.device, function: Any, args: Args, kwargs: Kwargs) -> Any:
    """Calls a function with `device` in place of any that its arguments name."""
    if function in _MOVES:
        return args[0]
    if function is torch.Tensor.to:
        args = tuple(device if isinstance(a, str | torch.device) else a for a in args)
        if len(args) > 1 and type(args[1]) is int:
            args = args[0], device, *args[2:]
    elif function is torch.Tensor.type and len(args) > 1 and not isinstance(args[1], torch.dtype):
        name = args[1] if isinstance(args[1], str) else args[1].__name__
        return args[0].to(getattr(torch, name.rpartition(".")[2]).dtype)
    if kwargs.get("device") is not None:
        kwargs = {**kwargs, "device": device}
    return function(*args, **kwargs)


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
