"""Marks the ops of `optimizer.step()` with the optimizer's name and hyperparameters."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from modelviz.capture.calls.stack import Args, Kwargs
from modelviz.capture.fact_texts import fact_text
from modelviz.capture.torch.recording.events import Event
from modelviz.capture.torch.recording.op_log import OpLog
from modelviz.ir.facts import NO_GRAD
from modelviz.ir.graph import NodeKind

_NAMES = {"lr": "learning rate", "weight_decay": "weight decay"}
_IDLE = frozenset({"params", "param_names", "initial_lr", "foreach", "fused", "capturable"})


@contextmanager
def marking_optimizers(log: OpLog) -> Iterator[None]:
    """Each op of a step gets "optimizer", and the last to write a parameter its group's settings.

    The numbers within PyTorch's own steps follow from those settings and from how many steps
    came before, which is no part of a model. So they are dropped.
    """
    thread = threading.get_ident()
    starts: list[int] = []
    from_closures: set[Event] = set()

    def apart(closure: Any) -> Any:
        def call() -> Any:
            start = len(log.events)
            loss = closure()
            from_closures.update(log.events[start:])
            return loss

        return call if callable(closure) else closure

    def before(optimizer: Any, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs] | None:
        if threading.get_ident() != thread:
            return None
        starts.append(len(log.events))
        return (args[0], *map(apart, args[1:])), {k: apart(v) for k, v in kwargs.items()}

    def after(optimizer: Any, args: Args, kwargs: Kwargs) -> None:
        if threading.get_ident() == thread:
            events = [event for event in log.events[starts.pop() :] if event not in from_closures]
            with log.paused():
                _mark(log, optimizer, events)

    with register_optimizer_step_pre_hook(before), register_optimizer_step_post_hook(after):
        yield


def _mark(log: OpLog, optimizer: Any, events: list[Event]) -> None:
    log.registry.has_optimizer = True
    is_stock = type(optimizer).step.__module__.startswith("torch.optim.")
    for event in events:
        own = {} if is_stock else event.fields.get("facts", {})
        own.pop(NO_GRAD, None)
        event.fields["facts"] = own | {"optimizer": type(optimizer).__name__}
    for group in optimizer.param_groups:
        settings = {
            _NAMES.get(name, name): fact_text(value)
            for name, value in sorted(group.items())
            if name not in _IDLE and not isinstance(value, torch.Tensor) and value is not None
        }
        for parameter in group["params"]:
            for source in log.read(parameter):
                if source.event.kind == NodeKind.OP and "optimizer" in source.event.fields["facts"]:
                    source.event.fields["facts"] |= settings
