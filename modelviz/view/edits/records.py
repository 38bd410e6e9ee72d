"""What an edits file asks for, and what that comes to in one model."""

from collections.abc import Hashable, Mapping, Set
from enum import StrEnum
from typing import Any

from msgspec import Struct


class Show(StrEnum):
    CLOSED = "closed"
    INLINE = "inline"
    PANEL = "panel"


class Touch(Struct, frozen=True):
    """All that the edits say of one item."""

    name: str = ""
    note: str = ""
    color: str = ""
    """A role, or `#rrggbb`."""
    tex: str = ""
    """What stands for the name in TikZ."""
    highlight: bool = False
    hide: bool = False
    show: Show | None = None
    layer_colors: tuple[tuple[str, str], ...] = ()
    """In a box such as Conv · BN · ReLU, the word for each layer that has a colour, and that."""


UNTOUCHED = Touch()


class Entry(Struct, frozen=True, eq=False):
    """One `[[edit]]` or `[[group]]`."""

    place: str
    """Where a message sends the user, as in "figure.toml, edit 2"."""
    patterns: tuple[str, ...]
    changes: Mapping[str, Any]
    """The fields of `Touch` that it sets."""
    is_group: bool = False


class Edited(Struct, frozen=True):
    touches: Mapping[str, Touch] = {}
    """By the id of an item."""
    targets: Mapping[str, Set[str]] = {}
    """By the place of each entry that a reader should see, the ids of its items and ports."""
    apart: Mapping[str, Hashable] = {}
    """What keeps an item from folding with those that are otherwise its equals."""
    ports: Mapping[str, Touch] = {}
    """By the `port_key` of a port's title."""

    def showing(self, how: Show) -> set[str]:
        return {name for name, touch in self.touches.items() if touch.show == how}
