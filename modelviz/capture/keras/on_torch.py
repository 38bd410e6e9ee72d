"""Keras on PyTorch. Its layers are modules there, but each lists all the weights beneath it as
its own parameters, statistics too. So a tree of plain modules stands in for them."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import keras
import torch
from torch import nn

from modelviz.capture.adapters import pytorch
from modelviz.capture.calls.method_patches import MethodContext
from modelviz.capture.calls.stack import Args, Kwargs, graph_stack
from modelviz.capture.keras.layers import (
    CALLS,
    Layer,
    Part,
    optimizer_state,
    parts_of,
    refuse_unknown_weights,
)
from modelviz.capture.objects.signatures import module_of
from modelviz.capture.request import Request
from modelviz.capture.settings import settings_in
from modelviz.capture.torch.execution.devices import needs_values
from modelviz.capture.torch.recording.method_interception import intercept
from modelviz.ir.graph import Graph, NodeKind


def build(make: Callable[[], Any]) -> Any:
    """Keras has its own default device. On any other, its initializers read their seeds."""
    try:
        with keras.device("meta"):
            return make()
    except Exception as error:
        if not needs_values(error):
            raise
    return make()


def capture(request: Request) -> Graph:
    mirrors, make = _Mirrors(), request.factory
    factory = (lambda: mirrors.of(make())) if make else None
    with intercept(mirrors.interceptor, calls=True):
        mirrored = replace(request, model=mirrors.of(request.model), factory=factory)
        return pytorch.ADAPTER.capture(mirrored)


def capture_step(request: Request) -> Graph:
    """A `TorchStep` is no call of the model's, so it is traced as a function of the mirror."""
    mirrors = _Mirrors()
    function, args = mirrors.of_step(request.model)
    with intercept(mirrors.interceptor, calls=True):
        return pytorch.ADAPTER.capture(replace(request, model=function, args=args))


class _Mirrors:
    def __init__(self) -> None:
        self._by_layer: dict[int, Any] = {}
        self._next: Callable[..., Any] | None = None
        """The layer's method that the mirror which is being called stands for."""
        self._scope: Any = None
        self._is_step = False
        """If so, a layer may be called outside any other."""

    def of(self, model: Any) -> Any:
        """Returns a module that calls the model, and holds a mirror for each of its layers."""
        parts = parts_of(("", module_of(model)))
        for part in parts:
            mirror = self._by_layer[id(part.layer)] = _mirror(part)
            type(mirror).forward = self._forward(part, functools.partial(self._run, model, parts))
            if part.parent:
                _attach(self._by_layer[id(part.parent.layer)], part.name, mirror)
        return self._by_layer[id(parts[0].layer)]

    def of_step(self, step: Any) -> tuple[Callable[..., Any], Args]:
        """Returns a function that takes the step, and the mirrors that it is to be given."""
        state, self._is_step = optimizer_state(step.model), True
        parts = [*parts_of(("", step.model)), state]
        self._by_layer[id(state.layer)] = _mirror(state)

        def writing_back(**batch: Any) -> Any:
            result = step(**batch)
            with torch.no_grad():
                for part in parts:
                    self._write_back(part)
            return result

        def function(model: Any, optimizer: Any, **batch: Any) -> Any:
            return self._run(writing_back, parts, **batch)

        return function, (self.of(step.model), self._by_layer[id(state.layer)])

    def interceptor(self, run: Any, args: Args, kwargs: Kwargs, context: MethodContext) -> Any:
        """Hides the layers from the recorder, and has it see a call of a mirror for each."""
        layer, name, method = context
        if not isinstance(layer, Layer):
            return run(*args, **kwargs)
        mirror, caller = self._by_layer.get(id(layer)), graph_stack.caller
        if name not in CALLS or (caller.module is mirror if caller else not self._is_step):
            return method(*args, **kwargs)
        if mirror is None:  # Such as the graph that a Sequential makes of its layers.
            refuse_unknown_weights(layer, self._scope)
            return method(*args, **kwargs)
        self._next = method
        return mirror(*args, **kwargs)

    def _held(self, part: Part, name: str) -> Any:
        """During a run, this is the stand-in for the variable."""
        return getattr(self._by_layer[id(part.layer)], _key(name))

    def _run(self, model: Any, parts: list[Part], /, *args: Any, **kwargs: Any) -> Any:
        with keras.StatelessScope(initialize_variables=False) as self._scope:
            for part in parts:
                for name, variable in part.variables.items():
                    self._scope.add_update((variable, self._held(part, name)))
            return model(*args, **kwargs)

    def _forward(self, part: Part, whole: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(type(part.layer).call)
        def forward(_: Any, /, *args: Any, **kwargs: Any) -> Any:
            method, self._next = self._next or whole, None
            result = method(*args, **kwargs)
            self._write_back(part)
            return result

        return forward

    def _write_back(self, part: Part) -> None:
        """An assignment changes only the scope, where the recorder does not see it."""
        for name, variable in part.variables.items():
            if (new := self._scope.get_current_value(variable)) is not self._held(part, name):
                self._held(part, name).copy_(new.detach())
                self._scope.add_update((variable, self._held(part, name)))


def _mirror(part: Part) -> Any:
    """A module with the layer's class name, settings and own weights."""
    mirror = type(type(part.layer).__name__, (nn.Module,), {})()
    vars(mirror).update({k: v for k, v in vars(part.layer).items() if settings_in({k: v})})
    for name, variable in part.variables.items():
        if part.kind(name) == NodeKind.PARAM:
            mirror.register_parameter(_key(name), variable.value)
        else:
            mirror.register_buffer(_key(name), variable.value.detach())
    return mirror


def _attach(holder: Any, path: str, mirror: Any) -> None:
    *outer, last = path.split(".")
    for name in outer:
        if not hasattr(holder, name):
            holder.add_module(name, nn.Module())
        holder = getattr(holder, name)
    holder.add_module(last + "_" * hasattr(holder, last), mirror)


def _key(name: str) -> str:
    return name.replace(".", "_") + "_" * hasattr(nn.Module, name)
