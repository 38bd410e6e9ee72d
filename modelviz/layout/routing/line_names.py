"""Finds room for the name of a line, once all lines are laid."""

import math
from collections.abc import Iterator, Mapping
from itertools import chain, pairwise

from modelviz.layout.placing.cells import SHAPE_OFFSET
from modelviz.layout.placing.placement import Placement
from modelviz.layout.routing.line_ends import Line
from modelviz.layout.scene import Rect
from modelviz.layout.text import SMALL, width_of
from modelviz.view.records import Link

_HEIGHT, _CLEAR = 8, 1
"""Of a name, and of the free space around it."""
_ABOVE_END, _ABOVE_LINE = 5, 1.2


def name_places(
    placement: Placement,
    lines: Mapping[Link, Line],
    names: Mapping[Link, str],
    obstacles: list[Rect],
) -> dict[Link, Rect]:
    """Each beside an upright piece of its line, or else above a level one, where that is free."""
    named = [link for link in lines if names[link] and not placement.style.is_sideways]
    pieces = (pair for line in lines.values() for pair in pairwise(line.points) if named)
    taken = [Rect.around([Rect(*a, *a), Rect(*b, *b)]) for a, b in pieces]
    taken += (*placement.boxes.values(), *placement.shapes.values(), *placement.titles.values())
    taken += obstacles
    for frame in placement.frames.values():
        taken += frame._replace(right=frame.left), frame._replace(left=frame.right)
        taken += frame._replace(bottom=frame.top), frame._replace(top=frame.bottom)
    found = {}
    for link in named:
        line, width = _before_joins(lines[link]), width_of(names[link], SMALL)
        sides = (_beside(line, width, left) for left in (SHAPE_OFFSET, -SHAPE_OFFSET - width))
        rects = (r for r in chain(*sides, _above(line, width)) if r.left >= 0)
        free = (r for r in rects if not any(map(r.grown(_CLEAR, _CLEAR).meets, taken)))
        if rect := next((r for r in free if r.right <= placement.breadth), None):
            found[link] = rect
            taken.append(rect)
    return found


def _before_joins(line: Line) -> Line:
    """Its way up to where it meets another line to its target, which the name is not true of."""
    points, left = line.points[:1], line.forkable_to
    for start, end in pairwise(line.points):
        length = math.dist(start, end)
        if length >= left:
            x, y = (a + (b - a) * left / (length or 1) for a, b in zip(start, end, strict=True))
            return Line([*points, (x, y)])
        points.append(end)
        left -= length
    return line


def _beside(line: Line, width: float, left: float) -> Iterator[Rect]:
    """As near to the arrow as can be. `left` is where the name starts, from the line."""
    for (x, end), (other, start) in pairwise(reversed(line.points)):
        bottom = end - _ABOVE_END
        while x == other and bottom - _HEIGHT >= start:
            yield Rect(x + left, bottom - _HEIGHT, x + left + width, bottom)
            bottom -= _HEIGHT / 4


def _above(line: Line, width: float) -> Iterator[Rect]:
    """As near to the source as can be, which keeps it clear of the arrow."""
    for (start, y), (end, other) in pairwise(line.points):
        room = int(abs(end - start) - width - 2 * SHAPE_OFFSET) if y == other else -1
        for step in range(0, room + 1, _HEIGHT // 2):
            left = (
                start + SHAPE_OFFSET + step if start < end else start - SHAPE_OFFSET - step - width
            )
            yield Rect(left, y - _ABOVE_LINE - _HEIGHT, left + width, y - _ABOVE_LINE)
