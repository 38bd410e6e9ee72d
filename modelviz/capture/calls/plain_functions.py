"""Gives each call of one of the user's own functions a subgraph, in a model without modules.

Python reports each call and return of this thread to a hook, as it does to a profiler. So the
functions are found however they are reached, and nothing of the user's is wrapped or replaced.
The hook slows Python down, so it is taken off once a module is called.
"""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any, NamedTuple

from modelviz.capture.calls.stack import Args, Kwargs, graph_stack
from modelviz.capture.names import path_under
from modelviz.capture.sources import is_function, library_of_code, source_text
from modelviz.ir.graph import Graph, GraphKind

OnReturn = Callable[[Any, FrameType], None]
"""Gets a call's result, which is None if it raised, and its frame."""
OnCall = Callable[[Graph, Kwargs], OnReturn | None]
"""Gets a call's description and its arguments by name. Returns None to give it no subgraph."""

_MAIN_METHODS = ("__call__", "forward", "apply")
_CONTROL_FLOW = {"scan", "while_loop", "fori_loop", "cond", "switch", "map", "associative_scan"}
_DRAWN_AS_THEIR_CALLER = _CONTROL_FLOW | {"tree_map", "value_and_grad_f", "grad_f"}
"""A loop's body, a branch, the rule for each leaf of a tree, or the forward pass of a gradient."""


class _OpenCall(NamedTuple):
    frame: FrameType
    path: str
    on_return: OnReturn


@contextmanager
def watching_functions(target: str, on_call: OnCall) -> Iterator[None]:
    """Reports the calls that deserve a subgraph. `target` is the name of the model itself."""
    # A running profiler cannot be put back once it is replaced, so it is left its own hook.
    get, install = (
        (sys.gettrace, sys.settrace) if sys.getprofile() else (sys.getprofile, sys.setprofile)
    )
    before: Any = get()
    calls: list[_OpenCall] = []

    def hook(frame: FrameType, event: str, result: Any) -> Any:
        if event == "call":
            if graph_stack.has_modules:
                if not calls:
                    install(before)
            elif not library_of_code(frame.f_code) and _enter(frame, calls, target, on_call):
                return hook
        elif event == "return" and calls and calls[-1].frame is frame:
            calls.pop().on_return(result, frame)
        return None

    install(hook)
    try:
        yield
    finally:
        install(before)


def call_unwatched(function: Callable[..., Any], args: Args, kwargs: Kwargs) -> Any:
    """For a module's constructor, which may build a whole model before any module is called."""
    hook = sys.getprofile()
    if getattr(hook, "__module__", None) != __name__:
        return function(*args, **kwargs)
    sys.setprofile(None)
    try:
        return function(*args, **kwargs)
    finally:
        sys.setprofile(hook)


def _enter(frame: FrameType, calls: list[_OpenCall], target: str, on_call: OnCall) -> bool:
    code, caller = frame.f_code, _calling_line(frame)
    if not _is_named_function(code) or code.co_name == target or caller is None:
        return False
    if any(call.frame.f_code is code for call in calls):  # Recursion would nest without end.
        return False
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    arguments = {name: frame.f_locals.get(name) for name in names}
    title = code.co_name
    if title in _MAIN_METHODS and "self" in arguments:
        title = type(arguments.pop("self")).__name__
    outer = calls[-1].path if calls else ""
    if graph_stack.caller and not outer.startswith(graph_stack.caller.graph.path):
        outer = graph_stack.caller.graph.path
    graph = function_call(title, outer, source_text(caller.f_code.co_filename, caller.f_lineno))
    if on_return := on_call(graph, arguments):
        calls.append(_OpenCall(frame, graph.path, on_return))
    return bool(on_return)


def function_call(name: str, outer_path: str, source: str) -> Graph:
    """Describes one call of a plain function."""
    path = path_under(outer_path, name)
    return Graph(name, kind=GraphKind.FUNCTION, path=path, type=name, source=source)


@lru_cache(maxsize=4096)
def _is_named_function(code: CodeType) -> bool:
    """False for a lambda, comprehension, generator, operator method or decorator's wrapper."""
    is_wrapper = code.co_flags & inspect.CO_VARARGS and code.co_flags & inspect.CO_VARKEYWORDS
    is_special = code.co_name.startswith(("<", "__")) and code.co_name != "__call__"
    return is_function(code) and not is_special and not (is_wrapper and code.co_argcount < 2)


def _calling_line(frame: FrameType) -> FrameType | None:
    """The user's frame that made a call, perhaps through a transform such as `jit`.

    None if the function has a subgraph already: it is the model, a group, or a loop's body.
    """
    caller = frame.f_back
    while caller and (library := library_of_code(caller.f_code)):
        if library == "modelviz" or caller.f_code.co_name in _DRAWN_AS_THEIR_CALLER:
            return None
        caller = caller.f_back
    return caller


def direct_arguments(arguments: Kwargs) -> Kwargs:
    """Leaves out containers other than tuples. They hold weights, which are no inputs of a call,
    and looking through all of a model's weights in each of its blocks would take too long."""
    return {
        name: value
        for name, value in arguments.items()
        if isinstance(value, tuple) or hasattr(type(value), "shape")
    }
