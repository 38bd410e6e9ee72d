"""Finds a place on the page for each panel, beside the overview or below it."""

from collections.abc import Iterable

from modelviz.layout.scene import Rect
from modelviz.layout.tiles import Tile

GAP = 10

Packed = list[tuple[Tile, Rect]]


def pack(
    overview: Tile, panels: Iterable[Iterable[Tile]], width: float, height: float
) -> Packed | None:
    """Takes the first of each panel's tiles that has a place, as high up as it can be."""
    if not overview.may_fit(width, height):
        return None
    packed = [(overview, Rect(0, 0, *overview.size))]
    for tiles in panels:
        taken = [rect for _, rect in packed]
        places = ((t, _place(t, taken, width, height)) for t in tiles if t.may_fit(width, height))
        if not (found := next(((tile, rect) for tile, rect in places if rect), None)):
            return None
        packed.append(found)
    return packed


def _place(tile: Tile, taken: list[Rect], width: float, height: float) -> Rect | None:
    places = []
    for left in {0, *(rect.right + GAP for rect in taken)}:
        right = left + tile.size[0]
        over = [
            rect
            for rect in taken
            if rect.left < right + GAP - 0.1 and left < rect.right + GAP - 0.1
        ]
        top = max((rect.bottom + GAP for rect in over), default=0)
        if right <= width and top + tile.size[1] <= height:
            places.append(Rect(left, top, right, top + tile.size[1]))
    return min(places, key=lambda rect: (rect.top, rect.left), default=None)


def stretched(packed: Packed) -> Packed:
    """Each piece reaches as far to the right as there is room, so that their edges line up."""
    rects = [rect for _, rect in packed]
    right = max(rect.right for rect in rects)
    found = []
    for tile, rect in packed:
        level = [
            r for r in rects if r.top < rect.bottom + GAP - 0.1 and rect.top < r.bottom + GAP - 0.1
        ]
        edge = min((r.left - GAP for r in level if r.left > rect.left), default=right)
        found.append((tile, rect._replace(right=max(edge, rect.right))))
    return found
