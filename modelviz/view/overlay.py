"""Data to lay over a figure, by the ids of the trace. It says nothing of structure."""

from collections.abc import Mapping, Set
from enum import StrEnum
from typing import TYPE_CHECKING

from msgspec import Struct

from modelviz.analysis.distribution import Distribution

if TYPE_CHECKING:
    from modelviz.ir.readings import Readings


class Tone(StrEnum):
    """The colour of a mark. Each is a key of a theme."""

    ADDED = "added"
    REMOVED = "removed"
    CHANGED = "changed"


class Mark(Struct, frozen=True):
    """Singles out a node or a subgraph: it folds only with equal marks, and is opened to."""

    tone: Tone
    notes: tuple[str, ...] = ()

    @property
    def is_whole(self) -> bool:
        """Whether it holds for all that is within, so that opening it would say no more."""
        return self.tone != Tone.CHANGED


class Listed(Struct, frozen=True):
    """One line of a diff's list of changes, and the ids of what it tells of."""

    tone: Tone
    text: str
    ids: tuple[str, ...]


class Overlay(Struct, frozen=True):
    marks: Mapping[str, Mark] = {}
    edges: Mapping[tuple[str, str], Tone] = {}
    """By the ids of the source and the target."""
    shares: Mapping[str, float] | None = None
    """By node, its part of some whole. A box is shaded by the sum of those that it covers."""
    unknown: Set[str] = frozenset()
    """The nodes whose share is only a lower bound."""
    notes: tuple[str, ...] = ()
    """Lines for the heading."""
    changes: tuple[Listed, ...] = ()
    is_diff: bool = False
    """In a diff, all that has no mark is drawn plain, and left closed."""
    frozen: Set[str] = frozenset()
    """The names of the weights that do not learn."""
    averaged: Mapping[str, str] = {}
    """By the name of a weight, that of the one whose moving average it is."""
    distribution: Distribution | None = None
    readings: "Readings | None" = None
    """What a run on real values has shown. Unlike a mark, it keeps nothing from folding."""
