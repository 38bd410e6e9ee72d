"""Plain JAX functions, which may use the models of any JAX-based framework."""

import dataclasses
import functools
import inspect
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from weakref import WeakKeyDictionary

import jax

from modelviz.capture import adapters
from modelviz.capture.adapters.protocol import Adapter, Split, Variable
from modelviz.capture.calls.stack import Args, Interceptor, Kwargs, named_arguments
from modelviz.capture.jax.arrays import struct_of
from modelviz.capture.jax.buffers import with_buffers
from modelviz.capture.jax.recording.weight_holders import WeightHolders, arrays_in, with_arrays
from modelviz.capture.jax.shardings import named_sharding, placed, result_shardings
from modelviz.capture.jax.tracer import jit_context, tracing
from modelviz.capture.names import joined
from modelviz.capture.probing.rebuilding import probe_built_anew
from modelviz.capture.request import ModelFailure, Request
from modelviz.capture.sources import home_of
from modelviz.errors import ModelvizError
from modelviz.ir.graph import Graph, NodeKind

Run = Callable[[Any, Any, Args, Kwargs], Any]
"""`run(model, key, args, kwargs)` calls the model's twin."""

_count = itertools.count()
_numbers: WeakKeyDictionary[Interceptor, int] = WeakKeyDictionary()
_open = ContextVar("interceptors", default="")


class PlainJax(Adapter):
    @contextmanager
    def intercept(self, interceptor: Interceptor) -> Iterator[None]:
        """Has JAX trace jitted functions anew in the block, so that their calls are seen."""
        number = next(_count)
        if inspect.isfunction(interceptor):
            number = _numbers.setdefault(interceptor, number)
        token = _open.set(f"{_open.get()}/{number}")
        try:
            with jit_context(modelviz_interceptors=_open.get()):
                yield
        finally:
            _open.reset(token)

    def holds_weights(self, value: Any) -> bool:
        """An optimizer's state."""
        cls = type(value)
        return home_of(cls).startswith("optax.") and cls.__name__.endswith("State")

    def split(self, pairs: list[tuple[str, Any]]) -> Split:
        variables = [
            Variable(joined(name, *path), NodeKind.STATE, array)
            for name, state in pairs
            for path, array in arrays_in(state)
        ]
        return Split(variables, functools.partial(with_arrays, [state for _, state in pairs]))

    def seeds(self) -> dict[str, Callable[[], Any]]:
        return dict.fromkeys(("key", "rng"), lambda: jax.random.key(0))

    def capture(self, request: Request) -> Graph:
        """Traces again if the function imports a framework, or needs Haiku's transform."""
        frameworks = adapters.on_jax()
        try:
            graph = capture_twin(request, lambda model, _, args, kwargs: model(*args, **kwargs))
        except ModelFailure as failure:
            for adapter in adapters.on_jax():
                if adapter.retries_after(failure.error):
                    break
            else:
                raise
        else:
            return graph if adapters.on_jax() == frameworks else adapters.capture(request)
        return adapter.capture(request)

    def build(self, make: Callable[[], Any]) -> Any:
        """Runs `make` on shapes alone, so the arrays of a model become ShapeDtypeStructs."""
        outer, made = WeightHolders([("", make)]), list[Any]()
        arrays = [variable.array for variable in outer.variables]

        def traced() -> list[Any]:
            model = outer.fill(make, arrays)()
            made.extend([model, WeightHolders([("", model)])])
            return [variable.array for variable in made[1].variables if _is_made(variable)]

        try:
            jaxpr = jax.make_jaxpr(traced)()
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError):
            return outer.fill(make, arrays)()  # It reads a value that it has computed.
        except ValueError as error:
            if "set_mesh" not in str(error):  # No trace allows that, and the error has no type.
                raise
            return outer.fill(make, arrays)()
        model, holders = made
        if holders.variables:
            results = [variable.array for variable in holders.variables if _is_made(variable)]
            where = dict(zip(map(id, results), result_shardings(jaxpr), strict=True))

            def kept(variable: Variable) -> Any:
                if variable.is_fixed and not _is_made(variable):
                    return variable.array
                named = where.get(id(variable.array)) or named_sharding(variable.array)
                return placed(struct_of(variable.array), named)

            return holders.fill(model, map(kept, with_buffers(holders.variables, jaxpr, results)))
        leaves, structure = jax.tree.flatten(model)
        is_traced = [isinstance(leaf, jax.core.Tracer) for leaf in leaves]
        if not any(is_traced):  # What it computed can only live on in a closure, as dead tracers.
            return make() if jaxpr.eqns and any(map(_may_hold_arrays, leaves)) else model
        return structure.unflatten(
            struct_of(a) if t else a for a, t in zip(leaves, is_traced, strict=True)
        )


ADAPTER = PlainJax()


def capture_twin(request: Request, run: Run) -> Graph:
    """Traces with twins of the live models in the request, so that those stay as they are."""
    if request.readings is not None and request.factory:
        return probe_built_anew(request, request.factory, lambda other: capture_twin(other, run))
    given = named_arguments(adapters.entry(request.model), request.args, request.kwargs)
    holders = WeightHolders([("", request.model), *given.items()])
    args, kwargs = holders.hide((request.args, request.kwargs))

    def apply(values: list[Any], key: Any, args: Args, kwargs: Kwargs) -> Any:
        model, args, kwargs = holders.fill((request.model, args, kwargs), values)
        return run(model, key, args, kwargs)

    def traced() -> Graph:
        with tracing(dataclasses.replace(request, args=args, kwargs=kwargs)) as tracer:
            tracer.closed_over = holders.closed_over
            return tracer.graph(apply, holders.variables)

    try:
        try:
            return traced()
        except ModelFailure:  # Shapes stay as they are for a function that only reads them.
            if not holders.take_in_shapes():
                raise
        return traced()
    except ModelFailure as failure:
        if isinstance(failure.error, ModelvizError):  # No fault of the model's.
            raise failure.error from None
        if not request.factory or not isinstance(failure.error, jax.errors.UnexpectedTracerError):
            raise
    # The model keeps an array where we could not reach it, so it needs real values.
    return capture_twin(dataclasses.replace(request, model=request.factory(), factory=None), run)


def _is_made(variable: Variable) -> bool:
    return isinstance(variable.array, jax.core.Tracer)


def _may_hold_arrays(leaf: Any) -> bool:
    return inspect.isfunction(leaf) or (callable(leaf) and not adapters.owner(leaf))
