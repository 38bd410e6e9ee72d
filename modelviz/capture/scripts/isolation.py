"""Traces a call that a script is in the middle of, outside the transforms and modes around it."""

import sys
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn

from modelviz.capture import adapters
from modelviz.capture.request import Request

_STACK_BYTES = 1 << 28
"""As much as the deepest model needs. Some systems give a thread a thousandth of it."""


def apart(trace: Callable[[Request, str], NoReturn], request: Request, source: str) -> NoReturn:
    """PyTorch keeps its modes by thread, so a new one has none. JAX keeps its mesh by thread too,
    which the model may need, so there the script's thread steps out of its transforms instead."""
    owner = adapters.owner(request.model)
    owner = owner or next((a for a in adapters.loaded() if a.traces_function(request)), None)
    if "jax" in sys.modules and (owner is None or owner.is_built_on_jax):
        with sys.modules["jax"].core.eval_context():
            sys.call_tracing(trace, (_without_tracers(request), source))
    _silence(getattr(request.model, "__self__", request.model))
    threading.stack_size(_STACK_BYTES)
    thread = threading.Thread(target=trace, args=(request, source))
    thread.start()
    thread.join()
    raise AssertionError("The trace ends the process.")


def _silence(module: Any) -> None:
    """By Lightning's convention, these hand values to a trainer. That is no part of the model."""
    for name in ("log", "log_dict") if hasattr(type(module), "log_dict") else ():
        vars(module)[name] = lambda *args, **kwargs: None


def _without_tracers(request: Request) -> Request:
    """Gives a model its shapes in place of the arrays that belong to the script's transforms."""
    import jax

    from modelviz.capture.jax.arrays import struct_of
    from modelviz.capture.jax.recording.weight_holders import WeightHolders

    call: Any = (request.model, request.args, request.kwargs)
    holders = WeightHolders([("", call)])
    arrays = (variable.array for variable in holders.variables)
    shapes = [struct_of(a) if isinstance(a, jax.core.Tracer) else a for a in arrays]
    model, args, kwargs = holders.fill(call, shapes)
    return replace(request, model=model, args=args, kwargs=kwargs)
