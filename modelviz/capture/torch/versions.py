"""What differs between the versions of PyTorch that modelviz supports, under one name each.

The private names here are the forerunners of public ones.
"""

from contextlib import AbstractContextManager, ExitStack
from typing import Any

import torch
from torch.overrides import handle_torch_function, has_torch_function

from modelviz.capture.calls.method_patches import replace
from modelviz.capture.minimums import is_before


def _unwrapped(tensor: torch.Tensor, *, recurse: bool = True) -> torch.Tensor:
    if not torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        return tensor
    inner = torch._C._functorch.get_unwrapped(tensor)
    return _unwrapped(inner) if recurse else inner


unwrapped = getattr(torch.func, "debug_unwrap", _unwrapped)
"""The tensor inside those that `vmap` and `grad` wrap around it. Public from 2.7."""


def uncompiled() -> AbstractContextManager[Any]:
    """A context in which a compiled function runs as the Python that it was written in."""
    if hasattr(torch.compiler, "set_stance"):  # From 2.6.
        return torch.compiler.set_stance("force_eager")
    return torch._dynamo.config.patch(disable=True)


def accelerator() -> str:
    """The type of the machine's accelerator, such as "cuda". Empty if it has none."""
    if hasattr(torch, "accelerator"):  # From 2.6.
        return (
            torch.accelerator.current_accelerator().type if torch.accelerator.is_available() else ""
        )
    return next((name for name in ("cuda", "xpu", "mps") if _is_available(name)), "")


def _is_available(name: str) -> bool:
    return (torch.backends.mps if name == "mps" else getattr(torch, name)).is_available()


def mend_for_modes(undo: ExitStack) -> None:
    """Has two functions work under a mode as they do in later versions."""
    as_subclass, take_gradient = torch.Tensor.as_subclass, torch.autograd.backward

    def unwatched(tensor: torch.Tensor, cls: type) -> torch.Tensor:
        """It fails if its kernel is watched. The flow is followed by the storage that it shares."""
        with torch._C._DisableTorchDispatch():
            return as_subclass(tensor, cls)

    def backward(tensors: Any, grad_tensors: Any = None, *args: Any, **kwargs: Any) -> Any:
        roots = tuple(tensors) if isinstance(tensors, tuple | list) else (tensors,)
        kwargs |= dict(zip(("retain_graph", "create_graph"), args, strict=False))
        if has_torch_function(roots):
            kwargs["grad_tensors"] = grad_tensors
            return handle_torch_function(backward, roots, roots, **kwargs)
        return take_gradient(roots, grad_tensors, **kwargs)

    if is_before("torch", "2.8"):
        replace(undo, torch.Tensor, "as_subclass", unwatched)
    if "handle_torch_function" not in take_gradient.__code__.co_names:
        replace(undo, torch.autograd, "backward", backward)
