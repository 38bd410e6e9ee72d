"""What `diff` returns: the changes between two versions of a model, as a list and a picture."""

import copy
import os
from functools import cached_property
from typing import Any

from modelviz.compare.caveats import caveats
from modelviz.compare.comparison import Comparison
from modelviz.compare.listing import change_list
from modelviz.compare.listing.changes import Change, changes_in
from modelviz.compare.merged import merged
from modelviz.compare.older_traces import comparable
from modelviz.diagram import Diagram
from modelviz.errors import ModelvizError
from modelviz.escape import html_text
from modelviz.files import write_atomically
from modelviz.formats import DIFF_FORMATS, format_of
from modelviz.gc_pause import paused_collector
from modelviz.ir.graph import Graph
from modelviz.ir.measure import flops_of
from modelviz.ir.trace_file import read_trace
from modelviz.ir.traverse import error_in

Trace = Diagram | str | os.PathLike[str]


def diff(old: Trace, new: Trace) -> "Diff":
    """Compares two versions of a model.

    Args:
        old: What `trace` or `load` returns, or the path of a saved `.json` trace.
        new: The later version, in either form.

    Example:
        changes = modelviz.diff("baseline.json", modelviz.trace(model, x))
        if changes:
            print(changes)
    """
    return Diff(_graph_of(old), _graph_of(new))


class Diff:
    """What changed between two versions. It prints as a list, and a notebook shows its picture too.

    It is true if anything changed, or if a trace ends at a failure and so cannot be called equal.
    """

    @paused_collector()
    def __init__(self, old: Graph, new: Graph) -> None:
        notes, is_partial = caveats(old, new), bool(error_in(old) or error_in(new))
        old, new = comparable(old, new)
        self._comparison = Comparison(old, new)
        self._totals = [change_list.Totals(g.title, g.params, flops_of(g)) for g in (old, new)]
        self.changes: tuple[Change, ...] = changes_in(self._comparison)
        """One for each line of the list."""
        before, after = self._totals
        self._listing = change_list.Listing(self.changes, before, after, notes, is_partial)

    @cached_property
    @paused_collector()
    def diagram(self) -> Diagram:
        """The one picture of both versions."""
        notes = (change_list.headline(self.changes), *change_list.total_lines(*self._totals))
        return Diagram._of_model(merged(self._comparison, self.changes, notes))

    def view(self, **options: Any) -> "Diff":
        """The same changes, with the picture seen another way.

        Args:
            **options: Those of `Diagram.view`, but `ops`, `color_by` and `edits`.

        Example:
            changes.view(page="column", theme="dark").save("diff.svg")
        """
        if options.get("ops") or options.get("color_by"):
            raise ModelvizError(
                "A diff has no ops or color_by view: it compares expressions, and its colours "
                "show the changes. Use expand or depth to see more."
            )
        if options.get("edits"):
            raise ModelvizError("A diff takes no edits, since they could hide a change.")
        other = copy.copy(self)
        other.diagram = self.diagram.view(**options)
        return other

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a file, whole or not at all.

        Args:
            path: Its suffix says what to write: txt, md or json for the list; and svg, png, pdf,
                drawio, tex, dot, mmd or html for the picture.

        Example:
            changes.save("diff.html")
        """
        write_atomically(path, self.to_bytes(format_of(path, DIFF_FORMATS)))

    def to_bytes(self, format: str) -> bytes:
        """What `save` would write to a file with this suffix."""
        format = format_of(f"diff.{format}", DIFF_FORMATS)
        lists = {"txt": lambda: f"{self}\n", "md": self.to_markdown, "json": self.to_json}
        return lists[format]().encode() if format in lists else self.diagram.to_bytes(format)

    def to_markdown(self) -> str:
        """Returns the list as Markdown, for a comment on a pull request."""
        return change_list.to_markdown(self._listing)

    def to_json(self) -> str:
        """Returns every change and both totals, as docs/diff.md describes them."""
        return change_list.to_json(self._listing)

    def __bool__(self) -> bool:
        return bool(self.changes) or self._listing.is_partial

    def __str__(self) -> str:
        return change_list.to_text(self._listing)

    def __repr__(self) -> str:
        title, headline = self._totals[1].title, change_list.headline(self.changes)
        return f"<Diff {title!r}: {headline}; print() lists them, .save('diff.svg') draws them>"

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        text = str(self)
        page = f"{self.diagram.to_html()}<pre>{html_text(text)}</pre>"
        return {"text/html": page, "text/plain": text}


def _graph_of(trace: Trace) -> Graph:
    if isinstance(trace, Diagram) and not trace._model.overlay.is_diff:
        return trace.graph
    if isinstance(trace, str | os.PathLike):
        return read_trace(trace)
    what = "The picture of a diff" if isinstance(trace, Diagram) else f"A {type(trace).__name__}"
    raise ModelvizError(
        f"{what} cannot be compared. "
        "Give what modelviz.trace(model, ...) returns, or the path of a saved .json trace."
    )
