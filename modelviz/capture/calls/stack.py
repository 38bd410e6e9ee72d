"""The thread-local `graph_stack`, and the interceptor that opens a subgraph on it per call."""

import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any, NamedTuple, Protocol

from modelviz.capture.settings import settings_of
from modelviz.capture.sources import caller_source
from modelviz.ir.graph import Graph, GraphKind

Args = tuple[Any, ...]
Kwargs = dict[str, Any]
Interceptor = Callable[[Callable[..., Any], Args, Kwargs, Any], Any]
"""`interceptor(next_fn, args, kwargs, context)`, as in Haiku."""


class Call(NamedTuple):
    """A call about to be made."""

    graph: Graph
    """Describes it: title, kind, path, type, method and settings."""
    function: Callable[..., Any]
    """Its signature names the arguments."""
    module: object = None


class Recorder(Protocol):
    def record(self, call: Call, run: Callable[..., Any], args: Args, kwargs: Kwargs) -> Any:
        """Returns `run(*args, **kwargs)`, and files the ops it makes under `call`."""


class GraphStack(threading.local):
    """The calls that are open on this thread, outermost first, and who records them."""

    def __init__(self) -> None:
        self.recorder: Recorder | None = None
        self.calls: list[Call] = []
        self.has_modules = False
        """Whether a framework's module has been called during this recording."""

    @property
    def caller(self) -> Call | None:
        """The innermost open call."""
        return self.calls[-1] if self.calls else None

    @contextmanager
    def recording(self, recorder: Recorder) -> Iterator[None]:
        before = self.recorder, self.calls, self.has_modules
        self.recorder, self.calls, self.has_modules = recorder, [], False
        try:
            yield
        finally:
            self.recorder, self.calls, self.has_modules = before

    @contextmanager
    def opened(self, call: Call) -> Iterator[None]:
        self.calls.append(call)
        self.has_modules |= call.module is not None
        try:
            yield
        finally:
            self.calls.pop()


graph_stack = GraphStack()


def module_call(
    module: object, method: str, function: Callable[..., Any], path: str, title: str
) -> Call | None:
    """Describes a call of a module's method, or returns None if it deserves no subgraph.

    `method` is empty for the main method. What a module calls on itself is a function within
    its call; its private helpers and its `super()` calls are just part of the caller.
    """
    caller = graph_stack.caller
    kind = GraphKind.MODULE
    if method.startswith(("__", "<")):
        return None
    if caller and caller.module is module:
        if method.startswith("_") or method == caller.graph.method:
            return None
        kind, title = GraphKind.FUNCTION, method or title
    elif method:
        title = f"{title}.{method}"
    graph = Graph(title, kind=kind, path=path, type=type(module).__name__, method=method)
    graph.settings, graph.source = settings_of(module), caller_source()
    return Call(graph, function, module)


def named_arguments(function: Callable[..., Any], args: Args, kwargs: Kwargs) -> Kwargs:
    """The arguments of a call by the names in the signature; extra ones by their position."""
    bound = 0
    while True:  # Reach the plain function, whose parameters can be looked up once for all calls.
        if hasattr(function, "__func__"):
            function, bound = function.__func__, bound + 1
        elif isinstance(function, partial):
            bound, function = bound + len(function.args), function.func
        else:
            function = inspect.unwrap(function, stop=inspect.ismethod)
            if not inspect.ismethod(function):
                break
    if not inspect.isfunction(function) and inspect.isfunction(type(function).__call__):
        function, bound = inspect.unwrap(type(function).__call__), bound + 1
    names = _positional_names(getattr(function, "__code__", None))[bound:]
    extra = len(args) - len(names)
    names += ("input",) if extra == 1 else tuple(f"input_{i}" for i in range(extra))
    return dict(zip(names, args, strict=False)) | kwargs


@lru_cache(maxsize=1024)
def _positional_names(code: Any) -> tuple[str, ...]:
    return code.co_varnames[: code.co_argcount] if code else ()
