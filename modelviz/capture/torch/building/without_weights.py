"""Building a model without allocating its weights."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from modelviz.capture.torch.execution.devices import call_on, create_on, needs_values
from modelviz.capture.torch.ops.arguments import title_of
from modelviz.capture.torch.tensors import map_tensors, tensors_in

_META, _CPU = torch.device("meta"), torch.device("cpu")
_FILLS = frozenset({"normal", "uniform", "kaiming_uniform", "constant", "erfinv"})
_SMALL = 1 << 16


class _WithoutWeights(TorchFunctionMode):
    """Tensors with more than `largest` elements are made on the meta device, and so is whatever
    meets one. The rest are made on the CPU, whichever device the code asks for."""

    def __init__(self, largest: float) -> None:
        super().__init__()
        self._largest = largest

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        tensors = tensors_in((args, kwargs))
        if not tensors:
            return self._create(func, args, kwargs)
        if any(map(torch.nn.parameter.is_lazy, tensors)):
            return func(*args, **kwargs)
        if not any(tensor.is_meta for tensor in tensors):
            if self._largest < 0:  # These tensors are older than the build: they are the user's.
                return func(*args, **kwargs)
            return call_on(_CPU, func, args, kwargs)
        if title_of(func) in _FILLS and func.__name__.endswith("_"):
            return tensors[0]  # There is nothing to fill, and the first fill imports a compiler.
        args, kwargs = map_tensors(lambda t: t if t.is_meta else t.to(_META), (args, kwargs))
        return call_on(_META, func, args, kwargs)

    def _create(self, function: Any, args: Any, kwargs: Any) -> Any:
        made = create_on(_META, function, args, kwargs)
        large = all(tensor.numel() > self._largest for tensor in tensors_in(made))
        if large or str(kwargs.get("device")) == "meta":
            return made
        return create_on(_CPU, function, args, kwargs)


@contextmanager
def without_weights(largest: float = -1) -> Iterator[None]:
    """By default no tensor gets values; with `math.inf`, all do."""
    with _WithoutWeights(largest), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*copying from a non-meta parameter")
        yield


def build(make: Callable[[], Any]) -> Any:
    """A constructor that reads values, as in `linspace(...).tolist()`, gets as few as will do."""
    with torch.random.fork_rng(devices=[]):
        for largest in (-1, _SMALL):
            try:
                with without_weights(largest):
                    return make()
            except Exception as error:
                if not needs_values(error):
                    raise
        with without_weights(math.inf):
            return make()
