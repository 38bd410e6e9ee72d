"""The two ways to a diagram: trace a model, or load a saved trace."""

import functools
import inspect
import os
from typing import Any

from modelviz.capture import adapters
from modelviz.capture.dimensions.probes import with_named_dimensions
from modelviz.capture.request import ModelFailure, Request, add_remark
from modelviz.diagram import Diagram
from modelviz.errors import ModelvizError
from modelviz.gc_pause import paused_collector
from modelviz.ir.trace_file import read_trace


def trace(model: Any, /, *args: Any, **kwargs: Any) -> Diagram:
    """Draws `model(*args, **kwargs)` from shapes alone. Every keyword is the model's.

    Inputs are arrays, specs from `modelviz.spec`, or any Python values, in any containers.
    If the model raises, its exception has a `diagram` of what ran up to the failure.
    """
    title, factory = title_of(model), None
    if isinstance(model, type):
        factory = functools.partial(adapters.call_seeded, model)
        model = adapters.build(factory)
    return trace_request(Request(model, args, kwargs, title, factory))


def load(path: str | os.PathLike[str]) -> Diagram:
    """Opens a trace that was saved as `.json`. Runs no code and needs no framework."""
    return Diagram(read_trace(path))


def trace_request(request: Request) -> Diagram:
    if not is_model(request.model):
        raise ModelvizError(
            f"A {type(request.model).__name__} cannot be drawn. "
            "Give a function, a module or a transformed Haiku function."
        )
    try:
        with paused_collector():
            graph = with_named_dimensions(request, adapters.capture)
            add_remark(graph, request.remark)
            return Diagram(graph)
    except ModelFailure as failure:
        error = failure.error
        vars(error)["diagram"] = Diagram(failure.graph)
    error.add_note("modelviz: this exception's `diagram` shows the model up to the failure.")
    raise error


def is_model(value: Any) -> bool:
    return callable(value) or adapters.owner(value) is not None


def title_of(model: Any) -> str:
    if not callable(model) and is_model(model):
        model = adapters.entry(model)
    model = getattr(model, "func", model) if not inspect.isroutine(model) else model
    name = getattr(model, "__name__", type(model).__name__)
    return name if isinstance(name, str) and name != "<lambda>" else "model"
