"""What `Diagram.summary` returns: a model's calls as a table, in any format."""

import itertools
import shutil
from collections.abc import Sequence
from typing import Any

from modelviz.analysis.peak_memory import peak_memory
from modelviz.ir.graph import Graph
from modelviz.ir.measure import bytes_text, flops_text
from modelviz.ir.traverse import error_in
from modelviz.tables import for_people, for_programs
from modelviz.tables.extra import Extra, combined
from modelviz.tables.macs import macs_column
from modelviz.tables.memory import memory_note
from modelviz.tables.rows import Row, top_row
from modelviz.tables.sharding import sharding_columns
from modelviz.tables.trainable import trainable_column
from modelviz.view.options import Options
from modelviz.wording import counted

_FEW_ROWS, _MOST_ROWS = 5, 50
"""Fewer rows say next to nothing of a model, and more do not fit a screen."""
_LEAST_WIDTH = 20
"""In characters: room for a clipped name and one number."""
_WIDTH_OFF_TERMINAL = 120


class Summary:
    """A row for each call. It prints as a table, and shows as one in a notebook."""

    def __init__(
        self, graph: Graph, options: Options, extra: Extra | None = None, macs: bool = False
    ) -> None:
        self._graph, self._options, self._top = graph, options, top_row(graph, options)
        is_whole = options.focus is None
        own = combined(
            macs_column(self._top) if macs else Extra(),
            trainable_column(graph, self._top),
            memory_note(peak_memory(graph) if is_whole else None),
            sharding_columns(graph, self._top, is_whole),
        )
        given = extra or Extra()
        self._extra = combined(own, given)
        self._more_totals, self._last_notes = own.notes, given.notes

    @property
    def rows(self) -> list[dict[str, Any]]:
        """The rows of the CSV and the JSON. The first is the whole model."""
        lines = self._top.walk(self._options.depth)
        return [{**for_programs.record(at, row), **self._extra.fields(row)} for at, row in lines]

    @property
    def total(self) -> dict[str, int | None]:
        """The numbers of the whole model, or of the module in focus."""
        return {**for_programs.totals(self._top), **self._extra.totals}

    def to_text(self, width: int | None = None) -> str:
        """Returns the table as plain text.

        Args:
            width: The most characters in a line. By default, the terminal's width.

        Example:
            log.info(diagram.summary().to_text(width=80))
        """
        width = width or shutil.get_terminal_size((_WIDTH_OFF_TERMINAL, 0)).columns
        return for_people.text_table(*self._readable(), max(width, _LEAST_WIDTH))

    def to_markdown(self) -> str:
        """Returns the table as Markdown, with its notes below it."""
        return for_people.markdown_table(*self._readable())

    def to_html(self) -> str:
        """Returns the table as a `<table>` for a page or a report."""
        return for_people.html_table(*self._readable())

    def to_csv(self) -> str:
        """Returns `rows` as CSV, with exact numbers."""
        return for_programs.csv_text(self.rows)

    def to_json(self) -> str:
        """Returns `total` and `rows` as JSON, with exact numbers."""
        content = {"total": self.total, **self._extra.document, "rows": self.rows}
        return for_programs.json_text(self._top.name, content)

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/html": self.to_html(), "text/plain": self.to_text()}

    def _readable(self) -> tuple[for_people.Lines, list[str]]:
        """Returns the table's lines and notes. It is kept short, unless depth or fold was given."""
        depth, top = self._options.depth, self._top
        chooses_depth = depth is None and self._options.fold
        depth = _readable_depth(top) if chooses_depth else depth
        rows = list(top.walk(depth))
        lines = [(at, {**for_people.cells_of(row), **self._extra.cells(row)}) for at, row in rows]
        notes = _notes(self._graph, [row for _, row in rows], self._more_totals)
        notes += self._last_notes
        if chooses_depth and len(rows) > _MOST_ROWS:
            half = _MOST_ROWS // 2
            gap = {"Module": f"… {len(rows) - 2 * half + 1:,} more rows"}
            lines[half : 1 - half] = [(rows[half][0], gap)]
            notes.append(f"--depth {depth} shows the rows that are left out.")
        elif (
            chooses_depth
            and depth is not None
            and len(deeper := list(top.walk(depth + 1))) > len(rows)
        ):
            notes.append(f"--depth {depth + 1} opens the next level, in {len(deeper):,} rows.")
        return lines, notes


def _readable_depth(top: Row) -> int:
    """Returns the greatest depth that fits a screen, or the next if that has very few rows."""
    count = 0
    for depth in itertools.count(1):
        before, count = count, sum(1 for _ in top.walk(depth))
        if count == before or count > _MOST_ROWS:
            break
    return depth - (before >= _FEW_ROWS)


def _notes(graph: Graph, rows: list[Row], more_totals: Sequence[str]) -> list[str]:
    top = rows[0]
    held = counted(top.params, "parameter")
    held += f" and {top.state:,} of state" * bool(top.state)
    held += f" ({bytes_text(top.bytes)})" * bool(top.bytes)
    activations = f"{bytes_text(top.activation_bytes)} of activations"
    notes = [f"Total: {held}, {flops_text(top.flops)}, {activations}.", *more_totals]
    if any(row.repeat != 1 for row in rows):
        notes.append("A ×N row counts all N, and the rows under it one. Shared weights count once.")
    if not all(row.flops.complete for row in rows):
        notes.append("≥ and ? mark work that shapes do not tell: a while loop, a custom kernel.")
    if error := error_in(graph):
        notes.append(f"The model failed, so this is only what ran before: {error}")
    return [*notes, *filter(None, [graph.remark])]
