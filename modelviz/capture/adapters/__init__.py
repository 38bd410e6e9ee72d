"""One adapter a framework, loaded only if the user has imported that framework.

An adapter is a module with these functions; it leaves out those it has no use for.

    owns(model)             whether the model is one of its framework's objects
    claims(request)         whether a plain function, which nobody owns, is its to trace
    rescues(error)          whether a plain JAX function that raised this is its to trace instead
    entry(model)            the function whose signature names the model's inputs
    example_inputs(model)   inputs by the framework's own convention, or None
    build(make)             what `make()` returns, built without allocating weights
    seeds()                 makers of the arguments that seed a factory, such as `key`, by name
    holds(value)            JAX-based only: whether the value holds weights or state
    split(pairs)            JAX-based only: the `Split` of such values, given with their names
    capture(request)        the model's Graph; raises ModelFailure if the model raises
    intercept(interceptor)  a context in which the interceptor sees each method call
    recording(recorder)     JAX-based only: a context in which module calls reach the recorder
"""

import functools
import importlib
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import Any

from modelviz.capture.calls.stack import Interceptor
from modelviz.capture.objects.signatures import left_open
from modelviz.capture.request import Request
from modelviz.capture.torch.building.on_first_import import build_awaiting_torch
from modelviz.ir.graph import Graph

_ADAPTERS = {
    "torch": "pytorch",
    "equinox": "equinox",
    "flax.nnx": "nnx",
    "flax.linen": "linen",
    "haiku": "haiku",
    "jax": "plain_jax",
}


def _adapter(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")


def offering(function: str) -> list[ModuleType]:
    """The adapters of the imported frameworks that have this function."""
    loaded = [_adapter(name) for framework, name in _ADAPTERS.items() if sys.modules.get(framework)]
    return [adapter for adapter in loaded if hasattr(adapter, function)]


def owner(model: Any) -> ModuleType | None:
    return next((adapter for adapter in offering("owns") if adapter.owns(model)), None)


def entry(model: Any) -> Callable[..., Any]:
    """The function whose signature names the model's inputs."""
    adapter = owner(model)
    return adapter.entry(model) if adapter else model


def example_inputs(model: Any) -> Any:
    """The inputs that the model itself offers, or None."""
    adapter = owner(model)
    if adapter and hasattr(adapter, "example_inputs"):
        return adapter.example_inputs(model)
    return getattr(model, "example_input_array", None)


def seeds(factory: Callable[..., Any]) -> dict[str, Callable[[], Any]]:
    """Makers for the random seeds that a class or factory needs and has not been given."""
    needed = left_open(factory)
    makers = (pair for adapter in offering("seeds") for pair in adapter.seeds().items())
    return {name: make for name, make in makers if needed.get(name)}


def call_seeded(factory: Callable[..., Any]) -> Any:
    return factory(**{name: make() for name, make in seeds(factory).items()})


def build(factory: Callable[[], Any]) -> Any:
    """Calls a class or factory without allocating weights, whichever framework it uses."""
    for adapter in reversed(offering("build")):
        factory = functools.partial(adapter.build, factory)
    return build_awaiting_torch(factory)


def capture(request: Request) -> Graph:
    claimants = (adapter for adapter in offering("claims") if adapter.claims(request))
    adapter = owner(request.model) or next(claimants, None) or _adapter("plain_jax")
    return adapter.capture(request)


@contextmanager
def intercept(interceptor: Interceptor) -> Iterator[None]:
    """Calls `interceptor(next_fn, args, kwargs, context)` around every module method.

    It acts on this thread, until the block ends, in every framework imported before the block.
    `context` has `module`, `method_name` and `orig_method`. Of nested interceptors, the last
    entered runs closest to the method.
    """
    with ExitStack() as stack:
        for adapter in offering("intercept"):
            stack.enter_context(adapter.intercept(interceptor))
        yield
