"""Chooses among guessed inputs by running a PyTorch model on their shapes.

A guess may leave a width open. It then stands as a large prime, and the first layer with weights
that is given a multiple of that prime tells what the width must be:

    text = f32[1,77,1009]    meets Linear(4096, 3072)    so text = f32[1,77,4096]
    image = f32[1,1013,8,8]  as 2×2 patches, f32[1,16,4052], meets Linear(64, 3072)    so 16
"""

import inspect
import itertools
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

from modelviz.capture.calls.stack import Kwargs
from modelviz.capture.request import Request, Sizes
from modelviz.ir.specs import Spec

OPEN = 997
"""Stands in a guessed shape for a width that the model's layers are to tell."""
_PRIMES = (1009, 1013, 1019, 1021, 1031, 1033, 1039, 1049, 1051, 1061, 1063, 1069, 1087, 1091)

Takes = dict[str, bool]
"""For each parameter of a model, whether it must be given."""


class _Told(BaseException):
    """Ends a run with a prime and the width that it stands for. No handler may catch it."""


def parameters_of(model: Any) -> Takes:
    parameters = inspect.signature(model.forward).parameters.values()
    return {p.name: p.default is p.empty for p in parameters if "VAR" not in p.kind.name}


def floats(*shape: Any) -> Spec | None:
    """None if the config lacks one of the sizes."""
    return Spec(shape, "float32") if all(type(size) is int for size in shape) else None


def integers(*shape: int) -> Spec:
    return Spec(shape, "int64")


def unpadded(length: int) -> Spec:
    """A mask of ones, for a model that reads lengths from it."""
    return Sizes.of(*[1] * length)


def fitted(model: Any, guesses: Iterable[Kwargs], given: Kwargs) -> Kwargs:
    """The first guess that runs beside the `given` inputs, or else the one that gets furthest.

    An input whose width no layer has told is left out. A lone guess with no open width is not run.
    """
    choices = [{k: v for k, v in guess.items() if k not in given} for guess in guesses]
    choices = [guess for at, guess in enumerate(choices) if guess not in choices[:at]]
    if len(choices) == 1 and not any(_has(value, OPEN) for value in choices[0].values()):
        return choices[0]
    best: tuple[int, Kwargs] = -1, {}
    for guess in choices:
        inputs, progress = _tried(model, guess, given)
        if progress is None:
            return inputs
        best = max(best, (progress, inputs), key=lambda pair: pair[0])
    return best[1]


def _tried(model: Any, guess: Kwargs, given: Kwargs) -> tuple[Kwargs, int | None]:
    """The guess with its widths told, and how many nodes ran before an error, if one came."""
    from modelviz.capture.torch.tracer import on_guessed_shapes

    names = [name for name, value in guess.items() if _has(value, OPEN)]
    untold = dict(zip(_PRIMES, names, strict=False))
    inputs = guess | {name: _resized(guess[name], OPEN, prime) for prime, name in untold.items()}

    def listen(layer: Any, args: Any) -> None:
        size, wanted = _widths(layer, args)
        for prime in untold:
            if size and size % prime == 0 and wanted % (size // prime) == 0:
                raise _Told(prime, wanted // (size // prime))

    while True:
        try:
            with ExitStack() as hooks:
                for layer in model.modules() if untold else ():
                    hooks.enter_context(layer.register_forward_pre_hook(listen))
                graph, error = on_guessed_shapes(Request(model, (), inputs | given, ""))
        except _Told as told:
            prime, width = told.args
            name = untold.pop(prime)
            inputs[name] = _resized(inputs[name], prime, width)
        else:
            kept = {name: value for name, value in inputs.items() if name not in untold.values()}
            if error is None and untold:  # It may run without them, or need them at any width.
                return _tried(model, kept, given)
            if any(map(parameters_of(model).get, untold.values())):  # It cannot do without them.
                return kept, 0
            return kept, sum(1 for _ in graph.all_nodes()) if error else None


def _widths(layer: Any, args: Any) -> tuple[int, int]:
    """The width that a linear layer, convolution or norm is given, and the one that it takes."""
    shape = getattr(args[0], "shape", None) if args else None
    if not shape:
        return 0, 0
    if hasattr(layer, "kernel_size") and hasattr(layer, "in_channels"):
        return (shape[1], layer.in_channels) if shape[1:] else (0, 0)
    is_norm = getattr(getattr(layer, "weight", None), "ndim", 0) == 1
    width = layer.weight.shape[0] if is_norm else getattr(layer, "in_features", 0)
    return (shape[-1], width) if width else (0, 0)


def _has(value: Any, size: int) -> bool:
    parts = value if isinstance(value, list) else [value]
    return size in itertools.chain(*(part.shape for part in parts if isinstance(part, Spec)))


def _resized(value: Any, old: int, new: int) -> Any:
    if isinstance(value, list):
        return [_resized(part, old, new) for part in value]
    return Spec([new if size == old else size for size in value.shape], value.dtype)
