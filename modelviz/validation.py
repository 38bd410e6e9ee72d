"""Checks the content of a user's file against a typed record, and words what is wrong with it."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from modelviz.errors import ModelvizError, suggestion

T = TypeVar("T")

_WORDS = {
    "str": "text in quotes",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list",
    "object": "a table",
}
_BOUNDS = {">=": "of at least", "<=": "of at most", ">": "above", "<": "below"}
_LONGEST_VALUE = 60
"""Characters of a wrong value that are quoted: enough to find it in the file."""


class Fault(Struct, frozen=True):
    """A `msgspec.ValidationError` taken apart. msgspec offers it only as a sentence."""

    problem: str
    path: list[str | int]
    """The keys and list positions that lead to it. It ends at a dict, whose keys are not told."""

    @classmethod
    def of(cls, error: msgspec.ValidationError) -> "Fault":
        problem, _, place = str(error).partition(" - at `")
        steps = re.findall(r"\.([\w-]+)|\[(\d+)\]", place.partition("[...]")[0])
        return cls(problem, [key or int(position) for key, position in steps])

    def field(self, which: str) -> str | None:
        """The name of the field that is "unknown" or "required", if that is the problem."""
        found = re.fullmatch(f"Object .* {which} field `(.*)`", self.problem, re.DOTALL)
        return found[1] if found else None

    @property
    def wanted(self) -> str | None:
        """What should stand there, such as "a whole number of at least 0", if msgspec says."""
        found = re.fullmatch(r"Expected `([^`]*)`(?:, got .*| ([<>]=?) (\S+))", self.problem)
        if not found:
            return None
        kinds = " or ".join(_WORDS.get(k, k) for k in found[1].split(" | ") if k != "null")
        return f"{kinds} {_BOUNDS[found[2]]} {found[3]}" if found[2] else kinds


def read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text := file.read_text("utf-8-sig"))
    except OSError as error:
        raise ModelvizError(f"Cannot read {file}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        hint = _syntax_hint(str(error), text) if isinstance(error, tomllib.TOMLDecodeError) else ""
        raise ModelvizError(f"{file} is not UTF-8 TOML: {error}.{hint}") from None


def _syntax_hint(problem: str, text: str) -> str:
    """Returns a sentence with the line at fault and a usual fix, from tomllib's message."""
    place = re.search(r"\(at line (\d+), column \d+\)$", problem)
    line = text.rstrip("\n").split("\n")[-1] if not place else text.split("\n")[int(place[1]) - 1]
    if "Unescaped" in problem:
        fix = " Put text with a \\ in 'single quotes'."
    elif re.search(r"[^\S \t]", line):
        fix = " Use plain spaces."
    elif place and problem.startswith(("Invalid value", "Expected newline")):
        fix = ' Text and amounts such as "25M" need straight quotes.'
    else:
        fix = ""
    return f" The line is {line[:_LONGEST_VALUE]!r}.{fix}"


def kebab_keys(table: Mapping[Any, Any], also: Mapping[str, str] = {}) -> dict[str, Any]:
    """The table with its keys in one spelling: `Max_Params` is `max-params`."""
    values: dict[str, Any] = {}
    for written, value in table.items():
        key = str(written).strip().lower().replace("_", "-")
        if (key := also.get(key, key)) in values:
            raise ModelvizError(f"{key} is given twice. Give it once.")
        values[key] = value
    return values


def checked(data: Any, record: type[T]) -> T:
    """Converts parsed TOML or JSON to `record`, a `msgspec.Struct` or a dataclass.

    Raises a `ModelvizError` that names the key, its value and the fix. The caller adds the file.
    A field's `msgspec.Meta(description=...)` says what to give, in place of its type's name.

        checked({"depth": "2"}, View)    # depth is '2'. Give a whole number.
        checked({"dept": 2}, View)       # there is no key 'dept'. Did you mean 'depth'?
    """
    try:
        return msgspec.convert(data, record)
    except msgspec.ValidationError as error:
        raise ModelvizError(_message(Fault.of(error), data, record)) from None


def _message(fault: Fault, value: Any, record: type) -> str:
    kind: Any = msgspec.inspect.type_info(record)
    name, wanted = "", fault.wanted
    for step in fault.path:
        kind, value = _child(kind, step), value[step]
        name += f"[{step + 1}]" if isinstance(step, int) else f".{step}" if name else step
        notes = getattr(_member(kind, "extra_json_schema"), "extra_json_schema", None) or {}
        if "description" in notes:
            wanted = notes["description"]
            break
    where = f" in {name}" if name else ""
    if (key := fault.field("unknown")) is not None:
        keys = [field.encode_name for field in _member(kind, "fields").fields]
        return f"there is no key {key!r}{where}. {suggestion(key, keys)}"
    if key := fault.field("required"):
        return f"{key} is missing{where}. Add it."
    if not wanted and (choices := _member(kind, "values") or _member(kind, "cls")):
        values = (
            getattr(choices, "values", None) or getattr(choices.cls, "__members__", {}).values()
        )
        fix = suggestion(str(value), map(str, values)) if values else f"{fault.problem}."
    else:
        fix = f"Give {wanted}." if wanted else f"{fault.problem}."
    return f"{name or 'it'} is {value!r:.{_LONGEST_VALUE}}. {fix}"


def _child(kind: Any, step: str | int) -> Any:
    """The type of one item of a list, or of one field of a record."""
    if isinstance(step, int):
        return getattr(_member(kind, "item_type"), "item_type", None)
    return next(f.type for f in _member(kind, "fields").fields if f.encode_name == step)


def _member(kind: Any, attribute: str) -> Any:
    """The type that has this attribute, looking through annotations and unions; or None."""
    if hasattr(kind, attribute):
        return kind
    if isinstance(kind, msgspec.inspect.Metadata):
        return _member(kind.type, attribute)
    if isinstance(kind, msgspec.inspect.UnionType):
        return next(filter(None, (_member(part, attribute) for part in kind.types)), None)
    return None
