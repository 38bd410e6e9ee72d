"""Fits `--input` values and a file's `example_inputs` to a model's signature."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from modelviz.capture.calls.stack import Args, Kwargs
from modelviz.errors import ModelvizError, suggestion
from modelviz.targets.inputs import holds_spec, parse_inputs

_EXAMPLES = (
    ("key|rng", "key"),
    ("^(is_|use_)|train|determin", "False"),
    ("image|img|pixel", "f32[1,224,224,3]"),
    ("token|ids|label|mask", "i32[1,128]"),
)


def arguments(
    title: str, function: Callable[..., Any], texts: Sequence[str], example: Callable[[], Any]
) -> tuple[Args, Kwargs]:
    """Returns the arguments to call `function` with, from the `texts` of `--input`.

    If those hold no array, they amend what `example` returns. `title` names the model in errors.
    """
    args, kwargs = parse_inputs(texts)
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
    _check(title, signature, args, kwargs, origin)
    for name, parameter in list(signature.parameters.items())[len(args) :]:
        is_array = hasattr(parameter.default, "shape") and not isinstance(parameter.default, type)
        if is_array and parameter.kind is not parameter.POSITIONAL_ONLY:
            kwargs.setdefault(name, parameter.default)  # As an argument, it becomes an input.
    return args, kwargs


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """Returns a function's signature. One written in C may have none, and then takes anything."""
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):
        return inspect.signature(lambda *args, **kwargs: None)


def _check(
    title: str, signature: inspect.Signature, args: Args, kwargs: Kwargs, origin: str
) -> None:
    """Raises if the arguments do not fit the signature, with the `--input` that is missing."""
    parameters = list(signature.parameters.values())
    bare = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
    call = f"{title}{inspect.Signature(bare)}"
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
    missing = [p.name for p in named if p.default is p.empty and p.name not in bound]
    if missing:
        flags = " ".join(f"--input '{name}={_example(name)}'" for name in missing)
        lead = "Give its shape" if "[" in flags and len(missing) == 1 else "Add"
        raise ModelvizError(
            f"{call} needs a value for {' and '.join(map(repr, missing))}.\n"
            f"{lead}, for example: {flags}"
        )


def _example(name: str) -> str:
    return next((value for words, value in _EXAMPLES if re.search(words, name)), "f32[8,784]")
