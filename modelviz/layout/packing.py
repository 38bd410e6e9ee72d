"""Finds a way to set each panel and a place for it, beside the overview or below it.

The panels are added in their order. After each, only the few best pages so far are kept.
"""

import math
from collections.abc import Iterator
from operator import attrgetter

from msgspec import Struct

from modelviz.layout.scene import Rect
from modelviz.layout.tiles import Tile

GAP = 10
_NEAR = GAP - 0.1
_KEPT = 6
_OUT_OF_ORDER = 0.12
"""The cost of a page on which a reader would meet some panel before one that was set earlier.
Each further such panel adds a third of it."""
_BEFORE_CALLER = 0.05
"""What it costs besides if that one refers to it, since other letters cannot mend that."""
_BEFORE_OVERVIEW = 0.2
"""The cost of a panel at the left of the overview, where a reader would start."""
_PROUD = 0.01
"""The cost of a panel that starts above the one beside it, where it could start level."""
_END = 0.25
"""The share of a panel's height that counts as its end."""
_PAGE = 468 * 648
"""The area, in square points, that is as bad as a strain of 1."""


class Packing(Struct, frozen=True):
    tiles: tuple[tuple[Tile, Rect], ...]
    taken: tuple[Rect, ...]
    """The overview takes one rectangle for each of its columns."""
    strain: float
    disorder: float = 0

    def cost(self, width: float) -> float:
        """Width counts for half, since a page loses nothing to a wider figure."""
        bounds = Rect.around(self.taken)
        return self.strain + self.disorder + bounds.bottom * (bounds.right + width) / 2 / _PAGE


def pack(
    overview: Tile, panels: list[list[Tile]], width: float, height: float, most: float
) -> Packing | None:
    """`panels` has the ways to set each, the least strained first. `most` limits the strain."""
    if not overview.may_fit(width, height):
        return None
    start = ((overview, Rect(0, 0, *overview.size)),)
    pages = [Packing(start, overview.pieces, overview.strain)]
    for tiles in panels:
        grown: list[Packing] = []
        for tile in _worth_trying(tiles, width, height, most - pages[0].strain) if pages else ():
            starts = (start for page in pages for start in _making_room(page, tile, width))
            grown += (new for page in starts for new in _with(page, tile, width, height))
        allowed = sorted((p for p in grown if p.strain <= most), key=lambda p: p.cost(width))
        compact = sorted(allowed, key=lambda p: p.cost(width) - p.strain - p.disorder)
        kept = dict.fromkeys([*allowed[:_KEPT], *compact[: _KEPT // 2]])
        pages = sorted(kept, key=lambda page: page.strain)
    return min(pages, key=lambda page: page.cost(width), default=None)


def _worth_trying(tiles: list[Tile], width: float, height: float, most: float) -> list[Tile]:
    """Those that fit, and are narrower or lower than each that is less strained."""
    found: list[Tile] = []
    for tile in tiles:
        if tile.strain <= most and tile.may_fit(width, height):
            across, down = tile.size
            found += [tile] * all(across < old.size[0] or down < old.size[1] for old in found)
    return found


def _making_room(page: Packing, tile: Tile, width: float) -> Iterator[Packing]:
    """The page; and if it has only the overview, that moved right, so that the tile can stand
    under a first column which ends early."""
    yield page
    (overview, place), *panels = page.tiles
    first, *others = page.taken
    if not panels and others and first.bottom < others[0].bottom:
        shift = tile.size[0] + GAP - others[0].left
        if 0 < shift <= width - place.right:
            blank = shift * first.height / _PAGE  # The corner that it leaves empty.
            taken = tuple(rect.moved(shift, 0) for rect in page.taken)
            yield Packing(((overview, place.moved(shift, 0)),), taken, page.strain, blank)


def _with(page: Packing, tile: Tile, width: float, height: float) -> Iterator[Packing]:
    """With the tile as high up as it can be at each left edge, or level with the last panel."""
    across, down = tile.size
    lefts = sorted({0, *(rect.right + GAP for rect in page.taken)})
    lefts += [width - across] * (width < math.inf and len(page.tiles) == 1)  # Leaves room at left.
    downwards = sorted(page.taken, key=attrgetter("top"))
    starts = [0.0, *(rect.top for _, rect in page.tiles[1:][-1:])]
    for left in (left for left in dict.fromkeys(lefts) if left + across <= width + 0.01):
        abreast = [
            r for r in downwards if left - _NEAR < r.right and r.left < left + across + _NEAR
        ]
        tops = dict.fromkeys(_free_top(abreast, start, down) for start in starts)
        for top in (top for top in tops if top + down <= height):
            rect = Rect(left, top, left + across, top + down)
            later = [other for other, place in page.tiles[1:] if is_read_before(rect, place)]
            cost = _OUT_OF_ORDER / 3 if page.disorder else _OUT_OF_ORDER
            cost += _BEFORE_CALLER * any(tile.flow.panel.letter in t.flow.called for t in later)
            is_proud = any(top < place.top < top + down for _, place in page.tiles[1:])
            cost = cost * bool(later) + _PROUD * is_proud
            cost += _BEFORE_OVERVIEW * (left < page.taken[0].left and top < page.taken[0].bottom)
            costs = page.strain + tile.strain, page.disorder + cost
            yield Packing((*page.tiles, (tile, rect)), (*page.taken, rect), *costs)


def _free_top(downwards: list[Rect], top: float, height: float) -> float:
    """The first place from `top` on at which this height is clear of the rectangles."""
    for other in downwards:
        if top - _NEAR < other.bottom and other.top < top + height + _NEAR:
            top = other.bottom + GAP
    return top


def is_read_before(first: Rect, second: Rect) -> bool:
    """Whether it lies above the second. Of two side by side, the left one comes first, unless it
    starts only near the end of the other."""
    if first.bottom <= second.top or second.bottom <= first.top:
        return first.top < second.top
    if first.left < second.left:
        return first.top < second.bottom - _END * second.height
    return second.top >= first.bottom - _END * first.height


def stretched(page: Packing) -> list[tuple[Tile, Rect]]:
    """Each panel reaches as far to the right as there is room, and panels abreast end level."""
    overview, *panels = page.tiles
    bounds, others = Rect.around(page.taken), list(page.taken)
    found = [overview]
    for tile, rect in panels:
        others.remove(rect)
        lefts = [other.left - GAP for other in others if other.left > rect.left]
        bottoms = [other.bottom for _, other in panels if other.top == rect.top]
        bottoms = [bottom for bottom in bottoms if bottom < rect.bottom + rect.height / 3]
        for side, edges in (("right", [bounds.right, *lefts]), ("bottom", bottoms)):
            for edge in sorted(edges, reverse=True):
                larger = rect._replace(**{side: max(edge, getattr(rect, side))})
                if not any(map(larger.grown(_NEAR, _NEAR).meets, others)):
                    rect = larger
                    break
        others.append(rect)
        found.append((tile, rect))
    return found
