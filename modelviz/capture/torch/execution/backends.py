"""Three ways to trace a model, cheapest first. Each works on stand-ins for the user's tensors."""

import logging
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from modelviz.capture.calls.stack import Args, Kwargs
from modelviz.capture.request import Sizes
from modelviz.capture.torch.execution import recipes
from modelviz.capture.torch.execution.devices import needs_values
from modelviz.capture.torch.execution.shape_cache import ShapeCache, shape_rule
from modelviz.capture.torch.ops.collectives import is_distributed, without_peers
from modelviz.capture.torch.ops.kernels import kernel_of
from modelviz.capture.torch.tensors import dtype_of, map_tensors, storage_of, tensors_in
from modelviz.capture.torch.user_objects.distributed import is_sharded
from modelviz.ir.specs import Spec


class OverLimit(BaseException):
    """A real run needs more memory than it may take. No handler of the model's may catch it."""


class Backend:
    """One way to run a model: how it makes stand-ins for tensors, and how it runs a kernel."""

    device: torch.device | None = torch.device("cpu")
    """It replaces any device that the model names. None leaves those as they are."""
    has_true_values = False

    @contextmanager
    def entered(self) -> Iterator[None]:
        yield

    def stand_in(self, original: Any) -> torch.Tensor:
        """A tensor like the original, or like a spec, that the run is free to change."""
        if isinstance(original, Sizes):
            table = torch.tensor(original.rows, device=self.device)
            if table.is_meta:
                recipes.assume(table, torch.tensor(original.rows, device="cpu"), is_given=False)
            return table
        if isinstance(original, Spec):
            return self._new(original.shape, dtype_of(original))
        if nn.parameter.is_lazy(original):
            return type(original)(
                original.requires_grad, self.device or original.device, original.dtype
            )
        twin = self._like(original)
        if isinstance(original, nn.Parameter):
            twin = nn.Parameter(twin, original.requires_grad)
        else:
            if _is_plain_subclass(type(original)) and type(twin) is torch.Tensor:
                twin = twin.as_subclass(type(original))
            twin.requires_grad_(original.requires_grad)
            twin = twin if original.is_leaf else twin.clone()
        if _is_plain_subclass(type(original)) or type(original) in (torch.Tensor, nn.Parameter):
            vars(twin).update(vars(original))
        return twin

    def kernel(self, function: Any, args: Args, kwargs: Kwargs) -> Any:
        return shape_rule(function, args, kwargs)

    def _new(self, shape: Any, dtype: torch.dtype) -> torch.Tensor:
        return torch.empty(shape, dtype=dtype, device=self.device)

    def _like(self, original: torch.Tensor) -> torch.Tensor:
        if original.layout is not torch.strided or original.is_nested or original.is_quantized:
            raise NotImplementedError("A meta tensor cannot stand for this kind of tensor.")
        return torch.empty_strided(
            original.shape, original.stride(), dtype=original.dtype, device=self.device
        )


class Meta(Backend):
    """Tensors on the meta device: shapes alone, and quick."""

    device = torch.device("meta")

    def __init__(self) -> None:
        self._shapes = ShapeCache()

    def kernel(self, function: Any, args: Args, kwargs: Kwargs) -> Any:
        """A model that only reads values that follow from shapes, as positions do, has one path."""
        if function.__name__ == "_is_all_true.default" and not recipes.follows_from_shapes(args[0]):
            return torch.ones([], dtype=torch.bool, device="cpu")  # An assertion chooses no path.
        if kernel_of(function).reads_values:
            args = map_tensors(_with_values, args)
        try:
            return self._shapes.run(function, args, kwargs)
        except RuntimeError as error:  # As from `tolist`, or `nonzero`, whose size is not fixed.
            if not needs_values(error) or not all(
                map(recipes.follows_from_shapes, tensors_in(args))
            ):
                raise
        result = function(*map_tensors(_with_values, args), **kwargs)
        return result if "device" in kwargs else map_tensors(lambda t: t.to(self.device), result)


def _with_values(tensor: torch.Tensor) -> torch.Tensor:
    view = recipes.follows_from_shapes(tensor)
    values = view and recipes.values_of(view)
    return tensor if values is None else values


class Fake(Backend):
    """Fake tensors have only shapes too, but they claim to be on the CPU, and libraries such as
    Transformers skip their checks of values for them."""

    @contextmanager
    def entered(self) -> Iterator[None]:
        from torch._subclasses import fake_tensor  # Private in name, but documented.

        def silence(record: logging.LogRecord) -> bool:
            return False  # It logs a traceback for each error that it then raises.

        logger = logging.getLogger(fake_tensor.__name__)
        logger.addFilter(silence)
        try:
            with fake_tensor.FakeTensorMode(allow_non_fake_inputs=True):
                yield
        finally:
            logger.removeFilter(silence)


class Real(Backend):
    """Runs on real values on the CPU, within a limit in bytes. Missing values are made up."""

    def __init__(self, limit: int) -> None:
        self._limit, self._shapes = limit, ShapeCache()
        self._sizes: dict[int, int] = {}
        self._held = 0

    def kernel(self, function: Any, args: Args, kwargs: Kwargs) -> Any:
        if kwargs.get("generator") is not None:  # The user's own must not advance.
            kwargs = {**kwargs, "generator": None}
        if self._held + self._shapes.bytes_made(function, args, kwargs) > self._limit:
            raise OverLimit
        if is_distributed(function):
            return without_peers(function, args, kwargs)
        result = function(*args, **kwargs)
        given = {id(storage_of(tensor)) for tensor in tensors_in(args)}
        for storage in map(storage_of, tensors_in(result)):
            key = id(storage)
            fresh = key not in given and key not in self._sizes
            if fresh and isinstance(storage, torch.UntypedStorage):
                self._sizes[key] = self._take(storage.nbytes())
                weakref.finalize(storage, self._release, key)
        return result

    def _take(self, size: int) -> int:
        self._held += size
        if self._held > self._limit:
            raise OverLimit
        return size

    def _release(self, key: int) -> None:
        self._held -= self._sizes.pop(key)

    def _new(self, shape: Any, dtype: torch.dtype) -> torch.Tensor:
        """Makes up values: ones for integers, which are valid as tokens, lengths and masks, and
        floats between 0 and 1, which most functions accept."""
        self._take(torch.Size(shape).numel() * dtype.itemsize)
        if dtype.is_floating_point:
            return torch.rand(shape, device=self.device).to(dtype)
        return torch.ones(shape, dtype=dtype, device=self.device)

    def _like(self, original: torch.Tensor) -> torch.Tensor:
        if original.is_meta and original.is_nested:  # PyTorch passes one around for its type alone.
            return original
        if original.is_meta or is_sharded(original):
            return self._new(original.shape, original.dtype)
        self._take(original.numel() * original.element_size())
        return original.detach().to(self.device, copy=True)


def _is_plain_subclass(cls: type[torch.Tensor]) -> bool:
    """Whether a tensor subclass leaves kernels alone, so that any tensor can be given its class."""
    plain = cls.__torch_dispatch__ is torch.Tensor.__torch_dispatch__
    return plain and cls not in (torch.Tensor, nn.Parameter)
