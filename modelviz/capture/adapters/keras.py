"""Keras 3: layers and models, on the JAX and PyTorch back ends."""

import functools
import importlib
import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import keras

from modelviz.capture import adapters
from modelviz.capture.adapters.protocol import Adapter, Split
from modelviz.capture.calls.stack import Interceptor
from modelviz.capture.keras.layers import Layer, parts_of
from modelviz.capture.keras.train_step import TorchStep
from modelviz.capture.objects.signatures import module_of
from modelviz.capture.objects.snapshot import Snapshot, seeded_generators
from modelviz.capture.probing.rebuilding import probe_built_anew
from modelviz.capture.request import Request
from modelviz.errors import ModelvizError
from modelviz.ir.graph import Graph
from modelviz.ir.specs import Spec

_BACKEND = keras.backend.backend()


class Keras(Adapter):
    is_built_on_jax = _BACKEND == "jax"

    def owns(self, model: Any) -> bool:
        return isinstance(model, TorchStep) or isinstance(module_of(model), Layer)

    def entry(self, model: Any) -> Callable[..., Any]:
        """Every layer takes `training`, and hands it on to those within it."""
        if not isinstance(model, Layer):
            return model
        signature = inspect.signature(model.call)
        training = inspect.Parameter("training", inspect.Parameter.KEYWORD_ONLY, default=None)
        parameters = [*signature.parameters.values()]
        parameters += [training] * ("training" not in signature.parameters)
        parameters.sort(key=lambda parameter: parameter.kind)
        twin: Any = functools.partial(model.call)
        twin.__signature__ = signature.replace(parameters=parameters)
        return twin

    def example_inputs(self, model: Any) -> Any:
        """Those that a model was declared with, for one example, if all else is fixed."""
        inputs = getattr(model, "inputs", None) if isinstance(model, keras.Model) else None
        if not inputs or any(None in tensor.shape[1:] for tensor in inputs):
            return None
        declared = inputs[0] if len(inputs) == 1 else inputs
        return (
            keras.tree.map_structure(
                lambda tensor: Spec(tuple(size or 1 for size in tensor.shape), tensor.dtype),
                getattr(model, "input", declared),
            ),
        )

    def intercept(self, interceptor: Interceptor) -> AbstractContextManager[Any]:
        """On PyTorch, that adapter sees the layers."""
        return _backend().methods.intercept(interceptor) if self.is_built_on_jax else nullcontext()

    def build(self, make: Callable[[], Any]) -> Any:
        """On JAX, that adapter spares the weights."""
        return _backend().build(make) if _BACKEND == "torch" else make()

    def holds_weights(self, value: Any) -> bool:
        return isinstance(value, Layer)

    def split(self, pairs: list[tuple[str, Any]]) -> Split:
        return _backend().split(pairs)

    def recording(self, recorder: Any) -> AbstractContextManager[Any]:
        return _backend().recording(recorder)

    def capture(self, request: Request) -> Graph:
        if _BACKEND not in ("jax", "torch"):
            raise ModelvizError(
                f"Keras cannot be drawn on its {_BACKEND} back end. "
                "Set KERAS_BACKEND=jax or KERAS_BACKEND=torch before it is imported."
            )
        if isinstance(request.model, TorchStep):
            return _backend().capture_step(request)
        if request.readings is not None and request.factory:
            return probe_built_anew(request, request.factory, self.capture)
        model, make, snapshot = request.model, request.factory, Snapshot(keras.Variable)
        snapshot.keep(*map(vars, _layers(model)))  # From each, since it reaches only so far.
        try:
            if make:
                adapters.build(functools.partial(_built, model, request))
                request = replace(request, factory=lambda: _built(make(), request))
            else:
                _built(model, request)
            return _backend().capture(request)
        finally:
            snapshot.restore()


ADAPTER = Keras()


def _backend() -> Any:
    return importlib.import_module(f"modelviz.capture.keras.on_{_BACKEND}")


def _layers(model: Any) -> list[Any]:
    return [part.layer for part in parts_of(("", module_of(model)))]


def _built(model: Any, request: Request) -> Any:
    """Gives a model that has not been called yet its weights, by a call on symbols."""
    if not all(layer.built for layer in _layers(model)):
        args, kwargs = keras.tree.map_structure(_symbolic, (request.args, request.kwargs))
        with seeded_generators():
            model(*args, **kwargs)
    return model


def _symbolic(value: Any) -> Any:
    if not hasattr(value, "shape"):
        return value
    return keras.KerasTensor(tuple(value.shape), keras.backend.standardize_dtype(value.dtype))
