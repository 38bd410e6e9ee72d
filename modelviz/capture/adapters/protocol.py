"""What an adapter does for its framework. It inherits from `Adapter`, and keeps the defaults that
suit it."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, Protocol

from modelviz.capture.calls.stack import Interceptor
from modelviz.capture.request import Request
from modelviz.ir.graph import Graph, NodeKind


class Variable(NamedTuple):
    """One array of a model that is built on JAX."""

    name: str
    kind: NodeKind
    """A parameter or state; or a constant, for one that is not worth a name, such as a key."""
    array: Any
    is_fixed: bool = False
    """Whether it may be a buffer such as a mask. Of any other, only the shape and dtype count."""
    partition_spec: Any = None
    """How its framework has noted that it is to be sharded."""
    is_frozen: bool = False
    """Whether it is a parameter that its framework has been told not to train."""


class Split(NamedTuple):
    """Objects that hold weights, taken apart into their arrays."""

    variables: list[Variable]
    merge: Callable[[list[Any]], list[Any]]
    """Makes a copy of each object, given another array for each variable."""


class Adapter(Protocol):
    is_built_on_jax: bool = True

    def capture(self, request: Request) -> Graph:
        """Traces the model; on real values, if the request has `readings` to fill in.

        Raises `ModelFailure` if the model raises.
        """

    def intercept(self, interceptor: Interceptor) -> AbstractContextManager[Any]:
        """A context in which the interceptor sees each call of a module's method."""

    def owns(self, model: Any) -> bool:
        """Whether the model is one of the framework's objects."""
        return False

    def traces_function(self, request: Request) -> bool:
        """Whether a plain function, which no adapter owns, is for this one to trace."""
        return False

    def retries_after(self, error: Exception) -> bool:
        """Whether a function that raised this when traced as plain JAX is for this one to trace."""
        return False

    def entry(self, model: Any) -> Callable[..., Any]:
        """The function whose signature names the model's inputs."""
        return model

    def example_inputs(self, model: Any) -> Any:
        """The inputs that the model offers by its framework's convention, or None."""
        return getattr(model, "example_input_array", None)

    def build(self, make: Callable[[], Any]) -> Any:
        """What `make()` returns, built without allocating weights."""
        return make()

    def seeds(self) -> dict[str, Callable[[], Any]]:
        """By name, how to make each argument that seeds a factory, such as `key`."""
        return {}

    # Only for frameworks that are built on JAX.

    def recording(self, recorder: Any) -> AbstractContextManager[Any]:
        """A context in which the calls of modules reach a `JaxRecorder`."""
        return nullcontext()

    def holds_weights(self, value: Any) -> bool:
        """Whether a value that a function is given, or closes over, holds weights or state."""
        return False

    def split(self, pairs: list[tuple[str, Any]]) -> Split:
        """Takes apart the values that hold its weights. Each comes with its name."""
        return Split([], lambda _: [value for _, value in pairs])
