"""Puts interceptors around the methods of every module, on one thread.

Forward hooks miss other methods and cannot skip a call. So, while any thread intercepts,
`nn.Module` has a `__getattribute__` that hands out wrapped methods. That also reaches classes
that are defined meanwhile, and leaves `super()` calls alone.
"""

import functools
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FunctionType, MethodType
from typing import Any

from torch import nn

from modelviz.capture.calls.method_patches import (
    MethodContext,
    family_of,
    patched,
    replace,
    run_through,
)
from modelviz.capture.calls.stack import Interceptor
from modelviz.capture.sources import library_of
from modelviz.capture.torch import versions

_PLUMBING = frozenset(vars(nn.Module)) - {"forward"}
_CONTAINERS = nn.ModuleList.__module__


class _Active(threading.local):
    methods: tuple[Interceptor, ...] = ()
    calls: tuple[Interceptor, ...] = ()
    """Those that also see `__call__`, which runs the hooks and `forward`."""


_active = _Active()


@contextmanager
def intercept(interceptor: Interceptor, calls: bool = False) -> Iterator[None]:
    before = _active.methods, _active.calls
    with patched(_install):
        _active.methods += (interceptor,)
        _active.calls += (interceptor,) * calls
        try:
            yield
        finally:
            _active.methods, _active.calls = before


def intercepted(method: Any) -> Any:
    """A bound method that was looked up earlier, as it would be handed out now."""
    if type(method) is not MethodType or not isinstance(method.__self__, nn.Module):
        return method
    return MethodType(_wrapper(method.__func__, method.__name__), method.__self__)


def main_method(module: nn.Module) -> Any:
    """`forward`, unless the module overrides `__call__` instead."""
    for holder in (*type(module).__mro__, module):
        if holder is not nn.Module and "forward" in vars(holder):
            return module.forward
    return module.__call__


def _install(undo: ExitStack) -> None:
    if "torch._dynamo" in sys.modules:  # Compiled code would run no Python to intercept.
        undo.enter_context(versions.uncompiled())
    versions.mend_for_modes(undo)
    for cls in family_of(nn.Module):
        if isinstance(call := vars(cls).get("__call__"), FunctionType):
            replace(undo, cls, "__call__", _wrap(call, "__call__"))
    replace(undo, nn.Module, "__getattribute__", _get_attribute)
    undo.callback(_wrapper.cache_clear)


def _get_attribute(module: Any, name: str) -> Any:
    value = object.__getattribute__(module, name)
    kind = type(value)
    if kind is MethodType:
        if name not in _PLUMBING and _active.methods and isinstance(value.__self__, nn.Module):
            return MethodType(_wrapper(value.__func__, name), value.__self__)
    elif name == "forward" and kind in (FunctionType, functools.partial) and _active.methods:
        context = MethodContext(module, name, value)
        return functools.wraps(value)(lambda *a, **k: run_through(_active.methods, context, a, k))
    return value


@functools.cache
def _wrapper(function: Any, name: str) -> Any:
    if not isinstance(function, FunctionType) or function.__code__.co_filename == __file__:
        return function
    minor = name.startswith("_") or function.__module__ == _CONTAINERS
    internal = minor and name != "forward" and library_of(function.__code__.co_filename) == "torch"
    return function if internal or name.startswith("__") else _wrap(function, name)


def _wrap(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    @functools.wraps(function)
    def wrapper(module: Any, /, *args: Any, **kwargs: Any) -> Any:
        chain = _active.calls if name == "__call__" else _active.methods
        context = MethodContext(module, name, MethodType(function, module))
        return run_through(chain, context, args, kwargs)

    return wrapper
