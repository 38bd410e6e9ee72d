"""The explorer: one HTML file with a model's figure and all its facts. See docs/explorer.md.

Its script is in templates/explorer. What Python hands to it is described in model.js there.
"""

from functools import cached_property
from statistics import fmean
from typing import Any

from modelviz.escape import printable
from modelviz.explorer.first_picture import first_picture
from modelviz.explorer.items import Items
from modelviz.explorer.readings import probe_data
from modelviz.figure import Figure
from modelviz.gc_pause import paused_collector
from modelviz.ir.measure import count_text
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
        """Takes the whole model's `figure`, drawn without heat, which the page adds itself.

        `matches` gives, for the name of each box and frame, the `match` of an edit to it.
        """
        self._matches = matches
        self._model, self._options, self._figure = model, options, figure
        self._title = printable(options.title_for(model.traced.title))

    @cached_property
    @paused_collector()
    def html(self) -> str:
        """The whole page. It needs no other file and no network."""
        model, options, overlay = self._model, self._options, self._model.overlay
        items = Items(model)
        opened = items.raw if options.ops and items.raw else items.plain
        start = opened.numbers[opened.root.id]
        if options.focus is not None:  # It opens there, and the way out leads to the whole model.
            inside = depth_first(selected(opened.root, options.focus, "--focus")[:1])
            start = next(opened.numbers[item.id] for item in inside if item.id in opened.numbers)
        drawn = opened if options.focus is None else items.plain
        palettes, scheme = _palettes(options.theme, self._figure.scene.colors())
        findings = Findings(model.traced, overlay.readings) if overlay.readings else None
        data = items.data(options.fold) | {
            "title": self._title,
            "remark": model.traced.remark,
            "figure": first_picture(self._figure, drawn, overlay, self._matches),
            "probe": probe_data(findings, items) if findings else None,
            "isDiff": overlay.is_diff,
            "changes": [
                [change.tone, change.text, [items.plain.numbers[name] for name in change.ids]]
                for change in overlay.changes
            ],
            "isSideways": options.page_size.direction == "LR",
            "colors": load_theme("light").colors,
            "palettes": palettes,
            "start": {"item": start, "ops": options.ops, "by": options.color_by, "scheme": scheme},
        }
        still = to_svg(*self._figure, load_theme(options.theme), screen_scale(self._figure.scene))
        return render(
            "explorer/page.html",
            title=self._title,
            data=data,
            still=fragments.data_uri(still),
            is_diff=overlay.is_diff,
        )

    def __repr__(self) -> str:
        size = f"{count_text(self._model.traced.params)} parameters"
        return f"<Explorer {self._title!r}: {size}; shows in a notebook, and .html is its text>"

    def _repr_mimebundle_(self, **_: Any) -> fragments.Bundle:
        """Returns the page in a frame for a notebook, and a picture for viewers without scripts."""
        data, metadata = fragments.notebook_bundle(*self._figure, load_theme(self._options.theme))
        picture = fragments.html_image(data["image/svg+xml"], self._title)
        frame = render("explorer/frame.html", title=self._title, page=self.html, picture=picture)
        return data | {"text/html": frame}, metadata


def _palettes(name: str, used: list[str]) -> tuple[dict[str, dict[str, str]], str | None]:
    """Returns a palette for light and for dark, and the one that the page starts in, if any.

    The page is drawn in the light theme, and a palette says what each of the `used` colours
    becomes. The theme `name` replaces the one of the two that it is more like.
    """
    light, theme = load_theme("light"), load_theme(name)
    brightness = fmean(bytes.fromhex(theme.colors["background"][1:])) / 255
    scheme = "dark" if brightness < 1 / 2 else "light"
    themes = {"light": light, "dark": load_theme("dark"), scheme: theme}
    palettes = {
        key: light.swaps(to, used)
        | {"background": to.colors["background"], "text": to.colors["detail"]}
        | {"font": to.font_family}
        for key, to in themes.items()
    }
    return palettes, None if theme.colors == light.colors else scheme
