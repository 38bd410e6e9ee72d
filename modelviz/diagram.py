"""What `trace` returns: a graph, the options to view it with, and every way to show it."""

import os
from collections.abc import Iterable
from dataclasses import fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from modelviz.emit import fragments
from modelviz.emit.dot import to_dot
from modelviz.emit.drawing import CHEAP, Drawing, best_way, draw
from modelviz.emit.layout import GraphvizMissing
from modelviz.emit.plan import Plan
from modelviz.emit.svg import size_of_svg
from modelviz.emit.theme import load_theme
from modelviz.errors import ModelvizError, suggestion
from modelviz.files import write_atomically
from modelviz.formats import format_of
from modelviz.ir.graph import Graph, GraphKind, NodeKind
from modelviz.ir.measure import count_text
from modelviz.ir.trace_file import to_json
from modelviz.views.notice import closing_notice
from modelviz.views.pipeline import PAGE, Options, picture_of, prepared

if TYPE_CHECKING:
    from modelviz.emit.explorer import Explorer
    from modelviz.tables.summary import Summary

_MOST_TRIES = 8


class Diagram:
    """A traced model. In a notebook it shows as its picture."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        """The complete trace, whatever the view."""
        self._options = Options()
        self._prepared: dict[bool, Graph] = {}

    @classmethod
    def _of_simplified(cls, graph: Graph) -> "Diagram":
        """For a graph that is already in the user's vocabulary, as a diff's is."""
        diagram = cls(graph)
        diagram._prepared = dict.fromkeys((False, True), graph)
        return diagram

    def view(self, **options: Any) -> "Diagram":
        """The same trace, seen another way. Options that are not given stay as they are.

        depth, ops, focus, expand, collapse, fold, direction, title, theme, color_by
        """
        other = Diagram(self.graph)
        other._prepared = self._prepared
        other._options = changed_options(self._options, options)
        if options.keys() & {"focus", "expand", "collapse"}:
            # A path that matches nothing fails here, not when shown.
            picture_of(other._prepare(), other._options)
        return other

    @property
    def picture(self) -> Graph:
        """The boxes, frames and edges that this view shows."""
        return self._fitted[0]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes svg, png, pdf, dot, json, html or mmd, as the suffix says."""
        write_atomically(path, self.to_bytes(format_of(path)))

    def to_bytes(self, format: str) -> bytes:
        """What `save` would write to a file with this suffix."""
        format = format_of(f"figure.{format}")
        if format in ("png", "pdf"):
            return self._drawing.to_png() if format == "png" else self._drawing.to_pdf()
        writers = {
            "svg": self.to_svg,
            "dot": self.to_dot,
            "json": lambda: to_json(self.graph),
            "html": lambda: self.explore().html,
            "mmd": self._to_mermaid,
        }
        return writers[format]().encode()

    def to_dot(self) -> str:
        """DOT for Graphviz to lay out, so that it can be edited."""
        plan = Plan(self.picture, self._options.direction, self._options.color_by)
        return to_dot(plan, load_theme(self._options.theme), cheap=best_way(plan) == CHEAP)

    def to_svg(self) -> str:
        return self._drawing.svg

    def to_html(self) -> str:
        """An `<img>` with the picture embedded, for a report."""
        return fragments.html_image(self.to_svg(), self.picture.title)

    def to_markdown(self) -> str:
        """A Markdown image with the picture embedded."""
        return fragments.markdown_image(self.to_svg(), self.picture.title)

    def summary(self, depth: int | None = None) -> "Summary":
        """A table of the module calls, with their shapes, parameters and FLOPs."""
        from modelviz.tables.summary import Summary

        return Summary(
            self.graph, changed_options(self._options, {} if depth is None else {"depth": depth})
        )

    def explore(self) -> "Explorer":
        """A page on which to go inside any box. It shows in a notebook; `html` is its text."""
        from modelviz.emit.explorer import Explorer

        return Explorer(self.graph, self._prepare(), self.picture, self._options)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return fragments.notebook_bundle(self.to_svg())

    def __repr__(self) -> str:
        calls = sum(part.kind == GraphKind.MODULE for part in self.graph.walk())
        ops = sum(node.kind in (NodeKind.OP, NodeKind.RANDOM) for node in self.graph.all_nodes())
        facts = f"{count_text(self.graph.params)} parameters, {calls:,} module calls, {ops:,} ops"
        return f"<Diagram {self.graph.title!r}: {facts}; .save('net.svg') draws it>"

    def _what_was_closed(self) -> str:
        """What did not fit the page, and the options that open it."""
        return closing_notice(self.picture, self._prepare(), self._options)

    def _to_mermaid(self) -> str:
        from modelviz.emit.mermaid import to_mermaid

        return to_mermaid(self.picture, self._options)

    def _prepare(self) -> Graph:
        ops = self._options.ops
        if ops not in self._prepared:
            self._prepared[ops] = prepared(self.graph, ops)
        return self._prepared[ops]

    @cached_property
    def _fitted(self) -> tuple[Graph, Drawing | None]:
        """The picture, and its drawing if that was needed to be sure that it fits."""
        options = self._options
        is_limited = options.fits_page and options.direction == "TB" and not options.expand
        page, picture = PAGE, picture_of(self._prepare(), options)
        for _ in range(_MOST_TRIES) if is_limited else ():
            try:
                [drawing] = draw([picture], options)
            except GraphvizMissing:
                break
            width, height = size_of_svg(drawing.svg)
            if width <= PAGE.width and height <= PAGE.height:
                return picture, drawing
            page = page.shrunk(picture, width / PAGE.width, height / PAGE.height)
            picture = picture_of(self._prepare(), options, page)
        return picture, None

    @cached_property
    def _drawing(self) -> Drawing:
        return self._fitted[1] or draw([self.picture], self._options)[0]


def partial_diagram(error: Exception) -> Diagram | None:
    """What ran before a model raised this error, if a model did."""
    partial = getattr(error, "diagram", None)
    return partial if isinstance(partial, Diagram) else None


def changed_options(options: Options, changes: dict[str, Any]) -> Options:
    """Checks and tidies options as a user gives them."""
    names = [field.name for field in fields(Options)]
    clean = dict(changes)
    for name, value in changes.items():
        if name not in names:
            raise ModelvizError(f"There is no view option {name!r}. {suggestion(name, names)}")
        if name in ("expand", "collapse"):
            many = isinstance(value, Iterable) and not isinstance(value, str)
            clean[name] = tuple(map(str, value if many else [] if value is None else [value]))
        elif name in ("theme", "title", "focus") and value is not None:
            clean[name] = str(value)
        elif name in ("direction", "color_by") and isinstance(value, str):
            clean[name] = value.strip().upper() if name == "direction" else value.strip().lower()
    result = replace(options, **clean)
    load_theme(result.theme)
    return result
