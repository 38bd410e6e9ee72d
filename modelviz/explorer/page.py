"""The explorer: one HTML file, with the pictures and facts of a whole model. See docs/explorer.md.

Its script is in templates/explorer. What Python hands to it is described in model.js there.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

from modelviz.escape import printable
from modelviz.explorer.facts import Facts
from modelviz.explorer.parts import OPS, Parts, short_name
from modelviz.explorer.readings import probe_data
from modelviz.explorer.scenes import Scenes
from modelviz.figure import Figure
from modelviz.gc_pause import paused_collector
from modelviz.ir.graph import Graph, Node
from modelviz.ir.measure import count_text
from modelviz.passes.records import Item, Step
from modelviz.passes.regroup import depth_first
from modelviz.probing.findings import Findings
from modelviz.render import fragments
from modelviz.render.svg import screen_scale, to_svg
from modelviz.render.theme import load_theme
from modelviz.templating import render
from modelviz.view.model import Model
from modelviz.view.options import Options
from modelviz.view.paths import selected


class Explorer:
    """A page on which to go inside any box. In a notebook it shows in a frame."""

    def __init__(
        self, model: Model, options: Options, figure: Figure, matches: dict[str, str]
    ) -> None:
        """`figure` is of the whole model, and has no heat: the page lays that over it.
        `matches` has what an edit needs to match each of its boxes and frames, by name."""
        self._matches = matches
        self._model, self._options, self._figure = model, options, figure
        self._title = printable(options.title_for(model.traced.title))

    @cached_property
    @paused_collector()
    def html(self) -> str:
        """The whole page. It needs no other file and no network."""
        model, options = self._model, self._options
        traced = list(depth_first([model.raw]))
        numbers = {item.id: number for number, item in enumerate(traced)}
        simple, raw = (
            Parts(replace(root, title=self._title), model.overlay, numbers)
            for root in (model.simple, model.raw)
        )
        start = 0
        if options.focus is not None:  # It opens there, and the way out leads to the whole model.
            parts = raw if options.ops else simple
            start = parts.members(selected(parts.graph, options.focus, "--focus")[:1])[0]
        facts = Facts(model)
        scenes = Scenes(simple, raw, facts, options)
        scenes.open_on(self._figure, ops=options.ops and options.focus is None)
        rows = _rows(traced, simple, raw, facts, scenes)
        palettes, scheme = _palettes(options.theme, self._figure.scene.colors())
        drawn = scenes.drawn()
        for name, match in self._matches.items():
            drawn[0]["boxes"][name]["match"] = match
        readings, light = model.overlay.readings, load_theme("light")
        findings = Findings(model.traced, readings) if readings else None
        data = {
            "probe": probe_data(findings, numbers, light) if findings else None,
            "title": self._title,
            "isDiff": model.overlay.mutes,
            "remark": model.traced.remark,
            "items": rows,
            "scenes": drawn,
            "facts": facts.records,
            "palettes": palettes,
            "start": {"item": start, "ops": options.ops, "by": options.color_by, "scheme": scheme},
        }
        still = to_svg(*self._figure, load_theme(options.theme), screen_scale(self._figure.scene))
        return render(
            "explorer/page.html",
            title=self._title,
            data=data,
            still=fragments.data_uri(still),
            is_diff=model.overlay.mutes,
        )

    def __repr__(self) -> str:
        size = f"{count_text(self._model.traced.params)} parameters"
        return f"<Explorer {self._title!r}: {size}; shows in a notebook, and .html is its text>"

    def _repr_mimebundle_(self, **_: Any) -> fragments.Bundle:
        """Viewers that run no scripts take the picture instead."""
        data, metadata = fragments.notebook_bundle(*self._figure, load_theme(self._options.theme))
        picture = fragments.html_image(data["image/svg+xml"], self._title)
        frame = render("explorer/frame.html", title=self._title, page=self.html, picture=picture)
        return data | {"text/html": frame}, metadata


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
        is_op = item.kind in OPS
        name = "" if is_op else short_name(item)
        path = item.path if isinstance(item, Graph) else "" if is_op else item.title
        row: list[Any] = [parent, name, path, facts.add(item if is_op else shown or item)]
        row.append(scenes.insides(item))
        if isinstance(item, Node):
            row.append([number - numbers[source] for source in raw.sources(item.id)])
            if isinstance(shown, Step):
                row.append([number - numbers[source] for source in simple.sources(item.id)])
                row.append(facts.add(shown))
                row.append([number - numbers[name] for name in scenes.weights(shown)])
        rows.append(row)
    return rows


def _palettes(name: str, used: list[str]) -> tuple[dict[str, dict[str, str]], str | None]:
    """What each colour of the light theme, in which all is drawn, becomes in light and in dark.

    The user's theme replaces the one that it is more like, and the page then starts in that.
    """
    light, theme = load_theme("light"), load_theme(name)
    scheme = "dark" if sum(bytes.fromhex(theme.colors["background"][1:])) < 384 else "light"
    themes = {"light": light, "dark": load_theme("dark"), scheme: theme}
    palettes = {
        key: light.swaps(to, used)
        | {"background": to.colors["background"], "text": to.colors["detail"]}
        | {"font": to.font_family}
        for key, to in themes.items()
    }
    return palettes, None if theme.colors == light.colors else scheme
