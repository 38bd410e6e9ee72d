"""One adapter a framework, loaded only if the user has imported that framework.

Each module here has an `ADAPTER` that follows `protocol.Adapter`, and a line in `_ADAPTERS`.
"""

import functools
import importlib
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from modelviz.capture.adapters.protocol import Adapter
from modelviz.capture.calls.stack import Interceptor
from modelviz.capture.error_texts import gist
from modelviz.capture.minimums import too_old
from modelviz.capture.objects.reachable import modules_behind
from modelviz.capture.objects.signatures import left_open
from modelviz.capture.request import Request
from modelviz.capture.torch.building.on_first_import import build_awaiting_torch
from modelviz.errors import ModelvizError
from modelviz.gc_pause import paused_collector
from modelviz.ir.graph import Graph

_ADAPTERS = {
    "keras": "keras",
    "torch": "pytorch",
    "equinox": "equinox",
    "flax.nnx": "nnx",
    "flax.linen": "linen",
    "haiku": "haiku",
    "jax": "plain_jax",
}


@functools.cache
def _adapter(framework: str) -> Adapter | str:
    """The adapter, or what to tell the user if it cannot work with what is installed."""
    package = framework.partition(".")[0]
    beneath = () if package in ("torch", "keras") else ("jax",)
    if reason := next(filter(None, map(too_old, (*beneath, package))), ""):
        return reason
    try:
        return importlib.import_module(f"{__name__}.{_ADAPTERS[framework]}").ADAPTER
    except (ImportError, AttributeError) as error:
        version = getattr(sys.modules.get(package), "__version__", "")
        return (
            f"modelviz cannot work with {framework} {version}: {gist(error)}. "
            f"Upgrade modelviz, or see its list of versions in docs/install.md."
        )


def _imported() -> dict[str, Adapter | str]:
    return {framework: _adapter(framework) for framework in _ADAPTERS if sys.modules.get(framework)}


def loaded() -> list[Adapter]:
    """The adapters of the frameworks that the user has imported, but for those that cannot work."""
    return [adapter for adapter in _imported().values() if not isinstance(adapter, str)]


def _refuse_unusable(**named: Any) -> None:
    """Raises if the values lead to a framework whose adapter cannot work. Others go on."""
    if reasons := {f: reason for f, reason in _imported().items() if isinstance(reason, str)}:
        used = modules_behind(named)
        for framework, reason in reasons.items():
            if any(f"{module}.".startswith(f"{framework}.") for module in used):
                raise ModelvizError(reason)


def on_jax() -> list[Adapter]:
    """Those of the loaded adapters whose frameworks are built on JAX."""
    return [adapter for adapter in loaded() if adapter.is_built_on_jax]


def owner(model: Any) -> Adapter | None:
    """The adapter of the framework whose object the model is. None for a plain function."""
    return next((adapter for adapter in loaded() if adapter.owns(model)), None)


def entry(model: Any) -> Callable[..., Any]:
    """The function whose signature names the model's inputs."""
    adapter = owner(model)
    return adapter.entry(model) if adapter else model


def example_inputs(model: Any) -> Any:
    """The inputs that the model itself offers, or None."""
    adapter = owner(model)
    return adapter.example_inputs(model) if adapter else getattr(model, "example_input_array", None)


def seeds(factory: Callable[..., Any]) -> dict[str, Callable[[], Any]]:
    """Makers for the random seeds that a class or factory needs and has not been given."""
    needed = left_open(factory)
    makers = (pair for adapter in loaded() for pair in adapter.seeds().items())
    return {name: make for name, make in makers if needed.get(name)}


def call_seeded(factory: Callable[..., Any]) -> Any:
    return factory(**{name: make() for name, make in seeds(factory).items()})


@paused_collector()
def build(factory: Callable[[], Any]) -> Any:
    """Calls a class or factory without allocating weights, whichever framework it uses."""
    _refuse_unusable(factory=factory)
    for adapter in reversed(loaded()):
        factory = functools.partial(adapter.build, factory)
    return build_awaiting_torch(factory)


def capture(request: Request) -> Graph:
    if not (adapter := owner(request.model)):
        _refuse_unusable(model=request.model, inputs=(request.args, request.kwargs))
        adapter = next((adapter for adapter in loaded() if adapter.traces_function(request)), None)
    return (adapter or _plain_jax()).capture(request)


def _plain_jax() -> Adapter:
    try:
        import jax  # noqa: F401
    except ImportError:
        raise ModelvizError(
            "This function uses no PyTorch, and JAX is not installed. "
            "Import torch in its file, or install JAX: pip install jax"
        ) from None
    if isinstance(adapter := _adapter("jax"), str):
        raise ModelvizError(adapter)
    return adapter


@contextmanager
def intercept(interceptor: Interceptor) -> Iterator[None]:
    """Calls `interceptor(next_fn, args, kwargs, context)` around every module method.

    It acts on this thread, until the block ends, in every framework imported before the block.
    Of nested interceptors, the last entered runs closest to the method.

    Args:
        interceptor: Returns the call's result, usually `next_fn(*args, **kwargs)`. Its `context`
            has `module`, `method_name` and `orig_method`.

    Example:
        def log(next_fn, args, kwargs, context):
            print(type(context.module).__name__, context.method_name)
            return next_fn(*args, **kwargs)

        with modelviz.intercept(log):
            model(x)
    """
    with ExitStack() as stack:
        for adapter in loaded():
            stack.enter_context(adapter.intercept(interceptor))
        yield
