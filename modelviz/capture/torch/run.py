"""One run of a model on one backend. It leaves the model and the random state as they were."""

import functools
import inspect
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch

from modelviz.capture.calls.method_patches import patched
from modelviz.capture.calls.stack import Kwargs, named_arguments
from modelviz.capture.error_texts import error_source, error_text
from modelviz.capture.objects.snapshot import seeded_generators
from modelviz.capture.parameter_names import is_declared_parameter
from modelviz.capture.request import Request
from modelviz.capture.torch.recording.call_recorder import TorchRecorder
from modelviz.capture.torch.recording.events import Event, GraphAssembly, Scope, mark_used
from modelviz.capture.torch.recording.higher_order import allow_flex_attention
from modelviz.capture.torch.recording.method_interception import intercepted, main_method
from modelviz.capture.torch.recording.model_inputs import prepare_inputs
from modelviz.capture.torch.recording.model_outputs import add_outputs
from modelviz.capture.torch.recording.op_log import OpLog
from modelviz.capture.torch.tensors import nests, unobserved
from modelviz.capture.torch.user_objects.registry import (
    NamedModule,
    is_compiled,
    may_replace_result,
)
from modelviz.ir.graph import Graph, NodeKind

_DEEPEST_STACK = 5000
"""Frames. Enough to record any model that runs within Python's default limit of 1,000."""


class Outcome(NamedTuple):
    graph: Graph
    error: Exception | None


def module_of(model: Any) -> Any:
    """The module that a model is, or is a method of; or None."""
    holder = model if isinstance(model, torch.nn.Module) else getattr(model, "__self__", None)
    return holder if isinstance(holder, torch.nn.Module) else None


def entry(model: Any) -> Any:
    """Returns the function whose signature names the model's inputs."""
    while isinstance(model, torch.nn.Module) and is_compiled(model):
        model = next(model.children())
    method = main_method(model) if isinstance(model, torch.nn.Module) else model
    return _with_signature(method) if isinstance(method, torch.ScriptMethod) else method


def _with_signature(method: Any) -> Any:
    """A scripted method has no Python signature, but its schema names the arguments."""
    kind, empty = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
    twin: Any = functools.partial(method)
    twin.__signature__ = inspect.Signature(
        [
            inspect.Parameter(
                a.name, kind, default=a.default_value if a.has_default_value() else empty
            )
            for a in method.schema.arguments[1:]
            if not a.kwarg_only
        ]
    )
    return twin


@contextmanager
def seeded() -> Iterator[None]:
    """Seeds the random generators. Afterwards they and PyTorch's global modes are as they were."""
    with ExitStack() as undo, seeded_generators(), torch.random.fork_rng(devices=[]):
        undo.callback(torch.set_default_dtype, torch.get_default_dtype())
        undo.callback(torch.set_grad_enabled, torch.is_grad_enabled())
        torch.default_generator.manual_seed(0)
        yield


def _deepen(undo: ExitStack) -> None:
    """Raises the recursion limit, since recording adds frames to each module call."""
    undo.callback(sys.setrecursionlimit, sys.getrecursionlimit())
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _DEEPEST_STACK))


def run(request: Request, log: OpLog) -> Outcome:
    """Calls the model once. Returns its graph and, if it raised, the error that ended it."""
    error = None
    with patched(_deepen), patched(allow_flex_attention), seeded(), ExitStack() as undo:
        undo.callback(log.registry.snapshot.restore)
        undo.enter_context(log.backend.entered())
        with unobserved():
            named = arguments_of(request)
            module, call = module_of(request.model), (request.args, request.kwargs)
            model = request.model if module is None else module
            args, kwargs, inputs = prepare_inputs(log, model, named, call)
            log.watcher.before_model(inputs)
        try:
            with TorchRecorder(log).recording(request.title):
                result = intercepted(request.model)(*args, **kwargs)
                log.watcher.after_model(result)
        except Exception as raised:
            error = raised
        with unobserved():
            if error is None:
                function = None if may_replace_result(request.model) else entry(request.model)
                add_outputs(log, function, result, named)
            else:
                _add_failure(log, error, (args, kwargs))
                log.watcher.after_error()
            graph = _assemble(request.title, log, inputs)
    with unobserved():
        log.values.answer()
    return Outcome(graph, error or log.backend.refusal)


def arguments_of(request: Request) -> Kwargs:
    """The arguments of the call, by name."""
    function = entry(request.model)
    if isinstance(getattr(function, "func", None), torch.ScriptMethod):
        names = inspect.signature(function).parameters
        if len(request.args) <= len(names):
            return dict(zip(names, request.args, strict=False)) | request.kwargs
    return named_arguments(function, request.args, request.kwargs)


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
    graph = assembly.builder.finish()
    log.watcher.assembled(assembly)
    graph.gradient_rules = assembly.gradient_rules(log.events)
    graph.unused_state = log.registry.unused_buffers()
    graph.remark = " ".join([*log.registry.remarks, *log.remarks()])
    return graph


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
