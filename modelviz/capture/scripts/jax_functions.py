"""Finds the model among the functions of a JAX script without modules, and any JAX train step."""

import functools
import inspect
import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

from modelviz.capture.scripts.open_calls import OpenCall, frames_above, is_in_loop
from modelviz.capture.sources import library_of


def is_gradient(code: CodeType) -> bool:
    """Whether it is the function that `jax.grad`, or a framework's version of that, returns."""
    is_theirs = library_of(code.co_filename) in ("jax", "flax", "equinox")
    is_named = "grad" in code.co_qualname.lower() or code.co_qualname == "vjp"
    return is_theirs and is_named and bool(code.co_flags & inspect.CO_VARARGS)


def step_around(stack: Sequence[OpenCall]) -> OpenCall:
    """The train step, given the open calls down to the function that is being differentiated.

    That is the outermost function that JAX is tracing. Without a `jit`, it is the outermost that
    takes arrays and has no loop around the gradient. Failing that, it is the gradient itself.
    """
    step = next(call for call in stack if is_gradient(call.frame.f_code))
    outers = [call for call in stack[: stack.index(step)] if not call.library]
    tracer = sys.modules["jax"].core.Tracer
    for call in outers:
        if any(isinstance(array, tracer) for array in _leaves(call)):
            return call
    by_frame = {call.frame: call for call in outers}
    for frame in frames_above(step.frame.f_back):
        if not library_of(frame.f_code.co_filename):
            if is_in_loop(frame) or frame not in by_frame:
                break
            if any(hasattr(type(leaf), "dtype") for leaf in _leaves(by_frame[frame])):
                step = by_frame[frame]
    return step


def as_gradient_of(loss: OpenCall, gradient: OpenCall) -> Callable[..., Any]:
    """The gradient's function, with the names that the loss gives to its arguments."""
    bound = gradient.args[: gradient.frame.f_code.co_argcount]
    function = functools.partial(gradient.function(), *bound)
    return functools.wraps(loss.function())(lambda *args, **kwargs: function(*args, **kwargs))


def _leaves(call: OpenCall) -> list[Any]:
    from modelviz.capture.jax.arrays import nests

    return [array for _, array in nests.arrays((call.args, call.kwargs))]


@dataclass
class _Candidate:
    call: OpenCall
    shapes: list[tuple[int, ...]]
    """Those of the weights that it is given."""
    parts: list["_Candidate"] = field(default_factory=list)


class FunctionFinder:
    """Follows the functions that are given both weights and data, to tell `found` the model.

    A train step, a loss and a sampler take the weights as well, and call the model. So the choice
    waits until a loss or the outermost function returns. If that returns no activations, and
    gives all its weights to one function and none to any other, then that one is the model.

        update(params, batch) -> loss(params, batch) -> predict(params, x) -> dense(params[0], x)
    """

    def __init__(self, found: Callable[[OpenCall], None]) -> None:
        self._found = found
        self._open: list[_Candidate] = []

    def entered(self, call: OpenCall) -> None:
        if shapes := _weights_beside_data(call):
            candidate = _Candidate(call, shapes)
            if self._open:
                self._open[-1].parts.append(candidate)
            self._open.append(candidate)
            call.on_return.append(self._returned)

    def _returned(self, result: Any) -> None:
        from modelviz.capture.jax.arrays import nests, spec_of

        candidate, specs = self._open.pop(), [spec_of(a) for _, a in nests.arrays(result)]
        is_loss = bool(specs) and specs[0].shape == ()
        shapes = [spec.shape for spec in specs]
        returns_weights = len(shapes) > 1 and shapes[: len(candidate.shapes)] == candidate.shapes
        if returns_weights or (self._open and not (is_loss and _has_all(candidate, self._open[0]))):
            return
        parts = candidate.parts
        has_one = len({part.call.frame.f_code for part in parts}) == 1
        is_outer = is_loss or all(spec.is_discrete for spec in specs)
        if is_outer and has_one and _has_all(parts[0], candidate):
            self._found(parts[0].call)
        elif specs:
            self._found(candidate.call)


def _has_all(part: _Candidate, whole: _Candidate) -> bool:
    return sum(map(math.prod, part.shapes)) >= sum(map(math.prod, whole.shapes))


def _weights_beside_data(call: OpenCall) -> list[tuple[int, ...]]:
    """The shapes of the call's weights, if it also takes an array that is no weight and no key."""
    if not any(map(leads_to_jax, (*call.args, *call.kwargs.values()))):
        return []
    from modelviz.capture.calls.stack import named_arguments
    from modelviz.capture.jax.arrays import nests, spec_of
    from modelviz.capture.parameter_names import parameters_in

    arrays = list(nests.arrays(named_arguments(call.function(), call.args, call.kwargs)))
    weights = parameters_in(arrays, spec_of, has_modules=False)
    others = [spec_of(array) for name, array in arrays if name not in weights]
    has_data = any(spec.shape and str(spec) != "u32[2]" and spec.dtype != "key" for spec in others)
    return [array.shape for name, array in arrays if name in weights] if has_data else []


def leads_to_jax(value: Any) -> bool:
    """Looks at first entries only, since it is asked of every function of every package."""
    for _ in range(8):
        if issubclass(type(value), dict | list | tuple):
            plain = dict.values(value) if issubclass(type(value), dict) else value
            value = next(iter(plain), None)
    return hasattr(type(value), "aval") and str(type(value).__module__).startswith("jax")
