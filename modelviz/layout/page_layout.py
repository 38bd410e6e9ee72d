"""Sets a view on its page: tells whether it fits, and makes its scene."""

import math
from collections.abc import Iterator
from functools import cache
from itertools import chain

from modelviz.layout.flow import Flow
from modelviz.layout.legend import Legend
from modelviz.layout.packing import GAP, Packing, is_read_before, pack, stretched
from modelviz.layout.placing.run_graphviz import Graphviz
from modelviz.layout.routing.lines import SPARE
from modelviz.layout.scene import Group, Mark, Scene, placed
from modelviz.layout.text import LARGE, NORMAL, SMALL, Line, Paragraph
from modelviz.layout.tile_options import WIDEST_TEXT, plain_tile, tile_options
from modelviz.layout.tiles import Tile
from modelviz.view.choosing.fitting import Fitting
from modelviz.view.page import PAGES, Page
from modelviz.view.records import Panel, View

_MOST_FITTED = 150
"""No page in use holds more boxes, so no arrangements are tried for them."""
_MARGIN = SPARE + 1
_STRIP = 3.2
"""A figure this many times longer than it is broad is better off in columns."""
_STRIP_STRAIN = 0.3
_LOPSIDED = 0.3
"""If the panels take on this much strain, a tighter overview may do better."""
_SLACK = 0.075
"""More strain than this is seldom made up for by a smaller figure, and is not tried."""


class Layout(Fitting):
    """It remembers what it has worked out, since the views that are tried share most panels."""

    def __init__(self, page: Page, graphviz: Graphviz) -> None:
        self._page, self._graphviz = page, graphviz
        self._scale = page.smallest_text / SMALL
        self._is_sideways = page.direction == "LR"
        self._text_width = WIDEST_TEXT[self._is_sideways]
        self._flow = cache(Flow)
        self._packed: dict[tuple[Panel, ...], Packing | None] = {}
        self._tiles = cache(
            lambda panel: tile_options(self._flow(panel), self._is_sideways, graphviz)
        )

    def strain(self, view: View, most: float) -> float:
        if self._page.width == math.inf:
            return 0
        if not (first := self._first(view, most)):
            return math.inf
        overview, _ = first.tiles[0]
        is_lopsided = first.strain - overview.strain > _LOPSIDED
        others = self._packings(view, first.strain - _SLACK) if is_lopsided else iter([])
        return next(others, first).strain

    def reading_order(self, view: View) -> list[Panel]:
        left = list(packing.tiles[1:]) if (packing := self._fitted(view)) else []
        order = []
        while left:
            ready = (a for a in left if not any(is_read_before(b[1], a[1]) for b in left))
            left.remove(first := next(ready, left[0]))
            order.append(first[0].flow.panel)
        return order or view.panels[1:]

    def _fitted(self, view: View) -> Packing | None:
        if (key := tuple(view.panels)) not in self._packed:
            is_few = sum(1 for _ in view.boxes()) <= _MOST_FITTED
            self._packed[key] = self._best(view) if is_few else None
        return self._packed[key]

    def scene(self, view: View) -> Scene:
        """A view that does not fit the page gets a larger one."""
        fitted = self._fitted(view)
        packed = stretched(fitted or self._unbounded(view))
        heading = self._heading(view, self._room[0] if fitted else math.inf)
        legend = Legend(view, self._room[0] if fitted else PAGES["paper"].width)
        top = _MARGIN + _with_gap(heading.height + legend.height)
        foot = _foot(view, self._room[0] if fitted else math.inf)
        width = max(heading.width, legend.width, foot.width, *(rect.right for _, rect in packed))
        height = top + max(rect.bottom for _, rect in packed) + _with_gap(foot.height)
        overview, place = packed[0]
        if all(rect.top > place.bottom for _, rect in packed[1:]):  # It is alone in its band.
            packed[0] = overview, place._replace(right=width)
        marks: list[Mark] = [*heading.marks((_MARGIN, _MARGIN), is_centred=False)]
        marks += (placed(mark, _MARGIN, _MARGIN + heading.height) for mark in legend.marks)
        marks += foot.marks((_MARGIN, height - foot.height), is_centred=False)
        groups, rects = [], [rect.moved(_MARGIN, top) for _, rect in packed]
        for (tile, _), rect in zip(packed, rects, strict=True):
            groups += tile.groups(rect, view.hottest, rects[1:] if rect is rects[0] else [])
        scale = self._scale
        return Scene(
            (width + 2 * _MARGIN) * scale,
            (height + _MARGIN) * scale,
            [placed(mark, 0, 0, scale) for mark in marks],
            groups
            if scale == 1
            else [Group([placed(m, 0, 0, scale) for m in g.marks], g.subject) for g in groups],
            scale,
            fits_page=bool(fitted) or self._page.width == math.inf,
        )

    @property
    def _room(self) -> tuple[float, float]:
        return (
            self._page.width / self._scale - 2 * _MARGIN,
            self._page.height / self._scale - 2 * _MARGIN,
        )

    def _heading(self, view: View, width: float) -> Paragraph:
        content = view.panels[0].content
        lines = [
            Line(content.title * view.has_title, LARGE, True, "text"),
            *(Line(text, NORMAL) for text in content.lines),
        ]
        return Paragraph.within(lines, width)

    def _first(self, view: View, most: float) -> Packing | None:
        """The widest ways alone are tried first, which is mostly enough and much quicker."""
        tries = (self._packings(view, limit) for limit in dict.fromkeys([0, most]))
        return next(chain.from_iterable(tries), None)

    def _packings(self, view: View, most: float) -> Iterator[Packing]:
        """The best for each way to set the overview, the least strained way first. Letters play
        no part, so the panels keep their places if they get others."""
        width, height = self._room
        heading = self._heading(view, width)
        foot = _foot(view, width)
        height -= _with_gap(heading.height + Legend(view, width).height) + _with_gap(foot.height)
        overview, *panels = map(self._tiles, view.panels_as_met())
        for tile in overview if max(heading.width, foot.width) <= width else ():
            if tile.strain <= most and (packing := pack(tile, panels, width, height, most)):
                yield packing

    def _best(self, view: View) -> Packing | None:
        width, height = self._room
        if width == math.inf or not (first := self._first(view, math.inf)):
            return None

        plainest, _ = first.tiles[0]
        is_long = not first.tiles[1:] and _is_strip(plainest, height)

        def cost(packing: Packing) -> float:
            """Saying less in the same arrangement makes a strip no better."""
            tile, _ = packing.tiles[0]
            is_same = tile.placement.arrangement is plainest.placement.arrangement
            is_strip = is_long and (is_same or _is_strip(tile, height))
            return packing.cost(width) + _STRIP_STRAIN * is_strip

        most = first.strain + first.disorder + max(_SLACK, cost(first) - first.cost(width))
        return min(self._packings(view, most), key=cost, default=first)

    def _unbounded(self, view: View) -> Packing:
        overview, *panels = (
            plain_tile(self._flow(panel), self._text_width, self._is_sideways, self._graphviz)
            for panel in view.panels
        )
        widest = max((tile.size[0] for tile in panels), default=0)
        beside = 0 if self._is_sideways else widest + GAP
        width = max(overview.size[0] + beside, widest, PAGES["paper"].width) + 1
        packing = pack(overview, [[tile] for tile in panels], width, math.inf, math.inf)
        assert packing
        return packing


def _foot(view: View, width: float) -> Paragraph:
    lines = view.footnote if width == math.inf else [" ".join(view.footnote)]
    return Paragraph.within([*map(Line, lines)], width)


def _with_gap(height: float) -> float:
    """The room for text of this height above the panels or below them."""
    return height and height + 6


def _is_strip(tile: Tile, height: float) -> bool:
    return tile.size[1] > _STRIP * tile.size[0] and tile.size[1] > 0.75 * height
