"""The backend of a probe: real values where the user keeps them, and a clock on each kernel."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch

from modelviz.capture.calls.stack import Args, Kwargs
from modelviz.capture.torch import versions
from modelviz.capture.torch.execution import recipes
from modelviz.capture.torch.execution.backends import Backend
from modelviz.capture.torch.ops.kernels import draws, kernel_of, written_by
from modelviz.capture.torch.tensors import (
    is_dense,
    plainly,
    storage_of,
    tensors_in,
    without_kernel_modes,
)
from modelviz.capture.torch.user_objects.distributed import is_sharded
from modelviz.errors import ModelvizError

_LARGEST_COPY = 1 << 20
"""Bytes. A small buffer or input is copied, since code outside PyTorch may write into it."""
_BLANKS = ("empty", "new_empty")
_LONG_RUN = 0.004
"""Seconds. On the CPU, to prepare a kernel for new shapes takes a small part of so long a run."""
_warm: defaultdict[Any, set[Any]] = defaultdict(set)
"""The kernels that have run in this process, each with the shapes of its arguments."""


@contextmanager
def seeded_accelerator() -> Iterator[None]:
    with ExitStack() as undo:
        if accelerator := versions.accelerator():
            devices = range(getattr(torch, accelerator).device_count())
            undo.enter_context(torch.random.fork_rng(devices, device_type=accelerator))
            torch.manual_seed(0)
        yield


class Live(Backend):
    """Stand-ins share the memory of the user's tensors, and what is written there is put back."""

    has_true_values = True

    def __init__(self) -> None:
        self._accelerator = versions.accelerator()
        self.device = None if self._accelerator else torch.device("cpu")
        self.seconds = 0.0
        """That kernels have taken. Whoever reads it may set it back."""
        self.before_write: Callable[[torch.Tensor], None] = lambda _: None
        self.blank: list[torch.Tensor] = []
        """The stand-ins for tensors on the meta device whose values nothing tells."""
        self._shared: dict[int, Any] = {}
        """By id: the storages that are the user's memory, and that have no backup yet."""
        self._undo = ExitStack()

    @contextmanager
    def entered(self) -> Iterator[None]:
        with self._undo, seeded_accelerator():
            yield

    def kernel(self, function: Any, args: Args, kwargs: Kwargs) -> Any:
        targets = written_by(function, args, kwargs) + _running_statistics(function, args)
        for tensor in targets:
            self.protect(tensor)
            self.before_write(tensor)
        for value in (*args, *kwargs.values()) if kernel_of(function).seeded else ():
            if isinstance(value, torch.Generator):
                self._undo.callback(value.set_state, value.get_state())
        is_pure = kernel_of(function).pure and not (targets or draws(function, args, kwargs))
        result, seconds = self._timed(function, args, kwargs)
        if is_pure and self._was_cold(function, args, seconds):
            del result
            result, seconds = self._timed(function, args, kwargs)
        self.seconds += seconds
        if function.__name__.startswith(_BLANKS) and is_dense(result):
            result.untyped_storage().fill_(0)  # What was in that memory is no NaN of the model's.
        return result

    def _timed(self, function: Any, args: Args, kwargs: Kwargs) -> tuple[Any, float]:
        start = self._now()
        return function(*args, **kwargs), self._now() - start

    def _was_cold(self, function: Any, args: Args, seconds: float) -> bool:
        """Whether a run counts as the warm-up: the kernel's first, or its first on these shapes."""
        is_first, known, shapes = function not in _warm, _warm[function], _shapes(args)
        is_new = shapes not in known
        known.add(shapes)
        return is_first or (is_new and (seconds < _LONG_RUN or bool(self._accelerator)))

    def protect(self, tensor: torch.Tensor) -> None:
        if (storage := self._shared.pop(id(storage_of(tensor)), None)) is not None:
            with plainly():
                self._undo.callback(storage.copy_, storage.clone())

    def _now(self) -> float:
        if self._accelerator:
            getattr(torch, self._accelerator).synchronize()
        return time.perf_counter()

    def _like(self, original: torch.Tensor) -> torch.Tensor:
        if is_sharded(original):
            raise ModelvizError(
                "A probe needs all values in one process, and this call has a DTensor.\n"
                "Probe the model before fully_shard or parallelize_module, and give it plain "
                "tensors. `render` and `summary` take it as it is, and show its sharding."
            )
        if original.is_meta and original.is_nested:  # PyTorch passes one around for its type alone.
            return original
        if not is_dense(original):
            with without_kernel_modes():
                return original.detach().clone()
        with plainly():
            if original.is_meta:
                return self._for_meta(original)
            if isinstance(original, torch.nn.Parameter) or original.nbytes > _LARGEST_COPY:
                with suppress(BufferError, RuntimeError):  # DLPack lacks some dtypes and devices.
                    # Unlike `.data`, it has its own storage object, which tells the two apart.
                    twin = torch.from_dlpack(original.detach())
                    self._shared[id(twin.untyped_storage())] = twin.untyped_storage()
                    return twin
            return original.detach().clone()

    def _for_meta(self, original: torch.Tensor) -> torch.Tensor:
        view = recipes.view_of(original)
        is_fixed = view is not None and not isinstance(original, torch.nn.Parameter)
        if view and is_fixed and (values := recipes.values_of(view)) is not None:
            return values
        self.blank.append(torch.zeros(original.shape, dtype=original.dtype, device="cpu"))
        return self.blank[-1]


def _running_statistics(function: Any, args: Args) -> list[torch.Tensor]:
    """Those that a kernel of batch norm is about to write. Most of these do not declare it."""
    if "running_mean" not in (names := kernel_of(function).names):
        return []
    named = dict(zip(names, args, strict=False))
    writes = named.get("training") or "_stats" in function.__name__
    return tensors_in([named["running_mean"], named["running_var"]]) if writes else []


def _shapes(args: Args) -> Any:
    return tuple((t.dtype, t.device, None if t.is_nested else t.shape) for t in tensors_in(args))
