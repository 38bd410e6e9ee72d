"""What `trace` returns: a graph, the options to view it with, and every way to show it."""

import os
import warnings
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from modelviz.errors import ModelvizError, naming
from modelviz.figure import Figure, figure_of, view_of
from modelviz.files import write_atomically
from modelviz.formats import format_of, spare_edits
from modelviz.ir.graph import OP_KINDS, Graph, GraphKind
from modelviz.ir.measure import count_text
from modelviz.ir.trace_file import read_saved, to_json
from modelviz.render import svg
from modelviz.render.theme import Theme, load_theme
from modelviz.user_options import changed_options
from modelviz.view.edits.finder import Finder
from modelviz.view.model import Model
from modelviz.view.notice import closing_notice, overflow_notice, unseen_notice
from modelviz.view.options import NO_PATHS, TIME, Options
from modelviz.view.outline import Outline
from modelviz.view.outlining import check_paths, outline_of
from modelviz.view.records import View

if TYPE_CHECKING:
    from modelviz.explorer.page import Explorer
    from modelviz.ir.readings import Readings
    from modelviz.probing.findings import Findings
    from modelviz.render.fragments import Bundle
    from modelviz.tables.summary import Summary


class Diagram:
    """A traced model, from `trace`, `probe` or `load`. A notebook shows its figure."""

    _findings: "Findings | None" = None
    """What a probe found. All its views share that."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        """The complete trace, whatever the view."""
        self._options = Options()
        self._model = Model(graph)

    @classmethod
    def _of_model(cls, model: Model, findings: "Findings | None" = None) -> "Diagram":
        diagram = cls(model.recorded)
        diagram._model, diagram._findings = model, findings
        return diagram

    @classmethod
    def _of_run(cls, graph: Graph, readings: "Readings | None") -> "Diagram":
        if readings is None:
            return cls(graph)
        from modelviz.probing.findings import Findings

        findings = Findings(graph, readings)
        overlay = findings.overlay()
        findings.readings = overlay.readings or readings  # These list weights with no gradient.
        return cls._of_model(Model(graph, overlay=overlay), findings)

    def view(self, **options: Any) -> "Diagram":
        """The same trace, seen another way. Options that are not given stay as they are.

        Args:
            **options: `page`, `depth`, `ops`, `focus`, `expand`, `collapse`, `fold`, `direction`,
                `title`, `theme`, `color_by`, `params`, `shapes`, `classes` and `legend`, as
                docs/views.md describes them; and `edits`, a TOML file or a dict as in
                docs/editing.md. The other options overrule those that `edits` sets.

        Example:
            diagram.view(page="slide", expand="self_attn").save("talk.pdf")
        """
        other = Diagram._of_model(self._model, self._findings)
        other._options = changed_options(self._options, options)
        if other._options.color_by == TIME and not self._model.overlay.readings:
            raise ModelvizError("A trace of shapes has no times to colour by. Use modelviz probe.")
        if edits := options.get("edits"):  # Mistakes show here, and not only when it is drawn.
            given = {key: options.get(key, unset) for key, unset in NO_PATHS.items()}
            check_paths(self._model, other._options.changed(given))
            with naming("edits" if isinstance(edits, Mapping) else os.fspath(edits)):
                check_paths(self._model, other._options)
            _ = other._outline
        elif options.keys() & {"focus", "expand", "collapse"}:
            check_paths(self._model, other._options)
        return other

    @property
    def picture(self) -> Graph:
        """The boxes, frames and edges of this view's overview."""
        from modelviz.view.picture import picture_of

        return picture_of(self._view)

    @property
    def cause(self) -> dict[str, Any] | None:
        """After `modelviz.probe`, where a NaN or inf began, as docs/probe.md has it; else None."""
        return self._findings.cause if self._findings else None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a file, whole or not at all.

        Args:
            path: Its suffix says what to write: svg, png, pdf, drawio, tex, dot, mmd, html, json,
                or toml for an edits file to start from, which never replaces a file.

        Example:
            diagram.save("figures/net.pdf")
        """
        spare_edits(path)
        write_atomically(path, self.to_bytes(format := format_of(path)))
        if self._options.edits and format != "json" and self._view.unseen:
            warnings.warn(unseen_notice(self._view), stacklevel=2)

    def to_bytes(self, format: str) -> bytes:
        """Returns what `save` would write.

        Args:
            format: One of the suffixes that `save` takes.

        Example:
            png = diagram.to_bytes("png")
        """
        format = format_of(f"figure.{format}")
        if format in ("png", "pdf"):
            from modelviz.render import print_formats

            write = print_formats.to_png if format == "png" else print_formats.to_pdf
            return write(*self._figure, self._theme)
        writers = {
            "svg": self.to_svg,
            "dot": self.to_dot,
            "json": self._to_json,
            "html": lambda: self.explore().html,
            "mmd": self._to_mermaid,
            "drawio": self._to_drawio,
            "tex": self._to_tikz,
            "toml": self._to_starter,
        }
        return writers[format]().encode()

    def to_dot(self) -> str:
        """Returns the boxes and lines as DOT, to edit and give to Graphviz."""
        from modelviz.render.dot import to_dot

        return to_dot(self._view, self._theme, self._options.page_size.direction)

    def to_svg(self) -> str:
        """Returns the figure, sized for a screen. Its `viewBox` is its size in points."""
        return svg.to_svg(*self._figure, self._theme, svg.screen_scale(self._figure.scene))

    def to_html(self) -> str:
        """Returns an `<img>` with the picture embedded, for a report."""
        from modelviz.render import fragments

        return fragments.html_image(self.to_svg(), self._view.title)

    def to_markdown(self) -> str:
        """Returns a Markdown image with the picture embedded."""
        from modelviz.render import fragments

        return fragments.markdown_image(self.to_svg(), self._view.title)

    def summary(self, depth: int | None = None, *, macs: bool = False) -> "Summary":
        """Returns a table of the module calls, with their shapes, parameters and FLOPs.

        Args:
            depth: How many levels of modules to list. By default, as many as are short to read.
            macs: Whether to count multiply-adds, of two FLOPs each.

        Example:
            print(diagram.summary(depth=2))
        """
        from modelviz.probing.columns import probe_columns
        from modelviz.tables.summary import Summary

        options = changed_options(self._options, {} if depth is None else {"depth": depth})
        extra = probe_columns(self._findings) if self._findings else None
        return Summary(self._model.traced, options, extra, macs)

    def explore(self) -> "Explorer":
        """Returns a page on which to go inside any box. It shows in a notebook.

        Example:
            page = diagram.explore().html
        """
        from modelviz.explorer.page import Explorer
        from modelviz.view.edits.starter import matches_in

        whole = self if self._options.color_by is None else self.view(color_by=None)
        if self._options.focus is not None:
            whole = whole.view(**NO_PATHS, depth=None, ops=False)
        matches = matches_in(whole._figure.view, whole._finder)
        return Explorer(self._model, self._options, whole._figure, matches)

    def _repr_mimebundle_(self, **_: Any) -> "Bundle":
        from modelviz.render import fragments

        return fragments.notebook_bundle(*self._figure, self._theme)

    def __repr__(self) -> str:
        calls = sum(part.kind == GraphKind.MODULE for part in self.graph.walk())
        ops = sum(node.kind in OP_KINDS for node in self.graph.all_nodes())
        facts = f"{count_text(self.graph.params)} parameters, {calls:,} module calls, {ops:,} ops"
        return f"<Diagram {self.graph.title!r}: {facts}; .save('net.svg') draws it>"

    def _notice(self) -> str:
        """What did not fit the page, and the options that open it."""
        if self._options.page is not None and not self._figure.scene.fits_page:
            scene = self._figure.scene
            notice = overflow_notice(scene.width, scene.height, self._options)
        else:
            notice = closing_notice(self._view, self._model, self._options)
        return f"{unseen_notice(self._view)}\n{notice}".strip()

    def _to_json(self) -> str:
        from modelviz.probing.document import probe_json

        return probe_json(self._findings) if self._findings else to_json(self.graph)

    def _to_mermaid(self) -> str:
        from modelviz.render.mermaid import to_mermaid

        return to_mermaid(self._view, self._theme, self._options)

    def _to_drawio(self) -> str:
        from modelviz.render.drawio import to_drawio

        return to_drawio(*self._figure, self._theme)

    def _to_tikz(self) -> str:
        from modelviz.render.tikz import to_tikz

        return to_tikz(*self._figure, self._theme)

    def _to_starter(self) -> str:
        from modelviz.view.edits.starter import starter_file

        return starter_file(self._view, self._finder)

    @property
    def _finder(self) -> Finder:
        return Finder(self._outline.given, self._model.modules)

    @cached_property
    def _outline(self) -> Outline:
        return outline_of(self._model, self._options, self._unedited_views)

    def _unedited_views(self) -> list[View]:
        """This one's, and the default one if that is another."""
        own, default = self.view(edits=None), Diagram._of_model(self._model)
        return [own._view, *([] if own._options == default._options else [default._view])]

    @property
    def _theme(self) -> Theme:
        return load_theme(self._options.theme)

    @cached_property
    def _view(self) -> View:
        known = vars(self).get("_figure")
        return known.view if known else view_of(lambda: self._outline, self._options)

    @cached_property
    def _figure(self) -> Figure:
        return figure_of(lambda: self._outline, self._options, vars(self).get("_view"))


def load(path: str | os.PathLike[str]) -> Diagram:
    """Opens a saved trace or probe. It runs no code and needs no framework.

    Args:
        path: A file that `save` or `modelviz render` wrote as `.json`.

    Example:
        modelviz.load("net.json").view(page="column").save("net.pdf")
    """
    return Diagram._of_run(*read_saved(path))


def attach_diagram(error: Exception, diagram: Diagram) -> None:
    """Gives an error its `diagram`, even if its class refuses new attributes."""
    vars(error)["diagram"] = diagram


def partial_diagram(error: Exception) -> Diagram | None:
    """What ran before a model raised this error, if a model did."""
    partial = getattr(error, "diagram", None)
    return partial if isinstance(partial, Diagram) else None
