"""Finds room for the name of a line, once all lines are laid."""

from collections.abc import Iterator, Mapping
from itertools import pairwise

from modelviz.layout.placing.cells import SHAPE_OFFSET
from modelviz.layout.placing.placement import Placement
from modelviz.layout.routing.line_ends import Line
from modelviz.layout.scene import Rect
from modelviz.layout.text import SMALL, width_of
from modelviz.view.records import Link

_HEIGHT, _CLEAR = 8, 1
"""Of a name, and of the free space around it."""
_ABOVE_END = 2.5


def name_places(placement: Placement, lines: Mapping[Link, Line]) -> dict[Link, Rect]:
    """Each at the right of an upright piece of its line, as near to its arrow as is free."""
    named = [link for link in lines if link.name and not placement.style.is_sideways]
    pieces = (pair for line in lines.values() for pair in pairwise(line.points) if named)
    taken = [Rect.around([Rect(*a, *a), Rect(*b, *b)]) for a, b in pieces]
    taken += (*placement.boxes.values(), *placement.shapes.values(), *placement.titles.values())
    found = {}
    for link in named:
        rects = _beside(lines[link], width_of(link.name, SMALL))
        free = (r for r in rects if not any(_meets(r.grown(_CLEAR, _CLEAR), t) for t in taken))
        if rect := next((r for r in free if r.right <= placement.breadth), None):
            found[link] = rect
            taken.append(rect)
    return found


def _beside(line: Line, width: float) -> Iterator[Rect]:
    for (x, end), (other, start) in pairwise(reversed(line.points)):
        bottom = end - _ABOVE_END
        while x == other and bottom - _HEIGHT >= start:
            yield Rect(x + SHAPE_OFFSET, bottom - _HEIGHT, x + SHAPE_OFFSET + width, bottom)
            bottom -= _HEIGHT / 2


def _meets(a: Rect, b: Rect) -> bool:
    return a.left < b.right and b.left < a.right and a.top < b.bottom and b.top < a.bottom
