"""Parses the values of `--input`: array specs, files of arrays and Python literals."""

import ast
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from modelviz.capture.calls.stack import Args, Kwargs
from modelviz.errors import ModelvizError
from modelviz.ir.specs import Spec, spec
from modelviz.targets.quotes import unquoted

_NAMED = re.compile(r"\s*(?P<name>[^\W\d]\w*(?:\.[^=.]+)*?)\s*=(?P<value>.*)", re.DOTALL)
_SIZES = re.compile(r"([\w.]*(Size|Shape))?\(\[?(?=.*\d)(\s*(\d+|None)\s*,)+\s*(\d+|None)?\s*\]?\)")
"""A shape as the frameworks print it: `(8, 784)`, `(1, None, 64)` or `torch.Size([8, 784])`."""
_FILE = re.compile(r"(?P<file>.*\.(?:npy|npz|safetensors))(?::(?P<key>.+))?", re.IGNORECASE)
_CODE = re.compile(r"[^\W\d][\w.]*(\(.*\))?", re.DOTALL)
_WORDS = {"true": True, "false": False, "none": None, "null": None}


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


def code_in(text: str) -> tuple[str, str] | None:
    """Returns the NAME, if any, and the VALUE of an input that is code, such as `p=init(0)`."""
    named = _named(text := unquoted(text))
    name, value = (named["name"], named["value"].strip()) if named else ("", text.strip())
    if not _CODE.fullmatch(value) or value.lower() in _WORDS or _is_shape(value) or value == "key":
        return None
    return None if _FILE.fullmatch(value) else (name, value)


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
    if not isinstance(value, dict) or not holds_spec(value):
        return value
    value = {key: _with_lists(part) for key, part in value.items()}
    numbers = [str(number) for number in range(len(value))]
    return [value[number] for number in numbers] if value.keys() == set(numbers) else value


def _file_in(text: str) -> str:
    """The file that `@FILE` names, or nothing."""
    text = unquoted(text).strip()
    return unquoted(text[1:]).strip() if text.startswith("@") else ""


def parse_value(text: str, name: str = "") -> Any:
    """Returns the array spec, the file's array or the Python literal that a VALUE stands for.

    `(8, 784)` is a shape, and `[8, 784]` a list. `name` picks an array from a file of several.
    """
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


def holds_spec(value: Any) -> bool:
    parts = value.values() if isinstance(value, dict) else value if type(value) is list else ()
    return isinstance(value, Spec) or any(map(holds_spec, parts))
