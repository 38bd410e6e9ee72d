"""From `--input` values and a file's `example_inputs` to a model's arguments."""

import ast
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from modelviz.capture.calls.stack import Args, Kwargs
from modelviz.errors import ModelvizError, suggestion
from modelviz.ir.specs import Spec, spec
from modelviz.targets.quotes import unquoted

_NAMED = re.compile(r"\s*(?P<name>[^\W\d]\w*(?:\.[^=.]+)*?)\s*=(?P<value>.*)", re.DOTALL)
_SIZES = re.compile(r"([\w.]*(Size|Shape))?\(\[?(?=.*\d)(\s*(\d+|None)\s*,)+\s*(\d+|None)?\s*\]?\)")
"""A shape as the frameworks print it: `(8, 784)`, `(1, None, 64)` or `torch.Size([8, 784])`."""
_FILE = re.compile(r"(?P<file>.*\.(?:npy|npz|safetensors))(?::(?P<key>.+))?", re.IGNORECASE)
_WORDS = {"true": True, "false": False, "none": None, "null": None}
_EXAMPLES = (
    ("key|rng", "key"),
    ("^(is_|use_)|train|determin", "False"),
    ("image|img|pixel", "f32[1,224,224,3]"),
    ("token|ids|label|mask", "i32[1,128]"),
)


def parse_inputs(texts: Sequence[str]) -> tuple[Args, Kwargs]:
    """Reads `[NAME=]VALUE`s. Dotted names build dicts and lists."""
    args = []
    kwargs: Kwargs = {}
    for text in texts:
        if (inner := unquoted(text)) != text and (_named(inner) or _is_shape(inner)):
            text = inner
        named = _named(text)
        if not named:
            value = parse_value(text)
            is_batch = isinstance(value, dict) and _file_in(text)  # Its arrays have their names.
            kwargs |= value if is_batch else {}
            args += [value] * (not is_batch)
            continue
        *outer, last = (part.strip() for part in named["name"].split("."))
        holder = kwargs
        for part in outer:
            holder = holder.setdefault(part, {}) if isinstance(holder, dict) else holder
        if not isinstance(holder, dict) or last in holder:
            raise ModelvizError(f"--input gives {named['name']!r} twice. Give it once.")
        holder[last] = parse_value(named["value"], last)
    return tuple(args), {name: _with_lists(value) for name, value in kwargs.items()}


def _named(text: str) -> re.Match[str] | None:
    """Splits `NAME=VALUE`. The first `=` of `jnp.int32[B=1]` names no argument."""
    named = _NAMED.fullmatch(text)
    return None if not named or re.search(r"[\[(][^])]*$", named["name"]) else named


def _is_shape(text: str) -> bool:
    try:
        return spec(text).dtype != "key"
    except ModelvizError:
        return False


def _with_lists(value: Any) -> Any:
    """Turns each dict whose keys are 0, 1 and so on, as `xs.0` and `xs.1` give, into a list."""
    if not isinstance(value, dict) or not _holds_spec(value):
        return value
    value = {key: _with_lists(part) for key, part in value.items()}
    numbers = [str(number) for number in range(len(value))]
    return [value[number] for number in numbers] if value.keys() == set(numbers) else value


def _file_in(text: str) -> str:
    """The file that `@FILE` names, or nothing."""
    text = unquoted(text).strip()
    return unquoted(text[1:]).strip() if text.startswith("@") else ""


def parse_value(text: str, name: str = "") -> Any:
    """An array spec, a file's array, or else a Python literal. `(8, 784)` is a shape; `[8, 784]`
    is a list."""
    text = text.strip()
    if place := _FILE.fullmatch(_file_in(text) or text):
        from modelviz.capture.probing.array_files import read_arrays  # It imports NumPy.

        return read_arrays(Path(place["file"]).expanduser(), place["key"], name)
    if text.startswith("@") and (file := _file_in(text)):
        raise ModelvizError(
            f"@{file} is no .npy, .npz or .safetensors file. Pickles, such as .pt and .pkl, can "
            "run code and are not read. Save the array with numpy.save."
        )
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    inner = unquoted(text)
    if _SIZES.fullmatch(inner) or (re.match(r"[\w.]+\[", inner) and _is_shape(inner)):
        return spec(inner)
    try:
        literal = ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return spec(text)
    sizes = literal if isinstance(literal, tuple) else ()
    is_shape = sizes and all(type(n) is int for n in sizes)
    return spec(text) if is_shape or re.fullmatch("0x[0-9]+", text) else literal


def arguments(
    title: str, function: Callable[..., Any], texts: Sequence[str], example: Callable[[], Any]
) -> tuple[Args, Kwargs]:
    """The arguments to call a model with. Inputs that hold no array amend the `example`."""
    args, kwargs = parse_inputs(texts)
    if args and type(args[0]) is list and not _holds_spec([*args, kwargs]):
        shape = ",".join(str(n) if type(n) is int and n >= 0 else "1" for n in args[0])
        raise ModelvizError(
            f"--input {args[0]} is a Python list. For an array of that shape, "
            f"write --input 'f32[{shape}]'; for a list, NAME={args[0]}."
        )
    signature = signature_of(function)
    origin = "--input"
    if not args and not _holds_spec(kwargs) and (given := example()) is not None:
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


def _holds_spec(value: Any) -> bool:
    parts = value.values() if isinstance(value, dict) else value if type(value) is list else ()
    return isinstance(value, Spec) or any(map(_holds_spec, parts))


def _check(
    title: str, signature: inspect.Signature, args: Args, kwargs: Kwargs, origin: str
) -> None:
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
