"""One run of a model on one stage. It leaves the model and the random state as they were."""

import inspect
import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch

from modelviz.capture.calls.method_patches import patched
from modelviz.capture.calls.stack import Args, Kwargs, named_arguments
from modelviz.capture.request import Request, error_source, error_text
from modelviz.capture.torch.execution.backends import Backend
from modelviz.capture.torch.recording.call_recorder import TorchRecorder
from modelviz.capture.torch.recording.events import Event, GraphAssembly, Scope, mark_used
from modelviz.capture.torch.recording.method_interception import intercepted, main_method
from modelviz.capture.torch.recording.op_log import OpLog
from modelviz.capture.torch.tensors import nests, spec_of, unobserved
from modelviz.capture.torch.user_objects.reachable import reached
from modelviz.capture.torch.user_objects.registry import NamedModule, is_compiled
from modelviz.ir.graph import Graph, NodeKind
from modelviz.ir.parameter_names import is_declared_parameter, parameters_in

_DEEPEST_STACK = 5000


class Outcome(NamedTuple):
    graph: Graph
    error: Exception | None


def module_of(model: Any) -> Any:
    """The module that a model is, or is a method of; or None."""
    holder = model if isinstance(model, torch.nn.Module) else getattr(model, "__self__", None)
    return holder if isinstance(holder, torch.nn.Module) else None


def entry(model: Any) -> Any:
    while isinstance(model, torch.nn.Module) and is_compiled(model):
        model = next(model.children())
    return main_method(model) if isinstance(model, torch.nn.Module) else model


@contextmanager
def seeded() -> Iterator[None]:
    """The same draws each time, and the generators of the user untouched."""
    states = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            random.seed(0)
            np.random.seed(0)
            yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


def _deepen(undo: ExitStack) -> None:
    """Recording adds frames to each module call, and a model that runs must also trace."""
    undo.callback(sys.setrecursionlimit, sys.getrecursionlimit())
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _DEEPEST_STACK))


def run(request: Request, backend: Backend) -> Outcome:
    log = OpLog(backend)
    error = None
    with patched(_deepen), seeded(), backend.entered():
        try:
            with unobserved():
                args, kwargs, inputs = _prepare(request, log)
            try:
                with TorchRecorder(log).recording(request.title):
                    result = intercepted(request.model)(*args, **kwargs)
            except Exception as raised:
                error = raised
            with unobserved():
                if error is None:
                    _add_outputs(log, result)
                else:
                    _add_failure(log, error, (args, kwargs))
                graph = _assemble(request.title, log, inputs)
        finally:
            log.registry.snapshot.restore()
    with unobserved():
        log.values.answer()
    return Outcome(graph, error)


def _prepare(request: Request, log: OpLog) -> tuple[Args, Kwargs, list[Event]]:
    """Adopts what the model can reach, and replaces its inputs with stand-ins."""
    registry = log.registry
    named = named_arguments(entry(request.model), request.args, request.kwargs)
    module = module_of(request.model)
    tensors = []
    for name, value in reached({"": request.model if module is None else module} | named):
        if isinstance(value, torch.nn.Module):
            registry.adopt(value, name)
        elif isinstance(value, torch.Tensor):
            registry.labels[id(value)] = name
            tensors += [(name, value)] * (name.partition(".")[0] not in named)
        elif isinstance(value, torch.optim.Optimizer):
            registry.snapshot.keep(value)
    if module is None:  # A plain object that holds modules may keep tensors too.
        holder = getattr(request.model, "__self__", request.model)
        registry.snapshot.keep(
            None if inspect.ismodule(holder) else getattr(holder, "__dict__", None)
        )
    twins, inputs = [], []
    arrays = list(nests.arrays(named))
    params = parameters_in(arrays, spec_of, has_modules=bool(registry.members))
    if not params and not registry.members:
        params = parameters_in(tensors, spec_of, has_modules=False)
        for name, tensor in tensors:
            if name in params:
                registry.stand_in(tensor, name, NodeKind.PARAM)
    for name, array in arrays:
        kind = NodeKind.PARAM if name in params else NodeKind.INPUT
        if isinstance(array, torch.nn.Parameter):
            twins.append(registry.stand_in(array, name))
            continue
        twins.append(log.backend.stand_in(array))
        event = registry.leaf(twins[-1], name, kind)
        inputs += [event] * (kind == NodeKind.INPUT)
    args, kwargs = nests.replace((request.args, request.kwargs), twins)
    for value in (*args, *kwargs.values()):
        registry.snapshot.keep(value)
    return args, kwargs, inputs


def _add_outputs(log: OpLog, result: Any) -> None:
    outputs = list(nests.outputs(result)) or nests.outputs(getattr(result, "__dict__", None))
    for name, tensor in outputs:
        log.event(name, log.read(tensor), NodeKind.OUTPUT, outputs=(spec_of(tensor),))


def _add_failure(log: OpLog, error: Exception, arguments: Any) -> None:
    log.fail(error, type(error).__name__, [tensor for _, tensor in nests.arrays(arguments)])
    assert log.failure
    event = log.failure[1]
    event.fields |= {"error": error_text(error), "source": error_source(error)}
    log.events.append(event)


def _assemble(title: str, log: OpLog, inputs: list[Event]) -> Graph:
    owners = log.registry.settle()
    assembly = GraphAssembly(title, log.root)
    assembly.builder.root.made_with = f"torch {torch.__version__.partition('+')[0]}"
    for event in inputs:
        assembly.add(event, log.root).order = 0
    for event in mark_used(log.events):
        assembly.add(event, event.scope or log.root)
    replaced = _replaced(log, owners)
    for event, member in owners.items():
        if not event.used and event not in replaced and (scope := _nearest_call(member, assembly)):
            assembly.add(event, scope).order = 0
    return assembly.builder.finish()


def _replaced(log: OpLog, owners: dict[Event, NamedModule]) -> set[Event]:
    """The parameters in whose place `functional_call` has put arguments of the same name."""
    read = {source.event for event in log.events for source in event.sources}
    given = [event.title for event in read - owners.keys() if event.kind == NodeKind.PARAM]
    names = tuple(
        name[name.index(".") :] for name in given if "." in name and is_declared_parameter(name)
    )
    return {event for event in owners if f".{event.title}".endswith(names)}


def _nearest_call(member: NamedModule | None, assembly: GraphAssembly) -> Scope | None:
    """Where an unused parameter goes. None if no module that has it took part in the run."""
    while member and not member.scope:
        member = member.parent
    scope = member.scope if member else None
    while scope and not assembly.has(scope):
        scope = scope.parent
    return scope
