"""Keras on JAX. A stateless scope lends each variable a tracer, so the model needs no twin."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import keras

from modelviz.capture.adapters import plain_jax
from modelviz.capture.adapters.protocol import Split, Variable
from modelviz.capture.calls.method_patches import MethodContext, Methods
from modelviz.capture.calls.stack import Args, Kwargs, graph_stack, module_call
from modelviz.capture.jax import internals
from modelviz.capture.jax.recording.recorder import JaxRecorder, MarkRole
from modelviz.capture.keras.layers import CALLS, Layer, Part, parts_of, refuse_unknown_weights
from modelviz.capture.names import joined, title_at
from modelviz.ir.graph import NodeKind

methods = Methods(Layer, skips=lambda cls: False, only=CALLS)
capture = plain_jax.ADAPTER.capture


class _Running(threading.local):
    scope: Any = None
    parts: dict[int, Part] = {}  # noqa: RUF012


_running = _Running()


def split(pairs: list[tuple[str, Any]]) -> Split:
    parts = parts_of(*pairs)
    named = [
        (variable, joined(part.path, name), part.kind(name))
        for part in parts
        for name, variable in part.variables.items()
    ]
    weights = {id(variable) for variable, *_ in named}
    seeds = {id(v): v for _, model in pairs for v in model.variables if id(v) not in weights}
    named += [(seed, "seed", NodeKind.CONST) for seed in seeds.values()]

    def merge(values: list[Any]) -> list[Any]:
        if _running.scope:
            _running.parts |= {id(part.layer): part for part in parts}
            for (variable, *_), value in zip(named, values, strict=True):
                _running.scope.add_update((variable, value))
        return [model for _, model in pairs]

    variables = [
        Variable(name, kind, variable.value, is_frozen=not variable.trainable)
        for variable, name, kind in named
    ]
    return Split(variables, merge)


@contextmanager
def recording(recorder: JaxRecorder) -> Iterator[None]:
    scope = keras.StatelessScope(initialize_variables=False)

    def interceptor(run: Any, args: Args, kwargs: Kwargs, context: MethodContext) -> Any:
        layer = context.module
        if graph_stack.recorder is not recorder:
            return run(*args, **kwargs)
        if (part := _running.parts.get(id(layer))) is None or not graph_stack.caller:
            refuse_unknown_weights(layer, scope)
        scopes = sum(opened.name == layer.name for opened in internals.current_scopes()[-1:])
        if part is None:  # Such as the graph that a Sequential makes of its layers.
            return recorder.record(None, run, args, kwargs, scopes)
        state = {n: v for n, v in part.variables.items() if part.kind(n) == NodeKind.STATE}

        def noting_writes(*args: Any, **kwargs: Any) -> Any:
            before = [scope.get_current_value(variable) for variable in state.values()]
            result = run(*args, **kwargs)
            for (name, variable), old in zip(state.items(), before, strict=True):
                if (new := scope.get_current_value(variable)) is not old:
                    marked = recorder.mark(MarkRole.NEW_STATE, new, joined(part.path, name))
                    scope.add_update((variable, marked))
            return result

        title = title_at(part.path, type(layer).__name__)
        call = module_call(layer, "", context.orig_method, part.path, title)
        return recorder.record(call, noting_writes, args, kwargs, scopes)

    before = _running.scope, _running.parts
    _running.scope, _running.parts = scope, {}
    try:
        with scope, methods.intercept(interceptor):
            yield
    finally:
        _running.scope, _running.parts = before
