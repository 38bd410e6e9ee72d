"""Reads an edits file, or a dict with the same keys."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct

from modelviz.errors import ModelvizError, naming, suggestion
from modelviz.passes.records import Role
from modelviz.validation import checked, kebab_keys, read_toml
from modelviz.view.edits.records import Entry, Show
from modelviz.view.options import Options, Texts, ViewKeys, keywords_in, theme_from

MOST_ENTRIES = 1000
_LONGEST = 300
_Label = Annotated[
    str, Meta(max_length=_LONGEST, description=f"text in quotes, of at most {_LONGEST} characters")
]


class _GroupKeys(Struct, forbid_unknown_fields=True):
    match: Texts
    name: _Label = ""
    note: _Label = ""
    tex: _Label = ""
    color: str = ""
    highlight: bool = False
    show: Show | None = None


class _EditKeys(_GroupKeys):
    hide: bool = False


class _FileKeys(ViewKeys):
    edit: list[dict[str, Any]] | dict[str, Any] = ()  # type: ignore[assignment]
    group: list[dict[str, Any]] | dict[str, Any] = ()  # type: ignore[assignment]


def read_edits(source: object) -> dict[str, Any]:
    """The keywords of `Options.changed` that a path or a dict stands for."""
    if isinstance(source, Mapping):
        return _keywords(source, "edits", Path())
    if not isinstance(source, str | os.PathLike):
        raise ModelvizError(f"edits is {source!r:.60}. Give the path of a TOML file, or a dict.")
    path = Path(source).expanduser()
    return _keywords(read_toml(path), os.fspath(source), path.parent)


def _keywords(table: Mapping[str, Any], origin: str, folder: Path) -> dict[str, Any]:
    with naming(origin):
        values = kebab_keys(table)
        keys, options = checked(values, _FileKeys), keywords_in(values)
        Options().changed(options)
        if "theme" in options:
            options["theme"] = theme_from(folder, options["theme"])
    entries: list[Entry] = []
    for kind, tables in (("group", keys.group), ("edit", keys.edit)):
        if len(tables) > MOST_ENTRIES:
            raise ModelvizError(
                f"{origin} has {len(tables):,} {kind}s, and the limit is {MOST_ENTRIES:,}. "
                "Let one match many boxes, by a list or a glob."
            )
        for number, one in enumerate([tables] if isinstance(tables, dict) else tables, 1):
            with naming(place := f"{origin}, {kind} {number}"):
                entries.append(_entry(one, place, kind == "group"))
    return options | {"edits": tuple(entries)}


def _entry(table: dict[str, Any], place: str, is_group: bool) -> Entry:
    values = kebab_keys(table, {"colour": "color"})
    if isinstance(values.get("show"), str):
        values["show"] = values["show"].strip().lower()
    if "match" not in values and (stray := values.keys() - _EditKeys.__struct_fields__):
        values = {key: values[key] for key in sorted(stray)}  # It may be `match`, mistyped.
    if misplaced := [key for key in values if key in ViewKeys.__struct_encode_fields__]:
        raise ModelvizError(
            f"{misplaced[0]} belongs to the whole figure. Move it above the first [[...]] line."
            + (" For a box's own title, write name." if misplaced[0] == "title" else "")
        )
    keys = checked(values, _GroupKeys if is_group else _EditKeys)
    changes = {key: getattr(keys, key) for key in values if key != "match"}
    changes |= {key: value.strip() for key, value in changes.items() if type(value) is str}
    if changes.get("color"):
        changes["color"] = _color(changes["color"])
    patterns = (keys.match,) if isinstance(keys.match, str) else keys.match
    if not patterns or not all(map(str.strip, patterns)):
        raise ModelvizError('match is empty. Give a name, such as match = "attention".')
    if is_group and not changes.get("name"):
        raise ModelvizError('it has no name. Add one, such as name = "Head".')
    return Entry(place, patterns, changes, is_group)


def _color(text: str) -> str:
    """A role as it is; any other colour as `#rrggbb`."""
    import webcolors  # Few files need it.

    name = re.sub(r"[\s_-]", "", text.lower())
    if name in list(Role):
        return name
    if digits := re.fullmatch("#?(?:([0-9a-f]{3})|([0-9a-f]{6})(?:ff)?)", name):
        return str(webcolors.normalize_hex(f"#{digits[1] or digits[2]}"))  # Inkscape adds the ff.
    if parts := re.fullmatch(r"rgb\((\d{1,3}),(\d{1,3}),(\d{1,3})\)", name):
        red, green, blue = map(int, parts.groups())
        return str(webcolors.rgb_to_hex((red, green, blue)))
    if name in (names := webcolors.names()):
        return str(webcolors.name_to_hex(name))
    advice = 'Give an opaque one, such as "#ffcc00" or "rgb(255, 204, 0)", a CSS name or a role.'
    hint = "" if re.search(r"\d", name) else suggestion(name, [*Role, *names])
    raise ModelvizError(f"color is {text!r}. {advice} {hint}".strip())
