"""Sees each op at the level that the user wrote it, and notes it as an event."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from modelviz.capture.calls.stack import Args, Kwargs
from modelviz.capture.torch.execution import recipes
from modelviz.capture.torch.execution.backends import Backend
from modelviz.capture.torch.execution.batch_norm import batch_norm_of_any_size
from modelviz.capture.torch.execution.devices import call_on, create_on
from modelviz.capture.torch.ops.arguments import BACKWARD, title_of
from modelviz.capture.torch.ops.collectives import leads_to_kernel
from modelviz.capture.torch.ops.kernels import Effects, KernelMode, kernel_of
from modelviz.capture.torch.recording.backward_pass import run_backward
from modelviz.capture.torch.recording.higher_order import OPENERS
from modelviz.capture.torch.recording.op_log import OpLog
from modelviz.capture.torch.tensors import (
    is_plain_meta,
    is_wrapper,
    map_tensors,
    tensors_in,
    unobserved,
)

_METADATA = frozenset(
    {"shape", "size", "dim", "ndim", "dtype", "device", "numel", "len", "is_nested", "is_cuda"}
    | {"get_data", "requires_grad", "retain_grad", "register_hook", "set_grad", "share_memory"}
)
"""The commonest calls that compute nothing, and those of them that return a tensor."""
_WRAPPING = frozenset({"detach", "alias", "lift_fresh"})
"""The kernels by which PyTorch makes a parameter, a subclass or a tensor from Python data."""


@contextmanager
def observing(log: OpLog) -> Iterator[None]:
    with _Kernels(log), _Functions(log):
        yield


class _Functions(TorchFunctionMode):
    def __init__(self, log: OpLog) -> None:
        super().__init__()
        self._log = log

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if self._log.effects or leads_to_kernel(func):
            return func(*args, **(kwargs or {}))
        if getattr(func, "namespace", "") == "higher_order":
            if opener := OPENERS.get(title_of(func)):
                with self:  # These ops start the compiler, which may not have been there to stop.
                    return torch.compiler.disable(opener)(self._log, *args, **(kwargs or {}))
            self._log.unopened.add(title_of(func))
        return _observe(self._log, func, args, kwargs or {}, self)


class _Kernels(KernelMode):
    """Measures the op that is running. A kernel outside any, as in TorchScript, is an op itself."""

    def __init__(self, log: OpLog) -> None:
        super().__init__()
        self._log = log

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        log, kwargs = self._log, kwargs or {}
        if func.namespace == "prim":  # A fake tensor is asked for its device.
            return func(*args, **kwargs)
        if log.effects is None:
            with unobserved():
                if title_of(func) in _WRAPPING:
                    return _wrapped(log, func, args, kwargs)
                with self:
                    return _observe(log, func, args, kwargs)
        if types and any(map(is_wrapper, tensors_in(*args, kwargs))):
            log.effects.has_wrapper = True
            return NotImplemented  # The subclass goes first, and its own kernels come here.
        kernel = kernel_of(func)
        if kernel.composite and any(t.is_nested for t in tensors_in(args)):
            log.effects.flops = None  # Its parts would ask for sizes that such a tensor lacks.
        elif kernel.composite and _decomposes(log.backend, log.effects):
            with self:
                return func.decompose(*args, **kwargs)
        with unobserved():
            if kernel.is_view and is_plain_meta(args[0]):  # Half of all, and with no effects.
                return func(*args, **kwargs)
            result = log.backend.kernel(func, args, kwargs)
            log.effects.note(func, args, kwargs, result)
            recipes.note(func, args, kwargs, result)
        return result


def _decomposes(backend: Backend, effects: Effects) -> bool:
    """Whether a composite kernel is run part by part. One that comes here through autograd is a
    real kernel, and its parts are a rewrite in Python, with other times and roundings."""
    return not backend.has_true_values or effects.has_wrapper or torch.is_inference_mode_enabled()


def _wrapped(log: OpLog, function: Any, args: Args, kwargs: Kwargs) -> Any:
    """Autograd detaches a gradient to store it, and it keeps its sources."""
    result = function(*args, **kwargs)
    if log.backward and log.flow.knows(args[0]):
        log.flow.bind(result, *log.flow.read(args[0]))
    return result


def _keep_sizes(made: torch.Tensor, data: Any) -> None:
    """No kernel sees the data of a meta tensor, but a model may read back the sizes in one."""
    is_plain = isinstance(data, list | tuple | int)
    if made.is_meta and is_plain and made.dtype in (torch.int32, torch.int64):
        with unobserved():
            values = torch.tensor(data, dtype=made.dtype, device="cpu")
            recipes.assume(made, values, is_given=False)


def _observe(
    log: OpLog, function: Any, args: Args, kwargs: Kwargs, mode: _Functions | None = None
) -> Any:
    title = title_of(function)
    effects = log.effects = Effects()
    try:
        tensors = tensors_in(*args, kwargs)
        with unobserved():
            if log.backward:
                for tensor in tensors:
                    log.saved.adopt(tensor, log.backward.forward)
            if not all(map(log.registry.is_of_run, tensors)):
                args, kwargs = map_tensors(log.registry.stand_in, (args, kwargs))
                tensors = tensors_in(*args, kwargs)
            if title not in _METADATA:
                log.watcher.before_op(title, tensors)
        if title in _METADATA:
            return function(*args, **kwargs)
        try:
            device = log.backend.device
            if device and device.type == "meta" and torch.is_autocast_enabled("cpu"):
                raise NotImplementedError("Autocast does not act on the meta device.")
            if mode and title in BACKWARD:
                return run_backward(log, mode, function, args, kwargs)
            if device is None:
                result = function(*args, **kwargs)
            elif function is torch.nn.functional.batch_norm and not log.backend.has_true_values:
                result = batch_norm_of_any_size(*args, **kwargs)
            else:
                result = (call_on if tensors else create_on)(device, function, args, kwargs)
                if function in (torch.tensor, torch.as_tensor) and not tensors and args:
                    _keep_sizes(result, args[0])
        except Exception as error:
            with log.paused():
                log.fail(error, title, tensors_in(*args, kwargs))
                if log.backward and title not in BACKWARD:
                    log.note_cut_short(function, args, kwargs, effects)
            raise
        return log.note(function, args, kwargs, result, effects)
    finally:
        log.effects = None
