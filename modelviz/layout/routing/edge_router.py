"""Lays lines between placed boxes, one after another.

A line starts at a side of its source, or forks from another line of that source. It ends at a side
of its target, or joins another line to that target. Otherwise lines only cross, and no line is
joined before it forks, so that none shows a false path. Only dense skips, which have none, may be.

Graphviz's own right-angled edges run through titles and over each other, and crash on some graphs.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from itertools import groupby, pairwise

from modelviz.layout.routing import line_ends
from modelviz.layout.routing.lanes import ABOVE_BOX, BESIDE_BOX, Lanes
from modelviz.layout.routing.line_ends import SAME_PLACE, Line, Sides, Target, length_of, point_at
from modelviz.layout.routing.way_search import DOWN, End, Search, Stops, Way
from modelviz.layout.scene import Point, Rect
from modelviz.view.records import Link

_JOIN, _ANOTHER_STYLE, _FORK_ANOTHER_VALUE, _SAME_AGAIN = 220, 400, 60, 90
"""What each costs, in points of line. A reader would rather count arrows."""
_APART, _CROWDED = 8, 22
"""Two ends that are nearer than this on a box read as one; and what that costs."""
_CORNERS = 3, 5
"""How near to a box's corner a straight line may meet it, across the flow and along it."""
_NEAR = 30
"""A way may turn at every lane that is this near to one of its boxes."""
_SEARCHES = (
    ((120, 16), 1.1, 6000),
    ((120, 16), 3, 4000),
    ((60, 24), 3, 40_000),
    ((400, 400), 12, 40_000),
)
"""Each is tried if the one before fails: at how many other places on each axis the way may turn,
the search's haste, and its most steps."""
_HASTY_SEARCHES = (((30, 8), 12, 3000), _SEARCHES[-1])


class Router:
    def __init__(
        self,
        boxes: Mapping[str, Target],
        lanes: Lanes,
        is_hasty: bool = False,
        gathered: Set[Link] = frozenset(),
    ) -> None:
        self._boxes, self._lanes, self._gathered = boxes, lanes, gathered
        self._searches = _HASTY_SEARCHES if is_hasty else _SEARCHES
        self.lines: dict[Link, Line] = {}
        self.cost = 0.0
        """Of all lines that are not straight."""
        self.has_crossings = False
        self._leaving: dict[str, list[Link]] = defaultdict(list)
        self._entering: dict[str, list[Link]] = defaultdict(list)
        self._taken: set[Point] = set()
        """The ends of all lines."""

    def lay_straight(self, link: Link, is_from_wide: bool = False) -> None:
        """Lays it straight along the flow or straight across it, if there is such a way. A line
        that `is_from_wide` keeps to the middle of its target, and not of its source."""
        lanes, boxes = self._lanes, [self._boxes[link.source], self._boxes[link.target]]
        source, target = (box.rect for box in boxes)
        axis = int(source.bottom < target.top or target.bottom < source.top)
        narrow = boxes[is_from_wide] if axis else min(boxes, key=lambda box: box.rect.height)
        middle = narrow.middle(axis)
        is_onward = source[axis] < target[axis]
        start, end = source[axis + 2 * is_onward], target[axis + 2 * (not is_onward)]
        for number in lanes.between(1 - axis, middle - SAME_PLACE, middle + SAME_PLACE):
            points = [point_at(axis, at, lanes.places[1 - axis][number]) for at in (start, end)]
            is_met = all(number in box.facing(lanes, axis, _CORNERS[axis]) for box in boxes)
            is_free = self._taken.isdisjoint(points) and lanes.is_free(
                (axis, number), start, end, 2
            )
            if is_met and is_free and link.source != link.target:
                return self._keep(link, Line(points))

    def lay_bus(self, bus: list[Link], passed: list[Rect], after: Mapping[str, str]) -> None:
        """Lays them along one lane left of the `passed` boxes, if that is free. Each forks above
        the box that stands straight `after` its source."""
        lanes, boxes, lines = self._lanes, self._boxes, {}
        x = lanes.nearest(0, min(rect.left for rect in passed) - BESIDE_BOX)
        for link in bus:
            source, target = boxes[link.source], boxes[link.target].rect
            start = lanes.nearest(0, source.anchor), source.rect.bottom
            top = lanes.nearest(1, boxes[after[link.source]].rect.top - ABOVE_BOX)
            y = lanes.nearest(1, target.centre[1])
            points = [start, (start[0], top), (x, top), (x, y), (target.left, y)]
            if not (start[1] < top < y and lanes.is_open(points[1:])):
                return
            is_first = link.source == bus[0].source  # Only its corner has no other value yet.
            forks = points[1 : 3 - is_first] + [points[3]] * (link.target != bus[-1].target)
            own = length_of(points[: 2 + is_first]) + SAME_PLACE
            lines[link] = Line(points, forks, math.inf, own)
        for link, line in lines.items():
            self._keep(link, line)

    def lay(
        self,
        link: Link,
        leaving: Sides,
        entering: Sides,
        frames: Set[str],
        foreign: Sequence[Rect] = (),
        homes: Sequence[Rect] = (),
    ) -> None:
        """Lays it the cheapest way, if there is any. It should enter no frame but `frames`, and
        start in all of its `homes`. It neither forks nor joins within the `foreign` frames."""

        def count_around(end: End, stops: Stops, rects: Sequence[Rect]) -> int:
            x, y = (self._place(end, stops, axis) for axis in (0, 1))
            return sum(r.left < x < r.right and r.top < y < r.bottom for r in rects)

        def outside(ends: Iterable[End], stops: Stops) -> Iterator[End]:
            return (end for end in ends if not (foreign and count_around(end, stops, foreign)))

        for counts, haste, most_steps in self._searches:
            stops = self._stops(link, 0, counts[0]), self._stops(link, 1, counts[1])
            starts = [*self._ports(link.source, self._own_sides(link, leaving), stops)]
            starts += outside(self._forks(link, leaving, stops), stops)
            at_home = [
                end for end in starts if homes and count_around(end, stops, homes) == len(homes)
            ]
            ports = self._ports(link.target, entering, stops)
            goals = [port._replace(heading=(port.heading[0], -port.heading[1])) for port in ports]
            goals += outside(self._joins(link, stops), stops)
            for some in filter(None, (at_home, starts)):
                if way := Search(self._lanes, stops, frames).cheapest(
                    some, goals, haste, most_steps
                ):
                    return self._take(link, way)

    def _own_sides(self, link: Link, sides: Sides) -> Sides:
        """Where a line with just its values leaves below, it would rather fork from that."""
        bottom = self._boxes[link.source].rect.bottom
        twins = (other for other in self._leaving[link.source] if other.values == link.values)
        has_twin = any(self.lines[other].points[0][1] == bottom for other in twins)
        return {s: cost + _SAME_AGAIN * (has_twin and s == DOWN) for s, cost in sides.items()}

    def _stops(self, link: Link, axis: int, count: int) -> list[int]:
        """Near its boxes, near the corners of their other lines, and at `count` even steps."""
        lanes, total = self._lanes, len(self._lanes.places[axis])
        found = {*range(0, total, max(1, total // count)), total - 1}
        for rect, _ in (self._boxes[link.source], self._boxes[link.target]):
            found.update(lanes.between(axis, rect[axis] - _NEAR, rect[axis + 2] + _NEAR))
        others = [
            self.lines[k] for k in (*self._leaving[link.source], *self._entering[link.target])
        ]
        for place in {point[axis] for line in others for point in line.points}:
            found.update(lanes.between(axis, place - _NEAR / 3, place + _NEAR / 3))
        return sorted(found)

    def _ports(self, name: str, sides: Sides, stops: Stops) -> Iterator[End]:
        ends = [self.lines[link].points[0] for link in self._leaving[name]]
        ends += (self.lines[link].points[-1] for link in self._entering[name])
        for port in line_ends.ports(self._boxes[name], sides, self._lanes, stops, ends):
            if port.points[0] not in self._taken:
                is_crowded = any(math.dist(port.points[0], end) < _APART for end in ends)
                yield port._replace(cost=port.cost + _CROWDED * is_crowded)

    def _forks(self, link: Link, sides: Sides, stops: Stops) -> Iterator[End]:
        """A line that carries other tensors leaves the box by itself if it can, unless it is one
        of many. So does one in another colour, which would cover the first."""
        costs = defaultdict(list)
        for other in self._leaving[link.source]:
            is_other = link.values.isdisjoint(other.values)
            cost, is_many = _FORK_ANOTHER_VALUE * is_other, link in self._gathered
            is_alike = link.tone == other.tone and (is_many or not is_other)
            costs[cost if is_alike else _ANOTHER_STYLE].append(self.lines[other])
        for cost, lines in sorted(costs.items()):
            for end in line_ends.forks(lines, sides, self._lanes, stops):
                yield end._replace(cost=end.cost + cost)

    def _joins(self, link: Link, stops: Stops) -> Iterator[End]:
        """Saved activations, and gathered lines, are many, and join as soon as they can. But a
        dotted line that ran against the flow would seem to feed what it passes."""
        top = self._boxes[link.source].rect.top if link.is_saved else -math.inf
        for other in self._entering[link.target]:
            is_alike = len({(k.loop, k.is_saved, k.tone) for k in (link, other)}) == 1
            alike = (0, 0) if link.is_saved or {link, other} <= self._gathered else (_JOIN, 0.5)
            cost, per_point = alike if is_alike else (_ANOTHER_STYLE, 1)
            ends = line_ends.joins(self.lines[other], cost, per_point, self._lanes, stops)
            yield from (end for end in ends if self._place(end, stops, 1) > top)

    def _place(self, end: End, stops: Stops, axis: int) -> float:
        return self._lanes.places[axis][stops[axis][end.cell[axis]]]

    def _take(self, link: Link, way: Way) -> None:
        start, points, end, cost = way
        line = Line(_corners([*start.points, *points, *end.points]))
        if start.shares:
            other, distance = start.shares
            line.forks, line.joinable_from = points[:1], distance
            other.joinable_from = max(other.joinable_from, distance)
        if end.shares:
            other, distance = end.shares
            line.forkable_to = length_of([*start.points, *points])
            other.forkable_to = min(other.forkable_to, distance)
        self.cost += cost
        self.has_crossings |= any(map(self._lanes.is_crossed, points, points[1:]))
        self._keep(link, line)

    def _keep(self, link: Link, line: Line) -> None:
        self.lines[link] = line
        self._leaving[link.source].append(link)
        self._entering[link.target].append(link)
        self._taken |= {line.points[0], line.points[-1]}
        for start, end in pairwise(line.points):
            self._lanes.occupy(start, end)


def _corners(points: list[Point]) -> list[Point]:
    points = [point for point, _ in groupby(points)]
    triples = zip(points, points[1:], points[2:], strict=False)
    return [points[0], *(b for a, b, c in triples if a[0] != c[0] and a[1] != c[1]), points[-1]]
