"""Lays lines between placed boxes, one after another.

A line starts at a side of its source, or forks from another line of that source. It ends at a side
of its target, or joins another line to that target. Otherwise lines only cross, and no line is
joined before it forks, so that none shows a false path.

Graphviz's own right-angled edges run through titles and over each other, and crash on some graphs.
"""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, field
from itertools import pairwise

from modelviz.layout.lanes import ARROW_ROOM, Lanes
from modelviz.layout.scene import Point, Rect
from modelviz.layout.way_search import BEND, DOWN, End, Cell, Heading, Search, Stops
from modelviz.view.records import Link

Sides = Mapping[Heading, float]
"""The sides of a box that a line may use, each by the way out of it, with a cost."""

_JOIN, _JOIN_ANOTHER_STYLE, _OFF_CENTRE = 70, 300, 10
"""What each costs, in points of line."""
_SHARED = 0.5
"""What a point of line costs where another line has been drawn already."""
_CORNER, _SAME_PLACE = 6.5, 0.6
"""No line turns into a box nearer to its corner than the first. Less than the second is unseen."""
_NEAR = 30
"""A way may turn at every lane that is this near to one of its ends."""
_SEARCHES = (((120, 16), 1.1, 3000), ((120, 16), 3, 4000), ((400, 400), 3, 20_000))
"""Each is tried if the one before fails: how many other lanes of each axis the way may turn at,
the search's haste, and its most steps."""


@dataclass(slots=True)
class Line:
    points: list[Point]
    forks: list[Point] = field(default_factory=list)
    """Where it leaves another line from its source."""
    joinable_from: float = 0
    """How far along it the last line leaves it."""
    forkable_to: float = math.inf
    """How far along it the first line joins it."""


class Router:
    def __init__(
        self, boxes: Mapping[str, Rect], anchors: Mapping[str, float], lanes: Lanes
    ) -> None:
        self._boxes, self._anchors, self._lanes = boxes, anchors, lanes
        self.lines: dict[Link, Line] = {}
        self._leaving: dict[str, list[Link]] = defaultdict(list)
        self._entering: dict[str, list[Link]] = defaultdict(list)
        self._taken: set[Point] = set()
        """The ends of all lines."""

    def lay_straight(self, link: Link) -> None:
        """Lays it straight along the flow or straight across it, if there is such a way."""
        source, target = self._boxes[link.source], self._boxes[link.target]
        axis = int(source.bottom < target.top or target.bottom < source.top)
        lower = min(link[:2], key=lambda name: self._boxes[name].height)
        middle = self._middle(link.source if axis else lower, axis)
        numbers = self._lanes.between(1 - axis, middle - _SAME_PLACE, middle + _SAME_PLACE)
        is_onward = source[axis] < target[axis]
        start, end = source[axis + 2 * is_onward], target[axis + 2 * (not is_onward)]
        for number in numbers:
            place = self._lanes.places[1 - axis][number]
            points = [_point(axis, start, place), _point(axis, end, place)]
            is_met = all(number in self._facing(name, axis, 3 + 2 * axis) for name in link[:2])
            is_free = self._taken.isdisjoint(points) and self._lanes.is_free(
                (axis, number), start, end, 2
            )
            if is_met and is_free and link.source != link.target:
                return self._lay(link, Line(points), points)

    def lay(self, link: Link, leaving: Sides, entering: Sides, frames: Set[str]) -> None:
        """Lays it the cheapest way, if there is any. It should enter no frame but `frames`."""
        for counts, haste, most_steps in _SEARCHES:
            stops = self._stops(link, 0, counts[0]), self._stops(link, 1, counts[1])
            starts = [*self._ports(link.source, leaving, stops), *self._forks(link, leaving, stops)]
            ports = self._ports(link.target, entering, stops)
            goals = [port._replace(heading=(port.heading[0], -port.heading[1])) for port in ports]
            goals += self._joins(link, stops)
            if way := Search(self._lanes, stops, frames).cheapest(starts, goals, haste, most_steps):
                return self._take(link, *way)

    def _take(self, link: Link, start: End, cells: list[Point], end: End) -> None:
        line = Line(_corners([*start.points, *cells, *end.points]))
        if start.shares:
            other, distance = start.shares
            line.forks, line.joinable_from = cells[:1], distance
            other.joinable_from = max(other.joinable_from, distance)
        if end.shares:
            other, distance = end.shares
            line.forkable_to = _length([*start.points, *cells])
            other.forkable_to = min(other.forkable_to, distance)
        self._lay(link, line, line.points)

    def _lay(self, link: Link, line: Line, points: list[Point]) -> None:
        self.lines[link] = line
        self._leaving[link.source].append(link)
        self._entering[link.target].append(link)
        self._taken |= {points[0], points[-1]}
        for start, end in pairwise(points):
            self._lanes.occupy(start, end)

    def _stops(self, link: Link, axis: int, count: int) -> list[int]:
        lanes, total = self._lanes, len(self._lanes.places[axis])
        found = {*range(0, total, max(1, total // count)), total - 1}
        for box in (self._boxes[link.source], self._boxes[link.target]):
            found.update(lanes.between(axis, box[axis] - _NEAR, box[axis + 2] + _NEAR))
        for other in (*self._leaving[link.source], *self._entering[link.target]):
            found.update(bisect_left(lanes.places[axis], p[axis]) for p in self.lines[other].points)
        return sorted(found - {total})

    def _middle(self, name: str, axis: int) -> float:
        """Where a line along an axis best meets a box."""
        return self._anchors[name] if axis else self._boxes[name].centre[1]

    def _facing(self, name: str, axis: int, corner: float) -> range:
        """The lanes of an axis that meet a box, clear of its corners. A circle has only one."""
        box, middle = self._boxes[name], self._middle(name, axis)
        corner = math.inf if math.isclose(box.width, box.height) else corner
        low = min(box[1 - axis] + corner, middle - _SAME_PLACE)
        high = max(box[3 - axis] - corner, middle + _SAME_PLACE)
        return self._lanes.between(1 - axis, low, high)

    def _ports(self, name: str, sides: Sides, stops: Stops) -> Iterator[End]:
        """The free places on a box's outline, each with the first crossing of lanes outside."""
        lanes, box = self._lanes, self._boxes[name]
        for (axis, sign), cost in sides.items():
            edge, places = box[axis + 1 + sign], lanes.places[axis]
            gap = 2.5 if (axis, sign) == DOWN else ARROW_ROOM
            outside = bisect_right(places, edge + sign * gap) - (sign < 0)
            for number in self._facing(name, axis, _CORNER) if 0 <= outside < len(places) else ():
                place = lanes.places[1 - axis][number]
                point, off = _point(axis, edge, place), abs(place - self._middle(name, axis))
                is_free = lanes.is_free((axis, number), edge, places[outside], 1)
                if (
                    is_free
                    and point not in self._taken
                    and not lanes.closed[axis, number] >> outside & 1
                ):
                    extra = (off > _SAME_PLACE) * (_OFF_CENTRE + 1.1 * off)
                    extra += abs(places[outside] - edge) + (box[axis + 2] - box[axis]) / 2
                    cell = bisect_left(stops[axis], outside), bisect_left(stops[1 - axis], number)
                    yield End(cell[:: 1 - 2 * axis], (axis, sign), cost + extra, (point,))

    def _forks(self, link: Link, leaving: Sides, stops: Stops) -> Iterator[End]:
        """A fork costs a bend, except where there is one already, or straight on at a corner."""
        lines = [self.lines[other] for other in self._leaving[link.source]]
        known = {point for line in lines for point in line.forks}
        for line in lines:
            if (side := leaving.get(_heading(*line.points[:2]))) is None:
                continue
            for cell, point, heading, count, distance in self._along(line, stops):
                if distance < line.forkable_to:
                    cost, shares = side + _SHARED * distance, (line, distance)
                    points, bend = tuple(line.points[:count]), BEND * (point not in known)
                    for sign in (1, -1):
                        yield End(cell, (1 - heading[0], sign), cost + bend, points, shares)
                    if point == line.points[count]:
                        yield End(cell, heading, cost, points, shares)

    def _joins(self, link: Link, stops: Stops) -> Iterator[End]:
        """Saved activations are many, and gather in one line as soon as they can."""
        for other in self._entering[link.target]:
            line = self.lines[other]
            is_alike = (other.loop, other.is_saved, other.tone) == (
                link.loop,
                link.is_saved,
                link.tone,
            )
            cost = _JOIN * (not link.is_saved) if is_alike else _JOIN_ANOTHER_STYLE
            length = _length(line.points)
            for cell, _, heading, count, distance in self._along(line, stops):
                if distance > line.joinable_from:
                    total = cost + (length - distance) * (not link.is_saved)
                    yield End(cell, heading, total, tuple(line.points[count:]), (line, distance))

    def _along(self, line: Line, stops: Stops) -> Iterator[tuple[Cell, Point, Heading, int, float]]:
        """Each stop on a line: its cell and point, the heading, the corners before, the distance."""
        lanes, done, last = self._lanes, 0.0, _length(line.points) - ARROW_ROOM
        for count, (start, end) in enumerate(pairwise(line.points), 1):
            axis, _ = heading = _heading(start, end)
            place = start[1 - axis]
            across = bisect_left(stops[1 - axis], bisect_left(lanes.places[1 - axis], place))
            numbers = lanes.between(axis, *sorted((start[axis], end[axis])))
            for index in range(
                *(bisect_left(stops[axis], n) for n in (numbers.start, numbers.stop))
            ):
                at = lanes.places[axis][stops[axis][index]]
                distance = done + abs(at - start[axis])
                if max(done, 2.5) < distance <= last:
                    cell = (across, index) if axis else (index, across)
                    yield cell, _point(axis, at, place), heading, count, distance
            done += abs(end[axis] - start[axis])


def _point(axis: int, along: float, across: float) -> Point:
    return (across, along) if axis else (along, across)


def _heading(start: Point, end: Point) -> Heading:
    axis = int(start[0] == end[0])
    return axis, 1 if start[axis] < end[axis] else -1


def _length(points: list[Point]) -> float:
    return sum(math.dist(*pair) for pair in pairwise(points))


def _corners(points: list[Point]) -> list[Point]:
    points = [b for a, b in pairwise([None, *points]) if b and a != b]
    triples = zip(points, points[1:], points[2:], strict=False)
    return [points[0], *(b for a, b, c in triples if a[0] != c[0] and a[1] != c[1]), points[-1]]
