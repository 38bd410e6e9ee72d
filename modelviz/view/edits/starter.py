"""Writes, for each box and frame of a figure, an `[[edit]]` that matches it."""

import json
import re
from collections.abc import Iterator
from itertools import groupby

from modelviz.escape import one_line, printable
from modelviz.passes.records import Block, Group, Item
from modelviz.passes.regroup import depth_first
from modelviz.templating import render
from modelviz.view.edits.finder import Finder, names_of
from modelviz.view.edits.matcher import drawn_in, titles_of, traced
from modelviz.view.edits.ports import PREFIX, titled_ports
from modelviz.view.records import Box, Frame, View

_MOST_SHORTENED = 200
"""Each try of a short name reads the whole model, so a figure of more boxes gets whole paths."""


def starter_file(view: View, finder: Finder) -> str:
    """An edits file in which every entry is commented out."""
    matches, names, seen, panels = matches_in(view, finder), view.names(), {""}, []
    for panel in view.panels:
        entries = []
        for item in panel.content.walk():
            if (match := matches.get(names[item.id], "")) not in seen:
                seen.add(match)
                entries.append((one_line(next(iter(titles_of(item)), "")), match))
        heading = f"Panel {panel.letter}, {panel.content.title}" if panel.letter else "The overview"
        panels.append((one_line(heading), entries))
    return render("starter.toml", title=one_line(view.title), panels=panels)


def matches_in(view: View, finder: Finder) -> dict[str, str]:
    """By the name of each box and frame that an edit can match, its `match` in TOML."""
    names, items = view.names(), list(drawn_in(view))
    found = {}
    for item in items:
        uses = traced(item.uses, finder)
        match = list(dict.fromkeys(filter(None, (_path_of(use, finder) for use in uses))))
        if match and len(items) <= _MOST_SHORTENED:
            match = _shortened(item, uses, match, finder)
        if not uses and item.uses[0].kind == Group.REPEAT:
            match = titles_of(item)[-1:]
        if match:
            found[names[item.id]] = _toml(match if match[1:] else match[0])
    return found | {names[port.id]: _toml(PREFIX + port.title) for port in titled_ports(view)}


def _toml(match: str | list[str]) -> str:
    """JSON's strings and lists are TOML's too."""
    return printable(json.dumps(match, ensure_ascii=False))


def _shortened(item: Box | Frame, uses: list[Item], paths: list[str], finder: Finder) -> list[str]:
    """A box within copies is matched in all of them, and a stack apart from any other."""

    def ids(pattern: str) -> set[str]:
        return {found.id for found in finder.find(pattern)}

    first, general = uses[0], _general(paths)
    is_stack = item.copies > 1 or len(uses) > len(item.uses)
    wanted = {use.id for use in uses}
    wanted |= set() if is_stack else ids(general)
    endings = list(_endings(general.removesuffix(".*")))
    names = [*endings[:1], first.type] if isinstance(first, Block) and first.path else []
    for name in dict.fromkeys(filter(None, [*names, *names_of(first)[:1], *endings, general])):
        if ids(name) == wanted:
            return [name]
    return _as_ranges(paths)


def _path_of(item: Item, finder: Finder) -> str:
    """That of its module, or of the one that it is named after; or else its place and its name."""
    inner = depth_first([item]) if item.kind == Group.IDIOM else [item]
    paths = (i.path for i in inner if isinstance(i, Block) and finder.box_of(i) is item)
    name = next(iter(names_of(item)), item.title)
    own = name and "/".join(filter(None, (finder.place_of(item), name)))
    return re.sub(r"[*?]", r"[\g<0>]", next(filter(None, paths), own))


def _general(paths: list[str]) -> str:
    """The first, with a `*` for each number in which others differ from it."""
    first, *others = (re.split(r"(\d+)", path) for path in paths)
    others = [other for other in others if other[::2] == first[::2]]
    columns = zip(first, *others, strict=True)
    return "".join(column[0] if len(set(column)) == 1 else "*" for column in columns)


def _endings(path: str) -> Iterator[str]:
    """`SiLU`, `mlp/SiLU` and so on for `layers.*.mlp/SiLU`."""
    starts = [0, *(mark.end() for mark in re.finditer("[./]", path))]
    return (path[start:] for start in reversed(starts) if path[start : start + 1].isalpha())


def _as_ranges(paths: list[str]) -> list[str]:
    """`layers.1[0-9]` for ten paths in a row."""
    found = []
    for start, run in groupby(paths, lambda path: path[:-1]):
        digits = "".join(path[-1] for path in run)
        is_range = digits[1:] and digits in "0123456789"
        found += [f"{start}[{digits[0]}-{digits[-1]}]"] if is_range else [start + d for d in digits]
    return found
