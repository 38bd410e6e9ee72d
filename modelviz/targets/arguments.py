"""Fits `--input` values and a file's `example_inputs` to a model's signature."""

import functools
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import takewhile
from typing import Any

from modelviz.capture.calls.stack import Args, Kwargs
from modelviz.capture.parameter_names import is_container_name, is_lone_weight_name
from modelviz.errors import ModelvizError, suggestion
from modelviz.targets.call_advice import WrittenTarget
from modelviz.targets.inputs import code_in, holds_spec, parse_inputs
from modelviz.targets.missing_arguments import how_to_give

_LONGEST_DEFAULT = 30
"""Characters of an argument's value that an error prints."""


def arguments(
    title: str,
    function: Callable[..., Any],
    texts: Sequence[str],
    example: Callable[[], Any],
    target: WrittenTarget | None = None,
) -> tuple[Args, Kwargs]:
    """Returns the arguments to call `function` with, from the `texts` of `--input`.

    If those hold no array, they amend what `example` returns. `title` names the model in errors,
    which also say how to rewrite the `target`, if it is the user's code.
    """
    try:
        args, kwargs = parse_inputs(texts)
    except ModelvizError:
        if target:
            _refuse_code(texts, target)
        raise
    if args and type(args[0]) is list and not holds_spec([*args, kwargs]):
        shape = ",".join(str(n) if type(n) is int and n >= 0 else "1" for n in args[0])
        raise ModelvizError(
            f"--input {args[0]} is a Python list. For an array of that shape, "
            f"write --input 'f32[{shape}]'; for a list, NAME={args[0]}."
        )
    signature = signature_of(function)
    origin = "--input"
    if not args and not holds_spec(kwargs) and (given := example()) is not None:
        origin = "its example inputs"
        if isinstance(given, Mapping):
            kwargs = dict(given) | kwargs
        else:
            args = tuple(given) if type(given) in (tuple, list) else (given,)
            names = list(signature.parameters)
            args = (
                tuple(kwargs.pop(n, a) for n, a in zip(names, args, strict=False))
                + args[len(names) :]
            )
    if isinstance(function, functools.partial):
        args, kwargs = _past_keywords(signature, args, kwargs)
    call = _call_text(title, signature)
    if missing := _missing(call, signature, args, kwargs, origin):
        given = signature.bind_partial(*args, **kwargs).arguments
        names = list(signature.parameters)
        raise ModelvizError(how_to_give(missing, call, names, function, given, target))
    args, kwargs = by_position(function, args, kwargs)
    for name, parameter in list(signature.parameters.items())[len(args) :]:
        is_array = hasattr(parameter.default, "shape") and not isinstance(parameter.default, type)
        if is_array and parameter.kind is not parameter.POSITIONAL_ONLY:
            kwargs.setdefault(name, parameter.default)  # As an argument, it becomes an input.
    if isinstance(function, functools.partial) and any(map(is_lone_weight_name, function.keywords)):
        trees = {k: v for k, v in function.keywords.items() if isinstance(v, dict | list | tuple)}
        kwargs = trees | kwargs  # A lone weight is known as one only beside the others.
    if isinstance(function, functools.partial):  # Only as arguments are they traced.
        kwargs = {k: v for k, v in function.keywords.items() if _holds_struct(v)} | kwargs
    return args, kwargs


def _holds_struct(value: Any) -> bool:
    """Whether it is JAX's stand-in for an array, or a container of such."""
    parts = value.values() if isinstance(value, dict) else value
    is_container = isinstance(value, dict | list | tuple)
    return (
        any(map(_holds_struct, parts))
        if is_container
        else type(value).__name__ == "ShapeDtypeStruct"
    )


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """Returns a function's signature. One written in C may have none, and then takes anything."""
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):
        return inspect.signature(lambda *args, **kwargs: None)


def _refuse_code(texts: Sequence[str], target: WrittenTarget) -> None:
    """Raises if an `--input` is code that belongs in the target, as `params=init(0)` is."""
    for name, code in filter(None, map(code_in, texts)):
        first = vars(target.module).get(re.split(r"\W", code)[0])
        is_own = first is not None and not inspect.ismodule(first)  # Not so `torch.ones(2, 3)`.
        if is_own or (is_container_name(name) and "(" in code):
            advice = target.advice([f"{name}={code}" if name else code])
            raise ModelvizError(
                f"--input takes a shape or a literal, not {code!r}.\n{advice}"
            ) from None


def _past_keywords(signature: inspect.Signature, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs]:
    """Names the inputs that follow a keyword in the target: `x` in `fn(params=...)`, given bare."""
    parameters = signature.parameters.values()
    if any(p.kind is p.VAR_POSITIONAL for p in parameters):
        return args, kwargs
    count = sum(p.kind is not p.KEYWORD_ONLY and p.kind is not p.VAR_KEYWORD for p in parameters)
    needed = (p for p in parameters if p.kind is p.KEYWORD_ONLY and p.default is p.empty)
    named = dict(zip((p.name for p in needed if p.name not in kwargs), args[count:], strict=False))
    return args[:count] + args[count + len(named) :], kwargs | named


def by_position(function: Any, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs]:
    """Puts named arguments in their places for JAX's transforms, as `jax.vmap` counts those."""
    wrapper = getattr(function, "func", function)
    maker = getattr(wrapper, "__globals__", {}).get("__name__", type(wrapper).__module__)
    if not (hasattr(wrapper, "__wrapped__") and maker.startswith(("jax.", "jaxlib."))):
        return args, kwargs
    needed = takewhile(
        lambda p: p.name in kwargs and p.kind is p.POSITIONAL_OR_KEYWORD and p.default is p.empty,
        list(signature_of(function).parameters.values())[len(args) :],
    )
    moved = {parameter.name: kwargs[parameter.name] for parameter in needed}
    return (*args, *moved.values()), {k: value for k, value in kwargs.items() if k not in moved}


def _call_text(title: str, signature: inspect.Signature) -> str:
    """Returns `fn(x, depth=2)`: without annotations, and with `...` for a value such as weights."""
    parts = []
    for parameter in signature.parameters.values():
        text = str(parameter.replace(annotation=parameter.empty))
        name, _, value = text.partition("=")
        parts.append(f"{name}=..." if len(value) > _LONGEST_DEFAULT else text)
    return f"{title}({', '.join(parts)})"


def _missing(
    call: str, signature: inspect.Signature, args: Args, kwargs: Kwargs, origin: str
) -> list[str]:
    """Returns the arguments that still need a value. Raises if those given do not fit."""
    parameters = list(signature.parameters.values())
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    if not any(p.kind is p.VAR_KEYWORD for p in parameters):
        for name in kwargs:
            if name not in signature.parameters:
                hint = suggestion(name, (p.name for p in named))
                raise ModelvizError(f"{call} has no argument {name!r}, named by {origin}. {hint}")
    try:
        bound = signature.bind_partial(*args, **kwargs).arguments
    except TypeError as error:
        raise ModelvizError(
            f"{call} cannot take {origin}: {error}. Give one --input for each argument."
        ) from None
    return [p.name for p in named if p.default is p.empty and p.name not in bound]
