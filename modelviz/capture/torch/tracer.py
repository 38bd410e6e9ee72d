"""Traces on shapes alone if the model allows it, and otherwise for real within a memory limit."""

import math
import sys
from contextlib import suppress
from dataclasses import replace

import torch

from modelviz.capture.error_texts import error_source, gist
from modelviz.capture.probing.memory_limit import advice, least_bytes, memory_limit
from modelviz.capture.request import ModelFailure, Request
from modelviz.capture.torch.building.without_weights import without_weights
from modelviz.capture.torch.execution.backends import Backend, Fake, Meta, Real
from modelviz.capture.torch.execution.budget import Budget, OverLimit
from modelviz.capture.torch.execution.devices import needs_values
from modelviz.capture.torch.recording.op_log import OpLog
from modelviz.capture.torch.run import Outcome, arguments_of, module_of, run, seeded
from modelviz.capture.torch.tensors import nests
from modelviz.errors import ModelvizError
from modelviz.ir.facts import ONE_PATH
from modelviz.ir.graph import Graph
from modelviz.ir.measure import bytes_text
from modelviz.ir.specs import Spec

_QUICK = 10**9
"""Bytes. A real run of this size takes about a second. A larger one is not made only to get a
familiar error, nor on weights that would be random anyway if made-up values serve."""


def capture(request: Request) -> Graph:
    limit = memory_limit()
    shapes = on_shapes(request)
    if shapes.error is None:
        return shapes.graph
    if not needs_values(shapes.error):  # A real kernel raises the error that the user knows.
        if request.is_trial and not isinstance(shapes.error, NotImplementedError):
            raise ModelFailure(shapes.error, shapes.graph)
        limit = min(limit, _QUICK)
    size, module = least_bytes(shapes.graph), module_of(request.model)
    is_wasteful = size > _QUICK and module is not None and lacks_values(module)
    made_up = _on_made_up_values(request, shapes.error) if is_wasteful else None
    if made_up and not made_up.error:
        return made_up.graph
    try:
        if size > limit:
            raise OverLimit
        real = Real(limit)
        graph, failure = run(_with_weights(request, real.budget), OpLog(real))
    except OverLimit:
        made_up = made_up or _on_made_up_values(request, shapes.error)
        if made_up and not made_up.error:
            return made_up.graph
        later = made_up.error if made_up else None
        graph, failure = shapes.graph, _explained(shapes.error, later, request.title, size, limit)
    if failure is not None:
        raise ModelFailure(failure, graph)
    graph.remark = f"{_one_path('real', shapes.error, graph)} {_made_up_lengths(request)}".strip()
    return graph


def _one_path(kind: str, error: Exception, graph: Graph) -> str:
    """The remark on a run with values of this kind, after one on shapes has raised the error."""
    source = error_source(error) if needs_values(error) else ""
    cause = f", which {source} needs" * bool(source)
    said = f"This model was run on {kind} values{cause}, {ONE_PATH}."
    return f"{said} {graph.remark}".strip()


def _made_up_lengths(request: Request) -> str:
    """A spec of integers is filled with ones, and a model may cut its sequences to that length."""
    arrays = nests.arrays(arguments_of(request))
    specs = (name for name, a in arrays if type(a) is Spec and a.is_discrete and not a.shape[1:])
    name = next((name for name in specs if "len" in name.lower()), "")
    return f"{name} was taken as 1: give it with --input {name}=@FILE.npy." * bool(name)


def _on_made_up_values(request: Request, error: Exception) -> Outcome | None:
    """Runs without weights a model that has failed on shapes with this error."""
    if not needs_values(error):
        return None
    outcome = _first_that_runs(request, Meta(makes_up=True), Fake(makes_up=True))
    outcome.graph.remark = _one_path("made-up", error, outcome.graph)
    return outcome


def on_shapes(request: Request) -> Outcome:
    """Runs the model on meta tensors and, if that fails, on fake ones."""
    return _first_that_runs(request, Meta(), Fake())


def on_guessed_shapes(request: Request) -> Outcome:
    """Runs the model without weights, and spares the slower ways if the shapes are wrong."""
    for backend in (Meta(), Meta(makes_up=True), Fake(makes_up=True)):
        outcome = _first_that_runs(request, backend)
        if not (error := outcome.error):
            break
        if not needs_values(error) and not isinstance(error, NotImplementedError):
            break
    return outcome


def _first_that_runs(request: Request, *backends: Backend) -> Outcome:
    outcome = Outcome(Graph(request.title), NotImplementedError("It has no meta tensors."))
    for backend in backends:
        if isinstance(backend, Meta) and "keras" in sys.modules:
            continue  # Keras swaps each meta tensor for a new one, which cuts edges.
        with suppress(RuntimeError):  # The backend has no stand-in for one of the model's tensors.
            outcome = run(request, OpLog(backend))
        if outcome.error is None:
            break
    return outcome


def _with_weights(request: Request, budget: Budget) -> Request:
    module = module_of(request.model)
    if request.factory is None or (module is not None and not lacks_values(module)):
        return request
    with seeded(), without_weights(math.inf, budget):
        model = request.factory()
    return replace(request, model=model) if callable(model) else request


def lacks_values(module: torch.nn.Module) -> bool:
    return any(tensor.is_meta for tensor in (*module.parameters(), *module.buffers()))


def _explained(
    error: Exception, later: Exception | None, title: str, size: int, limit: int
) -> Exception:
    """`error` is that of the run on shapes, and `later` that of the one on made-up values."""
    if not needs_values(error):
        return error
    tried = (
        f"On made-up values it fails: {gist(later)}\n" if later and not needs_values(later) else ""
    )
    place = f" at {source}" if (source := error_source(error)) else ""
    need = f"at least {bytes_text(size)}" if size > limit else "more"
    explanation = ModelvizError(
        f"{title} needs the values in its tensors{place}, so shapes alone cannot draw it. "
        f"A real run may take {bytes_text(limit)} of memory, and this one needs {need}.\n"
        f"{advice(size)}, or draw a smaller version of the model.\n{tried}"
        "If it expects certain values, such as special tokens, give them: --input NAME=@FILE.npy"
    )
    explanation.__cause__ = error
    return explanation
