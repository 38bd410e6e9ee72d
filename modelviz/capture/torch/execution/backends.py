"""The ways to trace a model, cheapest first. Each works on stand-ins for the user's tensors."""

import itertools
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from modelviz.capture.calls.stack import Args, Kwargs
from modelviz.capture.request import Sizes
from modelviz.capture.torch.execution import packed_sequences, recipes
from modelviz.capture.torch.execution.budget import Budget
from modelviz.capture.torch.execution.devices import needs_values
from modelviz.capture.torch.execution.recipes import Origin
from modelviz.capture.torch.execution.shape_cache import ShapeCache, shape_rule
from modelviz.capture.torch.ops.collectives import is_distributed, without_peers
from modelviz.capture.torch.ops.kernels import kernel_of
from modelviz.capture.torch.tensors import dtype_of, map_tensors, tensors_in, without_kernel_modes
from modelviz.capture.torch.user_objects.distributed import is_sharded
from modelviz.ir.specs import Spec

_MOST_READS = 10_000
"""Of made-up values in one run. A loop that waits for them to converge would never end."""


class Backend:
    """One way to run a model: how it makes stand-ins for tensors, and how it runs a kernel."""

    device: torch.device | None = torch.device("cpu")
    """It replaces any device that the model names. None leaves those as they are."""
    has_true_values = False
    refusal: Exception | None = None
    """What it has raised for a kernel that a real run would do. The model may have caught it."""

    @contextmanager
    def entered(self) -> Iterator[None]:
        yield

    def stand_in(self, original: Any) -> torch.Tensor:
        """A tensor like the original, or like a spec, that the run is free to change."""
        if isinstance(original, Sizes):
            return torch.tensor(original.rows, device=self.device)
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

    def is_table_of_sizes(self, value: Any) -> bool:
        """Whether a tensor's values only restate shapes, so that no edge need follow them."""
        return False

    def _new(self, shape: Any, dtype: torch.dtype) -> torch.Tensor:
        return torch.empty(shape, dtype=dtype, device=self.device)

    def _like(self, original: torch.Tensor) -> torch.Tensor:
        if original.layout is not torch.strided or original.is_nested or original.is_quantized:
            raise NotImplementedError("A meta tensor cannot stand for this kind of tensor.")
        return torch.empty_strided(
            original.shape, original.stride(), dtype=original.dtype, device=self.device
        )


class OnShapes(Backend):
    """Computes nothing, but the model may read values that follow from shapes, as positions do.

    If it `makes_up` values, the model may read any other too. Inputs and buffers then have those
    of a real run, a kernel that reads weights gives random numbers, and all that the model computes
    from these follows truly. So a router sends each token to as many experts as it should.
    """

    def __init__(self, makes_up: bool = False) -> None:
        self._makes_up, self._reads = makes_up, 0
        self._seeds = itertools.count()
        self._has_sparse = False

    def stand_in(self, original: Any) -> torch.Tensor:
        twin = super().stand_in(original)
        if isinstance(original, Sizes):
            twin = self._new(original.shape, twin.dtype)
            with without_kernel_modes():
                recipes.assume(twin, torch.tensor(original.rows, device="cpu"), is_given=False)
        elif self._makes_up and not isinstance(twin, nn.Parameter):
            if isinstance(original, Spec) or original.is_meta:
                self._make_up(twin)
            elif not nn.parameter.is_lazy(original):
                recipes.make_up(twin, original.detach().cpu)
        return twin

    def _like(self, original: torch.Tensor) -> torch.Tensor:
        """A sparse stand-in has no entries, so it only serves a run that does not read it."""
        if not original.is_sparse:
            return super()._like(original)
        self._has_sparse = True
        return torch.empty(
            original.shape, dtype=original.dtype, layout=original.layout, device=self.device
        )

    def kernel(self, function: Any, args: Args, kwargs: Kwargs) -> Any:
        if self._has_sparse and any(tensor.is_sparse for tensor in tensors_in((args, kwargs))):
            self.refusal = NotImplementedError("A meta tensor cannot stand for a sparse one.")
            raise self.refusal
        if function is torch.ops.aten.index.Tensor:  # Only a mask's values set the result's size.
            args = args[0], [part for index in args[1] for part in self._positions(index)]
        if kernel_of(function).reads_values and self._knows(args):
            return self._on_values(function, args, kwargs)
        try:
            result = self._shape_rule(function, args, kwargs)
        except RuntimeError as error:  # As from `tolist`, or `nonzero`, whose size is not fixed.
            if not needs_values(error) or not self._knows(args):
                raise
            return self._on_values(function, args, kwargs)
        if self._makes_up and kernel_of(function).pure and not self._knows(args):
            for tensor in filter(torch.is_floating_point, tensors_in(result)):
                self._make_up(tensor)
        return result

    def _make_up(self, tensor: torch.Tensor) -> None:
        recipes.make_up(tensor, _made_up, tuple(tensor.shape), tensor.dtype, next(self._seeds))

    def _recipe_of(self, tensor: torch.Tensor) -> recipes.View | None:
        is_free = self._makes_up and self._reads < _MOST_READS
        return recipes.view_of(tensor, Origin.MADE_UP if is_free else Origin.SHAPES)

    def _knows(self, args: Args) -> bool:
        return all(map(self._recipe_of, tensors_in(args)))

    def _on_values(self, function: Any, args: Args, kwargs: Kwargs) -> Any:
        with without_kernel_modes():
            result = function(*map_tensors(self._with_values, args), **kwargs)
        self._reads += 1
        return result if "device" in kwargs else map_tensors(self._like, result)

    def _shape_rule(self, function: Any, args: Args, kwargs: Kwargs) -> Any:
        return shape_rule(function, args, kwargs)

    def _with_values(self, tensor: torch.Tensor) -> torch.Tensor:
        view = self._recipe_of(tensor)
        values = view and recipes.values_of(view)
        return tensor if values is None else values

    def _positions(self, index: torch.Tensor | None) -> list[Any]:
        """The indices that select as much as a mask whose values are known; or else the index."""
        if index is None or index.dtype is not torch.bool or not index.dim():
            return [index]
        with without_kernel_modes():
            if (mask := self._with_values(index)) is index:
                return [index]
            count = int(mask.sum())
        return [self._new((count,), torch.int64)] * index.dim()


class Meta(OnShapes):
    """Tensors on the meta device, which are quick."""

    device = torch.device("meta")

    def __init__(self, makes_up: bool = False) -> None:
        super().__init__(makes_up)
        self._shapes = ShapeCache()

    def kernel(self, function: Any, args: Args, kwargs: Kwargs) -> Any:
        is_assertion = function.__name__ == "_is_all_true.default"
        if is_assertion and not recipes.view_of(args[0], Origin.SHAPES):
            return torch.ones([], dtype=torch.bool, device="cpu")  # An assertion chooses no path.
        if function is torch.ops.aten._pack_padded_sequence.default:
            return packed_sequences.pack(*args)
        return super().kernel(function, args, kwargs)

    def is_table_of_sizes(self, value: Any) -> bool:
        """The batch sizes of a packed sequence are the only integers on the CPU."""
        return isinstance(value, torch.Tensor) and value.is_cpu and value.dtype is torch.int64

    def _shape_rule(self, function: Any, args: Args, kwargs: Kwargs) -> Any:
        return self._shapes.run(function, args, kwargs)


class Fake(OnShapes):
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
        self.budget = Budget(limit)

    def kernel(self, function: Any, args: Args, kwargs: Kwargs) -> Any:
        if kwargs.get("generator") is not None:  # The user's own must not advance.
            kwargs = {**kwargs, "generator": None}
        if is_distributed(function):
            return without_peers(function, args, kwargs)
        return self.budget.run(function, args, kwargs)

    def _new(self, shape: Any, dtype: torch.dtype) -> torch.Tensor:
        self.budget.take(torch.Size(shape).numel() * dtype.itemsize)
        return _made_up(shape, dtype)

    def _like(self, original: torch.Tensor) -> torch.Tensor:
        if original.is_meta and original.is_nested:  # PyTorch passes one around for its type alone.
            return original
        if original.is_meta or is_sharded(original):
            return self._new(original.shape, original.dtype)
        if isinstance(original, nn.Parameter) and self.budget.has_made(original):
            return original.detach()  # It was built for this run, so nobody misses its values.
        self.budget.take(original.numel() * original.element_size())
        return original.detach().to(self.device, copy=True)


def _made_up(shape: Any, dtype: torch.dtype, seed: int | None = None) -> torch.Tensor:
    """Ones for integers, which are valid as tokens, lengths and masks, and floats between 0 and 1,
    which most functions accept."""
    if dtype.is_floating_point:
        generator = None if seed is None else torch.Generator().manual_seed(seed)
        return torch.rand(shape, generator=generator, device="cpu").to(dtype)
    return torch.ones(shape, dtype=dtype, device="cpu")


def _is_plain_subclass(cls: type[torch.Tensor]) -> bool:
    """Whether a tensor subclass leaves kernels alone, so that any tensor can be given its class."""
    plain = cls.__torch_dispatch__ is torch.Tensor.__torch_dispatch__
    return plain and cls not in (torch.Tensor, nn.Parameter)
