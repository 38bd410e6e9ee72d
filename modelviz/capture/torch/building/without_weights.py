"""Building a model without allocating its weights."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from modelviz.capture.error_texts import error_source
from modelviz.capture.probing.memory_limit import advice, memory_limit
from modelviz.capture.torch.execution import recipes
from modelviz.capture.torch.execution.budget import Budget, OverLimit
from modelviz.capture.torch.execution.devices import call_on, create_on, needs_values
from modelviz.capture.torch.ops.arguments import title_of
from modelviz.capture.torch.ops.kernels import KernelMode
from modelviz.capture.torch.tensors import map_tensors, tensors_in, unobserved
from modelviz.errors import ModelvizError
from modelviz.ir.measure import bytes_text

_META, _CPU = torch.device("meta"), torch.device("cpu")
_FILLS = frozenset({"normal", "uniform", "kaiming_uniform", "constant", "erfinv"})
_FROM_DATA = frozenset({"tensor", "as_tensor", "asarray"})
_FROM_SIZES = frozenset({"empty", "zeros", "ones", "rand", "randn"})
_SMALL = 1 << 16
"""Elements. A constructor reads tables of rates and sizes, which are smaller, but no weights."""


class _WithoutWeights(TorchFunctionMode):
    """Tensors with more than `largest` elements are made on the meta device, and so is whatever
    meets one. The rest are made on the CPU, whichever device the code asks for."""

    def __init__(self, largest: float) -> None:
        super().__init__()
        self._largest = largest

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        tensors = tensors_in(*args, kwargs)
        is_of_sizes = title_of(func) in _FROM_SIZES and "out" not in kwargs
        if not tensors or (is_of_sizes and not any(tensor.is_meta for tensor in tensors)):
            return self._create(func, args, kwargs)
        if any(map(torch.nn.parameter.is_lazy, tensors)):
            return func(*args, **kwargs)
        if not any(tensor.is_meta for tensor in tensors):
            if self._largest < 0:  # These tensors are older than the build: they are the user's.
                return func(*args, **kwargs)
            return call_on(_CPU, func, args, kwargs)
        if title_of(func) in _FILLS and func.__name__.endswith("_"):
            recipes.forget(tensors[0])
            return tensors[0]  # There is nothing to fill, and the first fill imports a compiler.
        args, kwargs = map_tensors(_on_meta, (args, kwargs))
        return call_on(_META, func, args, kwargs)

    def _create(self, function: Any, args: Any, kwargs: Any) -> Any:
        if title_of(function) in _FROM_SIZES:  # Naming the device is quicker than entering it.
            made = function(*args, **kwargs | {"device": _META})
        else:
            made = create_on(_META, function, args, kwargs)
        if title_of(function) in _FROM_DATA:  # No kernel sees the data of a meta tensor.
            recipes.assume(made, create_on(_CPU, function, args, kwargs).detach().clone())
        large = all(tensor.numel() > self._largest for tensor in tensors_in(made))
        if large or str(kwargs.get("device")) == "meta":
            return made
        return create_on(_CPU, function, args, kwargs)


def _on_meta(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.is_meta:
        return tensor
    blank = tensor.to(_META)
    recipes.assume(blank, tensor)
    return blank


class _NotingRecipes(KernelMode):
    """Notes how each fixed buffer is made, so that a trace can tell its values."""

    def __init__(self, budget: Budget | None) -> None:
        super().__init__()
        self._budget = budget

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        with unobserved():
            result = self._budget.run(func, args, kwargs) if self._budget else func(*args, **kwargs)
            if any(tensor.is_meta for tensor in tensors_in(result)):
                recipes.note(func, args, kwargs, result)
        return result


@contextmanager
def without_weights(largest: float = -1, budget: Budget | None = None) -> Iterator[None]:
    """Within the block, only tensors of at most `largest` elements get values: by default, none."""
    with _NotingRecipes(budget), _WithoutWeights(largest), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*copying from a non-meta parameter")
        yield


def build(make: Callable[[], Any]) -> Any:
    """Returns what `make()` builds, with its tensors on the meta device.

    If the constructor reads values, as in `linspace(...).tolist()`, it is called again with values
    in its small tensors, and failing that in all of them, within the limit of a real run.
    """
    with torch.random.fork_rng(devices=[]):
        for largest in (-1, _SMALL):
            try:
                with without_weights(largest):
                    return make()
            except Exception as error:
                if not needs_values(error):
                    raise
                place = f" at {source}" if (source := error_source(error)) else ""
        limit = memory_limit()
        try:
            with without_weights(math.inf, Budget(limit)):
                return make()
        except OverLimit:
            raise ModelvizError(
                f"The model needs the values of its weights{place}, as it is built. Those may take "
                f"{bytes_text(limit)} of memory, and need more.\n"
                f"{advice(limit)}, or draw a smaller version of the model."
            ) from None
