"""Columns and notes that a feature adds to a summary."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from modelviz.tables.rows import Row


def _nothing(row: Row) -> dict[str, Any]:
    return {}


@dataclass(frozen=True)
class Extra:
    cells: Callable[[Row], Mapping[str, str]] = _nothing
    """For people: a row's texts by heading. In a narrow terminal these columns are dropped last,
    from right to left. One with nothing in it is left out."""
    fields: Callable[[Row], Mapping[str, Any]] = _nothing
    """For programs: what a row gains in the CSV and the JSON."""
    notes: Sequence[str] = ()
    """Lines under the table."""
    document: Mapping[str, Any] = field(default_factory=dict)
    """What the JSON gains beside its rows."""
    totals: Mapping[str, int | None] = field(default_factory=dict)
    """What `Summary.total` gains."""


def combined(*extras: Extra) -> Extra:
    return Extra(
        lambda row: {name: text for extra in extras for name, text in extra.cells(row).items()},
        lambda row: {name: value for extra in extras for name, value in extra.fields(row).items()},
        [note for extra in extras for note in extra.notes],
        {name: value for extra in extras for name, value in extra.document.items()},
        {name: value for extra in extras for name, value in extra.totals.items()},
    )
