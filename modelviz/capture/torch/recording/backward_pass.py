"""Runs `backward()` or `autograd.grad()` so that each kernel in it becomes an event."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch.autograd.function import BackwardCFunction
from torch.overrides import TorchFunctionMode

from modelviz.capture.calls.stack import Args, Kwargs
from modelviz.capture.sources import caller_source
from modelviz.capture.torch.recording.autograd_origins import Origin
from modelviz.capture.torch.recording.backward_scopes import BackwardScopes
from modelviz.capture.torch.recording.events import Event, Source
from modelviz.capture.torch.recording.op_log import OpLog, alias
from modelviz.capture.torch.tensors import leaves_in, map_tensors, spec_of, tensors_in, unobserved

_GIVEN = ("gradient", "grad_tensors", "grad_outputs")
"""What the three functions call the gradients that they start from."""


def run_backward(
    log: OpLog, mode: TorchFunctionMode, function: Any, args: Args, kwargs: Kwargs
) -> Any:
    """`mode` sees the Python that autograd runs: custom rules, and checkpointed functions.

    A pass within another, as a reentrant checkpoint makes, is part of the outer one.
    """
    caller, outer, opening = log.scope, log.backward, log.effects
    scopes = log.backward = outer or BackwardScopes(caller, log.events)
    assert opening
    seed = None

    def begin() -> None:
        """Until its first node runs, autograd only makes the gradients to start from."""
        if log.effects is opening:
            log.effects = None
            if seed:
                log.saved.note(seed, [], [], opening.kept())

    def before(origin: Origin, is_custom: bool, _: Any) -> None:
        begin()
        log.scope = scopes.begin(origin, is_custom)
        mode.__enter__()  # If the node raises, autograd itself puts the modes back.

    def after(*_: Any) -> None:
        mode.__exit__(None, None, None)

    with ExitStack() as undo:
        undo.callback(setattr, log, "backward", outer)
        undo.callback(setattr, log, "scope", caller)
        undo.enter_context(torch.autograd.set_multithreading_enabled(False))
        with unobserved():
            log.scope = caller if outer else scopes.top
            if not outer:
                log.watcher.before_backward(tensors_in(args[0]))
                seed, kwargs = _seeded(log, args[0], kwargs)
            for node in nodes_behind(args[0]):
                if origin := log.origins.of(node):
                    is_custom = isinstance(node, BackwardCFunction)
                    undo.enter_context(node.register_prehook(partial(before, origin, is_custom)))
                    undo.enter_context(node.register_hook(after))
                elif hasattr(node, "variable"):
                    undo.enter_context(_sparing(log, node.variable))
        result = function(*args, **kwargs)
        begin()
    with log.paused():
        for gradient in tensors_in(result):
            log.saved.adopt(gradient, None)
        if not outer:
            log.watcher.after_backward(None if result is None else args[1], result)
    return result


def nodes_behind(roots: Any) -> Iterator[Any]:
    """The nodes of autograd's graph that lead to these tensors or gradient edges, each once."""
    todo = [getattr(root, "grad_fn", root) for root in leaves_in(roots)]
    seen = set()
    while todo:
        node = todo.pop()
        if hasattr(node, "next_functions") and node not in seen:
            seen.add(node)
            yield node
            todo += [earlier for earlier, _ in node.next_functions]


@contextmanager
def _sparing(log: OpLog, leaf: torch.Tensor) -> Iterator[None]:
    """TorchScript shows autograd the user's own weights. Their stand-ins get the gradients."""
    if not leaf.requires_grad or (twin := log.registry.stand_in(leaf)) is leaf:
        yield
        return
    own = leaf.grad
    try:
        leaf.grad = twin.grad
        yield
        with log.paused():
            twin.grad = leaf.grad
    finally:
        with log.paused():
            leaf.grad = own


def _seeded(log: OpLog, roots: Any, kwargs: Kwargs) -> tuple[Event, Kwargs]:
    """Adds the op that a pass starts with. It reads what is differentiated, and the gradients that
    are given for that. Returns it, and the arguments with its outputs in the place of those."""
    given = {name: kwargs[name] for name in _GIVEN if name in kwargs}
    sources = [source for tensor in tensors_in((roots, given)) for source in log.read(tensor)]
    given = map_tensors(alias, given)
    outputs = tuple(map(spec_of, tensors_in(given)))
    seed = log.event("seed_gradient", sources, outputs=outputs, source=caller_source())
    for number, gradient in enumerate(tensors_in(given)):
        log.flow.bind(gradient, Source(seed, number))
    return seed, kwargs | given
