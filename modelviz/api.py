"""`trace` and `probe`: from a model and its inputs to a diagram."""

import functools
import inspect
from dataclasses import replace
from typing import Any

from modelviz.capture import adapters
from modelviz.capture.calls.stack import Args, Kwargs
from modelviz.capture.dimensions.retracing import with_named_dimensions
from modelviz.capture.request import ModelFailure, Request, add_remark
from modelviz.deep_stack import call_with_room
from modelviz.diagram import Diagram, attach_diagram
from modelviz.errors import ModelvizError
from modelviz.gc_pause import paused_collector
from modelviz.ir.readings import Readings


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
    return trace_request(_request(model, args, kwargs))


def probe(model: Any, /, *args: Any, **kwargs: Any) -> Diagram:
    """Runs `model(*args, **kwargs)` once on real values, and draws it with what they showed.

    That is each call's statistics and time, the cause of a NaN or inf and, if there is a loss, the
    gradients. The model, its optimizer and the random state stay as they were.

    Args:
        model: As for `trace`. A class or a Haiku function is initialised from a fixed seed.
        *args: Its inputs. A spec gets seeded values.
        **kwargs: Its other inputs.

    Example:
        diagram = modelviz.probe(net, batch)
        print(diagram.summary())
        diagram.view(color_by="time").save("time.svg")
    """
    return trace_request(replace(_request(model, args, kwargs), readings=Readings()))


def _request(model: Any, args: Args, kwargs: Kwargs) -> Request:
    title, factory = title_of(model), None
    if isinstance(model, type):
        factory = functools.partial(adapters.call_seeded, model)
        model = adapters.build(factory)
    return Request(model, args, kwargs, title, factory)


def trace_request(request: Request) -> Diagram:
    if not is_model(request.model):
        raise ModelvizError(
            f"A {type(request.model).__name__} cannot be drawn. "
            "Give a function, a module or a transformed Haiku function."
        )
    try:
        with paused_collector():
            graph = call_with_room(with_named_dimensions, request, adapters.capture)
            add_remark(graph, request.remark)
            return Diagram._of_run(graph, request.readings)
    except ModelFailure as failure:
        error = failure.error
        readings = request.readings if request.readings and request.readings.cause else None
        diagram = Diagram._of_run(failure.graph, readings)
        attach_diagram(error, diagram)
    if diagram.cause:
        error.add_note(f"modelviz: a value was not finite before this. {diagram.cause['text']}")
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
