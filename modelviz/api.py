"""`trace`: from a model and its inputs to a diagram."""

import functools
import inspect
from typing import Any

from modelviz.capture import adapters
from modelviz.capture.dimensions.probes import with_named_dimensions
from modelviz.capture.request import ModelFailure, Request, add_remark
from modelviz.diagram import Diagram
from modelviz.errors import ModelvizError
from modelviz.gc_pause import paused_collector


def trace(model: Any, /, *args: Any, **kwargs: Any) -> Diagram:
    """Draws `model(*args, **kwargs)` from shapes alone.

    If the model raises, its exception has a `diagram` of what ran up to the failure.

    Args:
        model: A function, a module, a module's class or a transformed Haiku function.
        *args: Its inputs: arrays, specs from `modelviz.spec` or Python values, in any containers.
        **kwargs: Its other inputs. Every keyword is the model's; `Diagram.view` takes the options.

    Example:
        modelviz.trace(net, modelviz.spec("f32[8,784]"), is_training=False).save("net.svg")
    """
    title, factory = title_of(model), None
    if isinstance(model, type):
        factory = functools.partial(adapters.call_seeded, model)
        model = adapters.build(factory)
    return trace_request(Request(model, args, kwargs, title, factory))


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
