"""Edits of a panel's ports: the labels where a line enters or leaves it.

A port stands for no item of the model, so an edit of it goes by its title: `hidden_states`, or
`port/hidden_states` where an input has that name too.
"""

from collections.abc import Iterator, Mapping

from modelviz.errors import ModelvizError
from modelviz.view.edits.finder import name_key
from modelviz.view.edits.records import UNTOUCHED, Entry, Touch
from modelviz.view.records import Box, Form, View

PREFIX = "port/"
_KEYS = ("name", "note", "hide")


def titled_ports(view: View) -> Iterator[Box]:
    return (box for box in view.boxes() if box.form == Form.PORT and box.title)


def port_key(title: str) -> str:
    """The same for a port's title and for each pattern that matches it. No item has it as id."""
    return PREFIX + name_key(title).removeprefix(PREFIX)


def shown_ports(view: View, touches: Mapping[str, Touch]) -> set[str]:
    """The keys of the ports whose edit this view shows."""
    shown = {box.touch for box in view.boxes() if box.form == Form.PORT}
    return {key for key, touch in touches.items() if touch in shown}


def check_port_entry(entry: Entry, pattern: str) -> None:
    if entry.is_group or not entry.changes.keys() <= set(_KEYS):
        raise ModelvizError(
            f"{pattern!r} is a panel's port, which has no box. "
            f"It can be in no group, and its edit takes only {', '.join(_KEYS)}."
        )


def edited_port(port: Box, touches: Mapping[str, Touch]) -> Box:
    """Changes the port. If it is hidden, only its label goes, and its line stays."""
    port.touch = touch = touches.get(port_key(port.title), UNTOUCHED)
    port.title = "" if touch.hide else touch.name or port.title
    port.lines += () if touch.hide else tuple(touch.note.splitlines())
    return port
