"""`modelviz.group`: a box for a plain function."""

import functools
import importlib
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import Any

from modelviz.capture.calls.method_patches import replace
from modelviz.capture.calls.plain_functions import function_call
from modelviz.capture.calls.stack import Call, graph_stack
from modelviz.capture.sources import caller_source, library_of
from modelviz.errors import ModelvizError, suggestion


def group(target: Any = None, /, *names: str, name: str | None = None) -> Any:
    """Draws each call of a function as one box. Outside a trace the function runs as before.

    Args:
        target: The function to decorate, or a title for it. With `names`, a Python module or its
            dotted name.
        names: Functions of that module, which are grouped until the `with` block ends.
        name: The title of the box. By default, the function's name.

    Example:
        @modelviz.group("MLP")
        def feed_forward(x): ...

        with modelviz.group("library.layers", "attention", "rope"):
            diagram = modelviz.trace(model, x)
    """
    if names:
        return _patched(_imported(target) if isinstance(target, str) else target, names)
    if isinstance(target, ModuleType):
        raise ModelvizError(f"Name the functions to group: group({target.__name__}, 'function').")
    if callable(target):
        return _boxed(target, name)
    return functools.partial(_boxed, title=name or target)


def _boxed(function: Callable[..., Any], title: str | None) -> Callable[..., Any]:
    name = title or getattr(function, "__name__", type(function).__name__)

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if graph_stack.recorder is None:
            return function(*args, **kwargs)
        outer = graph_stack.caller.graph.path if graph_stack.caller else ""
        graph = function_call(name, outer, caller_source())
        return graph_stack.recorder.record(Call(graph, function), function, args, kwargs)

    return wrapper


@contextmanager
def _patched(module: ModuleType, names: tuple[str, ...]) -> Iterator[None]:
    with ExitStack() as restore:
        for name in dict.fromkeys(names):
            function = getattr(module, name, None)
            if not callable(function) or isinstance(function, type):
                functions = [key for key, value in vars(module).items() if callable(value)]
                hint = suggestion(name, (key for key in functions if key != name))
                raise ModelvizError(f"{module.__name__} has no function {name!r} to group. {hint}")
            boxed = _boxed(function, name)
            for holder, key in {(module, name), *_imports_of(function)}:
                replace(restore, holder, key, boxed)
        yield


def _imported(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise ModelvizError(f"There is no module {error.name!r} to group functions of.") from None


def _imports_of(function: object) -> Iterator[tuple[ModuleType, str]]:
    """Where `from module import function` has left it, outside the frameworks themselves."""
    for module in list(sys.modules.values()):
        known = vars(module) if type(module) is ModuleType else {}
        if not library_of(known.get("__file__") or ""):
            yield from ((module, key) for key, value in list(known.items()) if value is function)
