"""From the NAME in a target to a model, built if it names a class or a factory."""

import functools
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

from modelviz import api
from modelviz.capture import adapters
from modelviz.errors import ModelvizError, suggestion
from modelviz.targets.arguments import by_position, signature_of
from modelviz.targets.call_syntax import checked_attribute, written_arguments


def named_model(
    module: ModuleType, name: str, call: str | None
) -> tuple[Any, Callable[[], Any] | None]:
    """Returns the model that `name` means in the module, and the factory that built it, if any.

    `call` is the text of its arguments, such as `(width=64)`.
    """
    first, *rest = name.split(".")
    value = checked_attribute(module, first, module.__name__)
    while rest and not _may_build(value):
        value, first = checked_attribute(value, rest[0], first), rest.pop(0)
    factory = None
    if call or _may_build(value):
        unnamed, named = written_arguments(module, name, call or "()")
        args, kwargs = by_position(value, tuple(unnamed), named)
        make = functools.partial(value, *args, **kwargs) if callable(value) else value
        if missing := _missing(make, first):
            if isinstance(value, type) or rest:
                example = ", ".join(f"{argument}=..." for argument in missing)
                raise ModelvizError(
                    f"{first} cannot be built without {' and '.join(map(repr, missing))}. "
                    f"Write the target as 'FILE.py:{first}({example})', with literals or "
                    "calls of what the file defines. Or name a function that builds it."
                )
            return make, None  # `fn(width=64)` sets an option and leaves the inputs open.
        factory = functools.partial(_build, make, name, rest)
        built = adapters.build(factory)
        if isinstance(value, type) or rest or api.is_model(built):
            value = built
        else:  # A function that returns no model is the model itself.
            value, factory = make, None
    if not api.is_model(value):
        raise ModelvizError(
            f"{name} is a {type(value).__name__}, which cannot be drawn. "
            "Name a function, a module, or a class or function that builds one."
        )
    return value, factory


def _may_build(value: Any) -> bool:
    """Whether it is a class, or a function that needs no arguments but a seed."""
    if isinstance(value, type):
        return True
    if not inspect.isfunction(value) and not isinstance(value, functools.partial):
        return False
    takes_any = any(p.kind is p.VAR_POSITIONAL for p in signature_of(value).parameters.values())
    return not takes_any and not _missing(functools.partial(value), "")


def _missing(make: Any, name: str) -> list[str]:
    """The arguments that a partial still needs. Refuses those that its function does not have."""
    if not isinstance(make, functools.partial):
        raise ModelvizError(f"{name} is a {type(make).__name__}, so it takes no arguments.")
    signature = signature_of(make.func)
    parameters = signature.parameters
    for keyword in make.keywords.keys() - parameters.keys():
        if not any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
            hint = suggestion(keyword, parameters)
            raise ModelvizError(f"{name} has no argument {keyword!r}. {hint}")
    try:
        given = signature.bind_partial(*make.args, **make.keywords).arguments
    except TypeError as error:
        raise ModelvizError(f"{name} cannot take these arguments: {error}.") from None
    given |= adapters.seeds(make)
    needed = (p for p in parameters.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))
    return [p.name for p in needed if p.default is p.empty and p.name not in given]


def _build(make: Callable[[], Any], name: str, attributes: list[str]) -> Any:
    model = adapters.call_seeded(make)
    for attribute in attributes:
        model = checked_attribute(model, attribute, name)
    return model
