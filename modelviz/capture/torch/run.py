"""One run of a model on one stage. It leaves the model and the random state as they were."""

import inspect
import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch

from modelviz.capture.methods import patched
from modelviz.capture.request import Request, error_source, error_text
from modelviz.capture.stack import Args, Kwargs, named_arguments
from modelviz.capture.torch.inventory import Member, is_compiled
from modelviz.capture.torch.journal import Journal
from modelviz.capture.torch.methods import intercepted, main_method
from modelviz.capture.torch.reach import reached
from modelviz.capture.torch.recorder import TorchRecorder
from modelviz.capture.torch.stages import Stage
from modelviz.capture.torch.steps import Assembly, Scope, Step, mark_used
from modelviz.capture.torch.tensors import nests, text_of, unobserved
from modelviz.ir.graph import Graph, NodeKind

_PARAMETER_ARGUMENTS = ("params.", "parameters.", "weights.")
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


def run(request: Request, stage: Stage) -> Outcome:
    journal = Journal(stage)
    error = None
    with patched(_deepen), seeded(), stage.entered():
        try:
            with unobserved():
                args, kwargs, inputs = _prepare(request, journal)
            try:
                with TorchRecorder(journal).recording():
                    result = intercepted(request.model)(*args, **kwargs)
            except Exception as raised:
                error = raised
            with unobserved():
                if error is None:
                    _add_outputs(journal, result)
                else:
                    _add_failure(journal, error, (args, kwargs))
                return Outcome(_assemble(request.title, journal, inputs), error)
        finally:
            journal.inventory.snapshot.restore()


def _prepare(request: Request, journal: Journal) -> tuple[Args, Kwargs, list[Step]]:
    """Adopts what the model can reach, and replaces its inputs with stand-ins."""
    inventory = journal.inventory
    named = named_arguments(entry(request.model), request.args, request.kwargs)
    module = module_of(request.model)
    for name, value in reached({"": request.model if module is None else module} | named):
        if isinstance(value, torch.nn.Module):
            inventory.adopt(value, name)
        elif isinstance(value, torch.Tensor):
            inventory.labels[id(value)] = name
        elif isinstance(value, torch.optim.Optimizer):
            inventory.snapshot.keep(value)
    if module is None:  # A plain object that holds modules may keep tensors too.
        holder = getattr(request.model, "__self__", request.model)
        inventory.snapshot.keep(
            None if inspect.ismodule(holder) else getattr(holder, "__dict__", None)
        )
    twins, inputs = [], []
    for name, array in nests.arrays(named):
        kind = NodeKind.PARAM if name.startswith(_PARAMETER_ARGUMENTS) else "input"
        if isinstance(array, torch.nn.Parameter):
            twins.append(inventory.stand_in(array, name))
            continue
        twins.append(journal.stage.stand_in(array))
        step = inventory.leaf(twins[-1], name, kind)
        inputs += [step] * (kind == NodeKind.INPUT)
    args, kwargs = nests.replace((request.args, request.kwargs), twins)
    for value in (*args, *kwargs.values()):
        inventory.snapshot.keep(value)
    return args, kwargs, inputs


def _add_outputs(journal: Journal, result: Any) -> None:
    outputs = list(nests.outputs(result)) or nests.outputs(getattr(result, "__dict__", None))
    for name, tensor in outputs:
        journal.step(name, journal.read(tensor), "output", outputs=(text_of(tensor),))


def _add_failure(journal: Journal, error: Exception, arguments: Any) -> None:
    journal.fail(error, type(error).__name__, [tensor for _, tensor in nests.arrays(arguments)])
    assert journal.failure
    step = journal.failure[1]
    step.fields |= {"error": error_text(error), "source": error_source(error)}
    journal.steps.append(step)


def _assemble(title: str, journal: Journal, inputs: list[Step]) -> Graph:
    owners = journal.inventory.settle()
    assembly = Assembly(title, journal.root)
    for step in inputs:
        assembly.add(step, journal.root).order = 0
    for step in mark_used(journal.steps):
        assembly.add(step, step.scope or journal.root)
    replaced = _replaced(journal, owners)
    for step, member in owners.items():
        if not step.used and step not in replaced and (scope := _nearest_call(member, assembly)):
            assembly.add(step, scope).order = 0
    return assembly.builder.finish()


def _replaced(journal: Journal, owners: dict[Step, Member]) -> set[Step]:
    """The parameters in whose place `functional_call` has put arguments of the same name."""
    read = {source.step for step in journal.steps for source in step.sources}
    given = [step.title for step in read - owners.keys() if step.kind == NodeKind.PARAM]
    names = tuple(
        name[name.index(".") :] for name in given if name.startswith(_PARAMETER_ARGUMENTS)
    )
    return {step for step in owners if f".{step.title}".endswith(names)}


def _nearest_call(member: Member | None, assembly: Assembly) -> Scope | None:
    """Where an unused parameter goes. None if no module that has it took part in the run."""
    while member and not member.scope:
        member = member.parent
    scope = member.scope if member else None
    while scope and not assembly.has(scope):
        scope = scope.parent
    return scope
