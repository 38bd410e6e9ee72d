"""Arguments that modelviz gives a model or a factory when the user does not: keys and state."""

import functools
import inspect
import itertools
from collections.abc import Callable, Collection
from types import MethodType
from typing import Any

from modelviz.capture.calls.stack import Args
from modelviz.errors import ModelvizError


def left_open(function: Any, args: Args = (), kwargs: Collection[str] = ()) -> dict[str, bool]:
    """The parameters that a call does not set, and for each whether it must be set."""
    if isinstance(function, functools.partial):
        return left_open(function.func, (*function.args, *args), {*function.keywords, *kwargs})
    if isinstance(function, type):  # A metaclass may hide the signature, as NNX's does.
        function, args = inspect.getattr_static(function, "__init__"), (None, *args)
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return {}
    names = [parameter.name for parameter in parameters]
    if ("key", "value") in itertools.pairwise(names):  # Attention's `key` is no random key.
        kwargs = {*kwargs, "key"}
    return {
        parameter.name: parameter.default is parameter.empty
        for position, parameter in enumerate(parameters)
        if parameter.name not in kwargs
        and (
            parameter.kind is parameter.KEYWORD_ONLY
            or (parameter.kind is parameter.POSITIONAL_OR_KEYWORD and position >= len(args))
        )
    }


def with_optional(function: Callable[..., Any], names: Collection[str]) -> Callable[..., Any]:
    """`function`, with a signature that does not ask for these parameters."""
    needed = [name for name, must in left_open(function).items() if must and name in names]
    if not needed:
        return function
    signature = inspect.signature(function)
    parameters = list(signature.parameters.values())
    first = min(map(list(signature.parameters).index, needed))
    for position, parameter in enumerate(parameters[first:], first):
        if parameter.default is parameter.empty and "VAR" not in parameter.kind.name:
            parameters[position] = parameter.replace(default=None)
    twin: Any = functools.partial(function)
    twin.__signature__ = signature.replace(parameters=parameters)
    return twin


def module_of(model: Any) -> Any:
    """The object behind a bound method or a partial call."""
    model = model.func if isinstance(model, functools.partial) else model
    return model.__self__ if inspect.ismethod(model) else model


def main_method(model: Any, methods: list[str]) -> Callable[..., Any]:
    """What runs when the model is called."""
    if isinstance(model, functools.partial):
        return functools.partial(main_method(model.func, methods), *model.args, **model.keywords)
    if callable(model):
        return model if inspect.ismethod(model) else MethodType(type(model).__call__, model)
    name = type(model).__name__
    public = [method for method in methods if not method.startswith("_") and method != "setup"]
    hint = f"Name one of its methods: {', '.join(public)}." if public else "Give a function."
    raise ModelvizError(f"{name} has no __call__ method. {hint}")
