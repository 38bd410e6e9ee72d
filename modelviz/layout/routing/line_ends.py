"""Where a line may start and end: at a side of a box, or on another line."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct

from modelviz.layout.routing.lanes import ARROW_ROOM, BELOW, Lanes
from modelviz.layout.routing.way_search import BEND, DOWN, UP, Cell, End, Heading, Stops
from modelviz.layout.scene import Point, Rect

Sides = Mapping[Heading, float]
"""The sides of a box that a line may use, each by the way out of it, with a cost."""

SAME_PLACE = 0.6
"""In points. A line that is off by less than this looks centred."""
_CORNER = 6.5
"""No line turns into a box nearer to its corner than this."""
_OFF_CENTRE, _SHARED = 10, 0.5
"""What it costs to miss the middle of a side; and each point of a line that is drawn already."""


class Line(Struct):
    points: list[Point]
    forks: list[Point] = []
    """Where it leaves another line from its source."""
    joinable_from: float = 0
    """How far along it the last line leaves it."""
    forkable_to: float = math.inf
    """How far along it the first line joins it."""


class Target(NamedTuple):
    """A box, as lines see it."""

    rect: Rect
    anchor: float
    """The x of the line through it."""

    def middle(self, axis: int) -> float:
        """Where a line along an axis best meets it."""
        return self.anchor if axis else self.rect.centre[1]

    def facing(self, lanes: Lanes, axis: int, corner: float) -> range:
        """The lanes of an axis that meet it, this far from its corners. A circle has only one."""
        rect, middle = self.rect, self.middle(axis)
        corner = math.inf if math.isclose(rect.width, rect.height) else corner
        low = min(rect[1 - axis] + corner, middle - SAME_PLACE)
        high = max(rect[3 - axis] - corner, middle + SAME_PLACE)
        return lanes.between(1 - axis, low, high)


def ports(
    box: Target, sides: Sides, lanes: Lanes, stops: Stops, ends: list[Point]
) -> Iterator[End]:
    """The free places on a box's outline, each with the first crossing of lanes outside.

    A line is drawn to the middle of a side, unless one of the other `ends` is at that of the top.
    """
    for (axis, sign), cost in sides.items():
        edge, places = box.rect[axis + 1 + sign], lanes.places[axis]
        gap = BELOW if (axis, sign) == DOWN else ARROW_ROOM
        outside = bisect_right(places, edge + sign * gap) - (sign < 0)
        if not 0 <= outside < len(places):
            continue
        cost += abs(places[outside] - box.rect.centre[axis])
        is_taken = (axis, sign) == UP and any(math.dist(p, (box.anchor, edge)) < 1 for p in ends)
        for number in box.facing(lanes, axis, _CORNER):
            lane, place = (axis, number), lanes.places[1 - axis][number]
            if (
                lanes.is_free(lane, edge, places[outside], 1)
                and not lanes.closed[lane] >> outside & 1
            ):
                off = abs(place - box.middle(axis))
                total = cost + (off > SAME_PLACE) * (_OFF_CENTRE + (0.9 if is_taken else 1.1) * off)
                cell = _cell(axis, outside, number, stops)
                yield End(cell, (axis, sign), total, (point_at(axis, edge, place),))


def forks(lines: list[Line], sides: Sides, lanes: Lanes, stops: Stops) -> Iterator[End]:
    """A fork costs a bend, except where there is one already, or straight on at a corner."""
    known = {point for line in lines for point in line.forks}
    for line in lines:
        if (side := sides.get(_heading(*line.points[:2]))) is None:
            continue
        for stop in _stops_on(line, lanes, stops):
            if stop.distance < line.forkable_to:
                cost, before = side + _SHARED * stop.distance, tuple(line.points[: stop.corners])
                straight = End(stop.cell, stop.heading, cost, before, (line, stop.distance))
                cost += BEND * (stop.point not in known)
                for sign in (1, -1):
                    yield straight._replace(heading=(1 - stop.heading[0], sign), cost=cost)
                if stop.point == line.points[stop.corners]:
                    yield straight


def joins(line: Line, cost: float, per_point: float, lanes: Lanes, stops: Stops) -> Iterator[End]:
    """`per_point` is the cost of each point of the line that is left after the join."""
    length = length_of(line.points)
    for stop in _stops_on(line, lanes, stops):
        if stop.distance > line.joinable_from:
            total, after = cost + per_point * (length - stop.distance), line.points[stop.corners :]
            yield End(stop.cell, stop.heading, total, tuple(after), (line, stop.distance))


class _Stop(Struct, frozen=True):
    cell: Cell
    point: Point
    heading: Heading
    corners: int
    """How many of the line's points come before it."""
    distance: float


def _stops_on(line: Line, lanes: Lanes, stops: Stops) -> Iterator[_Stop]:
    done, last = 0.0, length_of(line.points) - ARROW_ROOM
    for corners, (start, end) in enumerate(pairwise(line.points), 1):
        axis, _ = heading = _heading(start, end)
        lane = bisect_left(lanes.places[1 - axis], start[1 - axis])
        span = lanes.between(axis, *sorted((start[axis], end[axis])))
        first, stop = (bisect_left(stops[axis], number) for number in (span.start, span.stop))
        for number in stops[axis][first:stop]:
            place = lanes.places[axis][number]
            if max(done, BELOW) < (distance := done + abs(place - start[axis])) <= last:
                point = point_at(axis, place, start[1 - axis])
                yield _Stop(_cell(axis, number, lane, stops), point, heading, corners, distance)
        done += abs(end[axis] - start[axis])


def _cell(axis: int, along: int, across: int, stops: Stops) -> Cell:
    column, row = (across, along) if axis else (along, across)
    return bisect_left(stops[0], column), bisect_left(stops[1], row)


def _heading(start: Point, end: Point) -> Heading:
    axis = int(start[0] == end[0])
    return axis, 1 if start[axis] < end[axis] else -1


def point_at(axis: int, along: float, across: float) -> Point:
    return (across, along) if axis else (along, across)


def length_of(points: list[Point]) -> float:
    return sum(math.dist(*pair) for pair in pairwise(points))
