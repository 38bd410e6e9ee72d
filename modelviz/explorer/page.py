"""The explorer: one HTML file, with the pictures and facts of a whole model. See docs/explorer.md.

Its script is in templates/explorer. What Python hands to it is described in model.js there.
"""

from functools import cached_property
from typing import Any

from modelviz.emit.paint import dark_colors
from modelviz.escape import printable
from modelviz.explorer.facts import Facts
from modelviz.explorer.parts import Parts, depth_first, short_name
from modelviz.explorer.scenes import Scenes
from modelviz.gc_pause import paused_collector
from modelviz.ir.graph import Graph, Node
from modelviz.ir.measure import count_text
from modelviz.passes.records import Item
from modelviz.render import fragments
from modelviz.render.theme import Theme, load_theme
from modelviz.templating import render
from modelviz.view import options as pipeline
from modelviz.view.options import Options, picture_of
from modelviz.view.paths import selected


class Explorer:
    """A page on which to go inside any box. In a notebook it shows in a frame."""

    def __init__(self, graph: Graph, prepared: Graph, picture: Graph, options: Options) -> None:
        self._graph, self._prepared, self._picture = graph, prepared, picture
        self._options = options
        self._title = printable(graph.title if options.title is None else options.title)

    @property
    def html(self) -> str:
        """The whole page. It needs no other file and no network."""
        return self._page[0]

    def __repr__(self) -> str:
        size = f"{count_text(self._graph.params)} parameters"
        return f"<Explorer {self._title!r}: {size}; shows in a notebook, and .html is its text>"

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        """Viewers that run no scripts take the picture instead."""
        page, svg = self._page
        frame = render("explorer/frame.html", title=self._title, page=page)
        return fragments.notebook_bundle(svg) | {"text/html": frame}

    @cached_property
    @paused_collector()
    def _page(self) -> tuple[str, str]:
        """With the picture of the whole model."""
        graph, options = self._graph, self._options
        traced = list(depth_first([graph]))
        numbers = {item.id: number for number, item in enumerate(traced)}
        # A diff is simplified already, and has no ops below that.
        other = graph if graph.change else pipeline.prepared(graph, not options.ops)
        both = (other, self._prepared) if options.ops else (self._prepared, other)
        simple, raw = (Parts(prepared, numbers) for prepared in both)

        picture, start = self._picture, 0
        if options.focus is not None:  # It opens there, and the way out leads to the whole model.
            focused = selected(self._prepared, options.focus, "--focus")[0]
            start = (raw if options.ops else simple).members([focused])[0]
            whole = Options(fold=options.fold, title=options.title)
            picture = picture_of(simple.graph, whole)
        facts = Facts()
        scenes = Scenes(simple, raw, facts, options)
        scenes.open_on(picture, ops=options.ops and options.focus is None)
        rows = _rows(traced, simple, raw, facts, scenes)
        records, svg = scenes.drawn()
        palettes, scheme = _palettes(options.theme)
        data = {
            "title": self._title,
            "remark": graph.remark,
            "items": rows,
            "facts": facts.records,
            "scenes": records,
            "palettes": palettes,
            "start": {"item": start, "ops": options.ops, "by": options.color_by, "scheme": scheme},
        }
        still = fragments.data_uri(svg)
        return render(
            "explorer/page.html",
            title=self._title,
            data=data,
            still=still,
            is_diff=bool(graph.change),
        ), svg


def _rows(
    traced: list[Item], simple: Parts, raw: Parts, facts: Facts, scenes: Scenes
) -> list[list[Any]]:
    """A row for each, in the order of their numbers. model.js names the columns."""
    numbers = raw.numbers
    parents = {i.id: part for part in traced if isinstance(part, Graph) for i in part.items()}
    rows = []
    for number, item in enumerate(traced):
        shown = simple.by_id.get(item.id)
        parent = number - numbers[parents[item.id].id] if number else 0
        is_op = item.kind in ("op", "random", "const")
        name = "" if is_op else short_name(item)
        path = item.path if isinstance(item, Graph) else "" if is_op else item.title
        row: list[Any] = [parent, name, path, facts.add(item if is_op else shown or item)]
        row.append(scenes.insides(item))
        if isinstance(item, Node):
            row.append([number - numbers[source] for source in raw.sources(item.id)])
            if isinstance(shown, Node):
                row.append([number - numbers[source] for source in simple.sources(item.id)])
                row.append(facts.add(shown))
                row.append([number - numbers[name] for name in scenes.weights(shown)])
        rows.append(row)
    return rows


def _palettes(name: str) -> tuple[dict[str, dict[str, str]], str | None]:
    """What each colour of the light theme, in which all is drawn, becomes in light and in dark.

    The user's theme replaces the one that it is more like, and the page then starts in that.
    """
    light, theme = load_theme("light"), load_theme(name)
    scheme = "dark" if sum(bytes.fromhex(theme.colors["background"][1:])) < 384 else "light"
    themes = {"light": light, "dark": load_theme("dark"), scheme: theme}
    palettes = {
        key: dark_colors(Theme(light.font, light.colors, to))
        | {"background": to.colors["background"], "text": to.colors["detail"]}
        | {"font": to.font_family}
        for key, to in themes.items()
    }
    return palettes, None if theme.colors == light.colors else scheme
