"""Sets a view on its page: tells whether it fits, and makes its scene."""

import math
from collections.abc import Iterator
from functools import cache

from modelviz.layout import arrangements
from modelviz.layout.cells import Style
from modelviz.layout.flow import Flow
from modelviz.layout.lines import SPARE
from modelviz.layout.looks import HEAT_STEPS
from modelviz.layout.packing import GAP, Packed, pack, stretched
from modelviz.layout.run_graphviz import Graphviz, LayoutFailed
from modelviz.layout.scene import Group, Mark, Rect, Scene, Shape, Text, placed
from modelviz.layout.text import LARGE, NORMAL, SMALL, Line, Paragraph
from modelviz.layout.tiles import Tile
from modelviz.view.heat import percent
from modelviz.view.page import PAGES, Page
from modelviz.view.records import Panel, View

MOST_BOXES = 6000
"""Graphviz takes minutes for more."""
_MOST_FITTED = 150
"""No page in use holds more boxes, so no arrangements are tried for them."""
_TEXT_WIDTHS = {False: (150, 112, 84, 60), True: (96, 68, 50)}
"""From wide boxes to narrow ones, downwards and sideways."""
_EASY = 2
"""So many of those widths look well. The others are for what must be shown."""
_MARGIN = SPARE + 1
_STRIP = 3.2
"""A figure this many times longer than it is broad is better off in columns."""
_SWATCH = 30


class Layout:
    """It remembers what it has worked out, since the views that are tried share most panels."""

    def __init__(self, page: Page, graphviz: Graphviz, wraps_text: bool = True) -> None:
        self._page, self._graphviz = page, graphviz
        self._scale = page.smallest_text / SMALL
        self._is_sideways = page.direction == "LR"
        self._widths = _TEXT_WIDTHS[self._is_sideways] if wraps_text else (math.inf,)
        self._flow = cache(Flow)
        self._natural = cache(lambda panel: arrangements.natural(self._flow(panel)))
        self._wrapped = cache(lambda panel: list(arrangements.wrapped(self._flow(panel))))
        self._tile = cache(self._new_tile)

    def fits(self, view: View, is_needed: bool) -> bool:
        return self._packed(view, len(self._widths) if is_needed else _EASY) is not None

    def scene(self, view: View) -> Scene:
        """A view that does not fit the page gets a larger one."""
        count = sum(1 for _ in view.boxes())
        if count > MOST_BOXES:
            raise LayoutFailed(f"the limit is {MOST_BOXES:,}")
        fitted = self._packed(view, len(self._widths)) if count <= _MOST_FITTED else None
        packed = stretched(fitted or self._unbounded(view))
        heading = self._heading(view, self._room[0] if fitted else math.inf)
        top = _MARGIN + heading.height + _legend_height(view) + 6
        width = max(
            heading.width, _SWATCH * 6 * (view.hottest is not None), *(r.right for _, r in packed)
        )
        height = top + max(rect.bottom for _, rect in packed)
        if len(packed) == 1:
            packed = [(packed[0][0], packed[0][1]._replace(right=width))]
        marks = [*heading.marks((_MARGIN, _MARGIN), is_centred=False), *_legend(view, top - 6)]
        groups = [g for tile, r in packed for g in tile.groups(r.moved(_MARGIN, top), view.hottest)]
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
            Line(content.title, LARGE, True, "text"),
            *(Line(text, NORMAL) for text in content.lines),
        ]
        return Paragraph.of(lines, width)

    def _packed(self, view: View, levels: int) -> Packed | None:
        width, height = self._room
        if width == math.inf:
            return self._unbounded(view)
        heading = self._heading(view, width)
        height -= heading.height + _legend_height(view) + 6
        overview, *panels = view.panels
        tries = [(level, way) for way in range(self._ways(overview)) for level in range(levels)]
        natural = len(self._natural(overview))
        # A U or two towers matter more than wide boxes; wide boxes, more than a single column.
        tries.sort(
            key=lambda pair: (pair[1] >= natural - 1, pair[0] >= _EASY, pair[1] >= natural, pair)
        )
        strip = None
        for level, way in tries if heading.width <= width else ():
            tile = self._tile(overview, way, self._widths[level], self._is_sideways)
            choices = (self._tiles(panel, level, levels) for panel in panels)
            if packed := pack(tile, choices, width, height):
                if panels or way >= natural or self._is_sideways or not _is_strip(tile, height):
                    return packed
                strip = strip or packed
        return strip

    def _unbounded(self, view: View) -> Packed:
        overview, *panels = (
            self._tile(p, 0, self._widths[0], self._is_sideways) for p in view.panels
        )
        widest = max((tile.size[0] for tile in panels), default=0)
        beside = 0 if self._is_sideways else widest + GAP
        width = max(overview.size[0] + beside, widest, PAGES["paper"].width) + 1
        packed = pack(overview, ([tile] for tile in panels), width, math.inf)
        assert packed
        return packed

    def _ways(self, panel: Panel) -> int:
        return len(self._natural(panel)) + len(self._wrapped(panel))

    def _tiles(self, panel: Panel, level: int, levels: int) -> Iterator[Tile]:
        """The ways to set a panel, the best first. A short chain may lie across the flow."""
        natural = len(self._natural(panel))
        for width in self._widths[level:levels]:
            yield from (self._tile(panel, way, width, self._is_sideways) for way in range(natural))
        if not self._is_sideways and len(self._flow(panel).lines) == 1:
            yield self._tile(panel, 0, _TEXT_WIDTHS[True][0], True)
        for width in self._widths[level:levels]:
            ways = range(natural, min(natural + 1, self._ways(panel)))
            yield from (self._tile(panel, way, width, self._is_sideways) for way in ways)

    def _new_tile(self, panel: Panel, way: int, text_width: float, is_sideways: bool) -> Tile:
        natural = self._natural(panel)
        arrangement = (
            natural[way] if way < len(natural) else self._wrapped(panel)[way - len(natural)]
        )
        is_terse = text_width < self._widths[0]
        fans = {name for name, sources in self._flow(panel).joins.items() if sources[2:]}
        style = Style(text_width, is_sideways, is_terse, fans)
        return Tile(self._flow(panel), arrangement, style, self._graphviz)


def _is_strip(tile: Tile, height: float) -> bool:
    return tile.size[1] > _STRIP * tile.size[0] and tile.size[1] > 0.75 * height


def _legend_height(view: View) -> float:
    return 0 if view.hottest is None else 18


def legend(hottest: float) -> list[tuple[str, str]]:
    """The colours of heat, and the shares that they stand for."""
    steps = range(0, HEAT_STEPS + 1, 2)
    return [(f"heat.{step}", percent(hottest * (step / HEAT_STEPS) ** 2)) for step in steps]


def _legend(view: View, bottom: float) -> list[Mark]:
    marks: list[Mark] = []
    for place, (color, share) in enumerate([] if view.hottest is None else legend(view.hottest)):
        left = _MARGIN + place * _SWATCH
        marks.append(Shape(Rect(left, bottom - 15, left + _SWATCH, bottom - 9), 0, color))
        marks.append(Text((left + _SWATCH / 2, bottom - 2), share, SMALL, "detail"))
    return marks
