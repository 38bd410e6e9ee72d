"""The ways to set one panel, each with its strain: how much worse it reads than the best.

A strain of 1 is as bad as a figure that is a whole page larger.
"""

import math
from collections.abc import Iterator

from msgspec.structs import replace

from modelviz.layout.arrangements.columns import Arrangement, as_one_column, narrowed, wrapped
from modelviz.layout.arrangements.grid import as_grid
from modelviz.layout.arrangements.pyramid import as_pyramid
from modelviz.layout.arrangements.towers import as_towers
from modelviz.layout.arrangements.tracks import as_tracks
from modelviz.layout.arrangements.u_shape import as_u
from modelviz.layout.chart_margin import set_apart
from modelviz.layout.flow import Flow
from modelviz.layout.looks import Detail
from modelviz.layout.placing.beside import Beside
from modelviz.layout.placing.cells import Style
from modelviz.layout.placing.run_graphviz import Graphviz
from modelviz.layout.tiles import Tile
from modelviz.view.records import Form

WIDEST_TEXT = {False: 150, True: 96}
"""In points, downwards and sideways."""
_TEXTS = (
    (1, Detail.FULL, 0),
    (0.75, Detail.TERSE, 0.03),
    (0.56, Detail.TERSE, 0.1),
    (0.75, Detail.BARE, 0.17),
    (0.47, Detail.TERSE, 0.2),
    (0.56, Detail.BARE, 0.24),
    (0.9, Detail.TIGHT, 0.3),
    (0.56, Detail.TIGHT, 0.34),
    (0.33, Detail.TIGHT, 0.46),
)
"""A share of that width, how much is said, and the strain."""
_LOW_TEXT = (1.8, Detail.FULL, 0.02)
"""Sideways, longer lines make a panel lower."""
_IN_PANEL = 0.65
"""Narrow text strains a panel less than the overview, by this factor."""
_ABREAST = {3: 0.06, 2: 0.1, 1: 0.28}
"""The strain of having at most so many items side by side."""
_WRAPPED, _MORE_COLUMNS = 0.26, 0.06
_CROSSING = 0.12
"""The strain of each further tensor that goes from one wrapped column to another."""
_UNTOLD, _UNTOLD_U = 0.4, 1.0
"""The strain of not showing towers or tracks that the wiring has; and a U."""
_SECOND = 0.05
"""The strain of the next best of those."""
_OTHER_SIDES = 0.03
"""The strain of long lines from the top of a panel, where short ones from the side would do; and
of outputs beside their box. Either may make it narrower."""
_TURNED = 0.02
"""The strain of a short chain, or of a U, that lies across the flow."""
_CHARTS_INSIDE = 0.22
"""The strain of small charts within boxes that could have large ones in a margin."""
_MOST_TURNED = 4
"""A panel with more straight lines side by side than this gains no room by being turned."""


def plain_tile(flow: Flow, text_width: float, is_sideways: bool, graphviz: Graphviz) -> Tile:
    """The best way, where there is room for any."""
    _, arrangement = next(_arrangements(flow))
    apart = frozenset() if is_sideways else set_apart(flow, arrangement)
    style = replace(Style.of(flow, text_width, is_sideways), apart=apart)
    return Tile(flow, arrangement, style, graphviz)


def tile_options(flow: Flow, is_sideways: bool, graphviz: Graphviz) -> list[Tile]:
    """The least strained first."""
    share, tiles = _IN_PANEL if flow.panel.letter else 1, []
    ways = [(flow, *way) for way in _arrangements(flow)]
    other = Flow(flow.panel, Beside.STUBS if flow.panel.letter else Beside.OUTPUTS)
    if other.attached != flow.attached and not flow.through:  # It could swap two tracks.
        ways.append((other, _OTHER_SIDES, next(_arrangements(other))[1]))
    for own, strain, arrangement in ways:
        usual = Style.of(own, 0, is_sideways)
        for part, detail, narrow in (*_TEXTS, *[_LOW_TEXT] * is_sideways):
            style = replace(usual, text_width=_text_width(part, is_sideways), detail=detail)
            tiles.append(Tile(own, arrangement, style, graphviz, strain + narrow * share))
    for arrangement in as_u(flow) if is_sideways else ():  # Upright, it still leads to the right.
        for part, detail, narrow in _TEXTS:
            style = Style.of(flow, _text_width(part, False), False, detail)
            tiles.append(Tile(flow, arrangement, style, graphviz, _TURNED + narrow * share))
    is_plain = not flow.attached and all(box.form != Form.SUM for box in flow.boxes.values())
    if flow.panel.letter and len(flow.lines) <= _MOST_TURNED:
        turned = (
            _WRAPPED * share if flow.lines[1:] else _TURNED if is_plain else _WRAPPED * share / 2
        )
        for part, detail, narrow in _TEXTS[::2]:
            style = Style.of(flow, _text_width(part, not is_sideways), not is_sideways, detail)
            tiles.append(Tile(flow, as_one_column(flow), style, graphviz, turned + narrow * share))
    if any(item.charts for item in flow.top.walk()):
        tiles = _with_margins(tiles, _CHARTS_INSIDE * share, graphviz)
    return sorted(tiles, key=lambda tile: tile.strain)


def _with_margins(tiles: list[Tile], strain: float, graphviz: Graphviz) -> list[Tile]:
    """Each way also with a margin for charts, if it can have one. If the best can, all without
    one take on `strain`."""
    least, more = min(tile.strain for tile in tiles), []
    for tile in (tile for tile in tiles if not tile.style.is_sideways):
        if apart := set_apart(tile.flow, tile.arrangement):
            style = replace(tile.style, apart=apart)
            more.append(Tile(tile.flow, tile.arrangement, style, graphviz, tile.strain))
    for tile in tiles if any(other.strain == least for other in more) else ():
        tile.strain += strain
    return more + tiles


def _text_width(part: float, is_sideways: bool) -> float:
    return WIDEST_TEXT[is_sideways] * (math.sqrt(part) if is_sideways else part)


def _arrangements(flow: Flow) -> Iterator[tuple[float, Arrangement]]:
    shapes = [*as_grid(flow)] or [*as_pyramid(flow), *as_u(flow)]
    telling = [*shapes, *as_towers(flow), *as_tracks(flow)]
    yield from ((_SECOND * place, arrangement) for place, arrangement in enumerate(telling))
    base = _UNTOLD_U if shapes else _UNTOLD * bool(telling)
    yield base, as_one_column(flow)
    for most, strain in () if flow.panel.letter else _ABREAST.items():
        yield from ((base + strain, arrangement) for arrangement in narrowed(flow, most))
    for arrangement in wrapped(flow):
        columns = arrangement.columns
        place = {name: number for number, column in enumerate(columns) for name in column.rows}
        crossing = {k.source for k in flow.forward if place[k.source] != place[k.target]}
        more = _MORE_COLUMNS * (len(columns) - 2) + _CROSSING * max(len(crossing) - len(columns), 0)
        yield base + _WRAPPED + more, arrangement
