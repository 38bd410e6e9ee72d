"""Flax linen: modules, their methods, and modules used under any `apply`."""

import functools
import inspect
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import flax
import flax.linen as nn
import jax

from modelviz.capture.adapters import linen_patches, plain_jax
from modelviz.capture.adapters.protocol import Adapter, Split, Variable
from modelviz.capture.calls.method_patches import patched
from modelviz.capture.calls.stack import Args, Interceptor, Kwargs, graph_stack, module_call
from modelviz.capture.jax import internals
from modelviz.capture.jax.recording.recorder import JaxRecorder
from modelviz.capture.jax.recording.weight_holders import arrays_in, with_arrays
from modelviz.capture.jax.tracer import tracing
from modelviz.capture.names import joined
from modelviz.capture.objects.signatures import main_method, module_of
from modelviz.capture.parameter_names import is_statistic
from modelviz.capture.request import ModelFailure, Request
from modelviz.ir.graph import Graph, NodeKind

_ASIDES = ("intermediates", "perturbations")
"""Collections that only serve to inspect a model."""
_COLLECTIONS = ("params", "batch_stats")
"""The fields of a train state that hold a model's variables."""


class Linen(Adapter):
    def owns(self, model: Any) -> bool:
        return isinstance(module_of(model), nn.Module)

    def entry(self, model: Any) -> Callable[..., Any]:
        if isinstance(model, functools.partial) and _is_own(model.func, "apply") and model.args:
            return _applied(module_of(model), model.args[1:], model.keywords)
        methods = [name for name, value in vars(type(model)).items() if inspect.isfunction(value)]
        return main_method(model, methods)

    def holds_weights(self, value: Any) -> bool:
        """A train state, or the variables that `init` returns."""
        is_variables = isinstance(value, dict | flax.core.FrozenDict) and all(
            isinstance(part, Mapping) for part in value.values()
        )
        training = sys.modules.get("flax.training.train_state")  # Importing it would import Optax.
        is_state = training is not None and isinstance(value, training.TrainState)
        return is_state or (is_variables and "params" in value)

    def split(self, pairs: list[tuple[str, Any]]) -> Split:
        """A second tree like the parameters may be momentum, so it counts only if it is read."""
        found = [list(_variables(value, name)) for name, value in pairs]
        seen = set()
        for index in sorted(
            range(len(pairs)), key=lambda i: not re.search("param|var", pairs[i][0])
        ):
            layout = tuple((variable.name, variable.array.shape) for variable in found[index])
            if layout in seen and isinstance(pairs[index][1], Mapping):
                name = pairs[index][0]
                found[index] = [
                    Variable(joined(name, v.name), NodeKind.CONST, v.array) for v in found[index]
                ]
            seen.add(layout)
        variables = [variable for group in found for variable in group]
        return Split(variables, functools.partial(with_arrays, [value for _, value in pairs]))

    def capture(self, request: Request) -> Graph:
        """Adds each stream of random numbers that the model turns out to ask for."""
        if _is_own(
            getattr(request.model, "func", request.model), "apply", "init", "init_with_output"
        ):
            return plain_jax.ADAPTER.capture(request)
        streams = ["params", "dropout"]
        while True:
            try:
                return _capture(request, streams)
            except ModelFailure as failure:
                match = re.search('needs PRNG for "(.*?)"', str(failure.error))
                if not match or match[1] in streams:
                    raise
                streams.append(match[1])

    @contextmanager
    def intercept(self, interceptor: Interceptor) -> Iterator[None]:
        with patched(linen_patches.free_keywords), nn.intercept_methods(interceptor):
            yield

    @contextmanager
    def recording(self, recorder: JaxRecorder) -> Iterator[None]:
        def interceptor(run: Callable[..., Any], args: Args, kwargs: Kwargs, context: Any) -> Any:
            module, name, call = context.module, context.method_name, None
            # A lifted transform reports the function it is given as a method too.
            if name != "setup" and hasattr(type(module), name):
                path = "/".join(module.path) if module.scope else type(module).__name__
                caller = graph_stack.caller
                if caller and caller.graph.path == path and isinstance(caller.module, type(module)):
                    module = caller.module  # A lifted method runs on a clone.
                cls = next(
                    c for c in type(module).__mro__ if c.__module__ != nn.transforms.__name__
                )
                title = path.rpartition("/")[2] or cls.__name__
                method = name.removeprefix("__call__")
                if call := module_call(module, method, context.orig_method, path, title):
                    call.graph.type = cls.__name__
            return recorder.record(call, run, args, kwargs, int(_has_own_scope(context)))

        with (
            self.intercept(interceptor),
            patched(linen_patches.watch_variables),
            patched(linen_patches.trace_each_use_once),
        ):
            yield


ADAPTER = Linen()


def _variables(holder: Any, name: str = "") -> Iterator[Variable]:
    """Named as the modules name them: by their path within a collection."""
    boxes = jax.tree.leaves(holder, is_leaf=lambda part: isinstance(part, nn.Partitioned))
    specs = {
        id(box.value): _partition_spec(box) for box in boxes if isinstance(box, nn.Partitioned)
    }
    for (field, *rest), array in arrays_in(holder):
        if field in _COLLECTIONS or isinstance(holder, Mapping):
            rest = rest[field in _COLLECTIONS and rest[:1] == [field] :]
            kind = NodeKind.PARAM if field == "params" else NodeKind.STATE
            is_fixed = kind == NodeKind.STATE and not is_statistic(joined(field, *rest[-1:]))
            yield Variable("/".join(rest), kind, array, is_fixed, specs.get(id(array)))
        else:
            kind = NodeKind.CONST if re.search("key|rng", field) else NodeKind.STATE
            yield Variable(joined(name, field, *rest), kind, array, False, specs.get(id(array)))


def _partition_spec(box: Any) -> Any:
    """Logical names become those of the mesh, if there are rules for that."""
    is_logical = isinstance(box, nn.LogicallyPartitioned)
    rules = is_logical and (box.rules or nn.get_logical_axis_rules())
    return nn.logical_to_mesh_axes(box.names, rules) if rules else box.get_partition_spec()


def _capture(request: Request, streams: list[str]) -> Graph:
    module = module_of(request.model)

    def method(args: Args, kwargs: Kwargs) -> Callable[[Any], Any]:
        """As a closure, since `init` and `apply` would take some keywords for themselves."""
        return lambda bound: _on(bound, request.model)(*args, **kwargs)

    def init(key: Any, args: Args, kwargs: Kwargs) -> Any:
        rngs, mutable = dict.fromkeys(streams, key), nn.DenyList(_ASIDES)
        return module.init(rngs, method=method(args, kwargs), mutable=mutable)

    def apply(values: list[Any], key: Any, args: Args, kwargs: Kwargs) -> Any:
        rngs, mutable = dict.fromkeys(streams, key), nn.DenyList(("params", *_ASIDES))
        given = with_arrays(shapes, values)
        return module.apply(given, rngs=rngs, method=method(args, kwargs), mutable=mutable)[0]

    with tracing(request) as tracer:
        shapes = tracer.shapes(init)
        return tracer.graph(apply, list(_variables(shapes)))


def _has_own_scope(context: Any) -> bool:
    """Whether linen has just opened a named scope for this call, as it does unless told not to."""
    name = context.module.name or type(context.module).__name__
    names = [scope.name for scope in internals.current_scopes()[-1:]]
    return names == [f"{name}.{context.method_name}".removesuffix(".__call__")]


def _is_own(method: Any, *names: str) -> bool:
    return inspect.ismethod(method) and method.__name__ in names


def _on(module: Any, model: Any) -> Any:
    """The same method, or partial call, on another module."""
    if isinstance(model, functools.partial):
        return functools.partial(_on(module, model.func), *model.args, **model.keywords)
    return functools.partial(model.__func__, module) if inspect.ismethod(model) else module


def _applied(module: Any, args: Args, kwargs: Kwargs) -> Callable[..., Any]:
    """What is left to call after `partial(module.apply, variables, *args, **kwargs)`."""
    method = kwargs.get("method") or "__call__"
    if isinstance(method, str):
        method = getattr(type(module), method, None) or (lambda _, *args, **kwargs: None)
    bound = method if inspect.ismethod(method) else functools.partial(method, module)
    known = inspect.signature(bound).parameters
    return functools.partial(bound, *args, **{k: v for k, v in kwargs.items() if k in known})
