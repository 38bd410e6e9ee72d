"""The lanes between placed boxes, and the cheapest way along them from one box to another.

Graphviz's own right-angled edges run through titles and over each other, and crash on some graphs.
"""

import heapq
import math
from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Iterator, Mapping, Set
from itertools import count, pairwise, product
from typing import NamedTuple

from modelviz.layout.scene import Point, Rect
from modelviz.view.records import Link

Cell = tuple[int, int]
"""A crossing of two lanes. As a heading, it is a step to the next."""
DOWN, UP, LEFT, RIGHT = (0, 1), (0, -1), (-1, 0), (1, 0)

_BEND, _CROSSING, _SHARED_PORT, _OFF_CENTRE = 24, 60, 70, 10
"""What each costs, in points of line."""
_ASTRAY, _ALONG_A_FRAME, _ALONG_KIN = 4, 3, 0.5
"""The factor on the length of a line in a frame that it has no business in, just beside the
outline of any, and on the way that another line from its source has taken."""
_CLEARANCE = Rect(4, 5.5, 4, 2.5)
"""No line runs nearer to a box than this. Above it, there must be room for an arrow."""
_MOST_STEPS = 60_000
"""A search that takes longer has been walled in."""


class _Port(NamedTuple):
    point: Point
    """On the box's outline."""
    cell: Cell
    """The first crossing of lanes outside the box."""
    heading: Cell
    cost: float


class Router:
    def __init__(
        self,
        boxes: Mapping[str, Rect],
        anchors: Mapping[str, float],
        frames: Mapping[str, Rect],
        texts: list[Rect],
        bounds: Rect,
        pitch: float,
    ) -> None:
        """No line leaves `bounds`, or crosses a box or a text. Lanes are `pitch` apart or more."""
        self._boxes, self._anchors = boxes, anchors
        rects = sorted(boxes.values(), key=lambda rect: -rect.height)
        sides = [x for rect in rects for x in (rect.left - 8, rect.right + 8)]
        self.xs = _lanes([*anchors.values()], sides, bounds.left, bounds.right, pitch)
        middles, tops = [rect.centre[1] for rect in rects], [rect.top - 7 for rect in rects]
        self.ys = _lanes(middles, tops, bounds.top, bounds.bottom, pitch)
        self._blocked: dict[Cell, str] = {}
        for name, (left, top, right, bottom) in boxes.items():
            near = _CLEARANCE
            room = Rect(left - near.left, top - near.top, right + near.right, bottom + near.bottom)
            self._blocked |= dict.fromkeys(self._cells(room), name)
        for text in texts:
            self._blocked |= dict.fromkeys(self._cells(text.grown(1.5, 1)), "")
        self._frames: dict[int, list[tuple[str, Rect]]] = defaultdict(list)
        """By row."""
        for name, rect in frames.items():
            for row in range(
                bisect_left(self.ys, rect.top - 3), bisect_right(self.ys, rect.bottom + 6)
            ):
                self._frames[row].append((name, rect))
        self._users: dict[object, list[Link]] = defaultdict(list)
        """By cell, by pair of cells, and by port."""
        self.forks: dict[Link, list[Point]] = defaultdict(list)
        """Where each line leaves another from its source."""
        self.steps = 0

    def straight(self, link: Link) -> list[Point] | None:
        """The way straight along the flow or straight across it, if there is one and it is free."""
        source, target = self._boxes[link.source], self._boxes[link.target]
        is_apart = source.bottom < target.top or target.bottom < source.top
        if is_apart:
            x = self._anchors[link.source]
            is_under = target.left + 5 < x < target.right - 5
            if abs(x - self._anchors[link.target]) > 0.6 and not is_under:
                return None
            ends = (
                (source.bottom, target.top)
                if source.top < target.top
                else (source.top, target.bottom)
            )
            start, end = (x, ends[0]), (x, ends[1])
        else:
            y = min(source, target, key=lambda rect: rect.height).centre[1]
            ends = (
                (source.right, target.left)
                if source.left < target.left
                else (source.left, target.right)
            )
            start, end = (ends[0], y), (ends[1], y)
        cells = list(
            self._cells(Rect.around([Rect(*start, *start), Rect(*end, *end)]).grown(0.56, 0.56))
        )
        if any(self._blocked.get(cell, link.source) not in link[:2] for cell in cells):
            return None
        places = [start, end, *(tuple(sorted(pair)) for pair in pairwise(cells))]
        if any(self._users.get(place) for place in places) or link.source == link.target:
            return None
        for place in (*places, *cells):
            self._users[place].append(link)
        return [start, end]

    def route(
        self, link: Link, leaving: dict[Cell, float], entering: dict[Cell, float], frames: Set[str]
    ) -> list[Point] | None:
        """The cheapest way, by A*, if there is any.

        It may use the sides in `leaving` and `entering`, at those costs, and should enter no frame
        but those in `frames`.
        """
        goals = defaultdict(list)
        for side, cost in entering.items():
            for port in self._ports(link.target, side, cost):
                goals[port.cell].append(port)
        goal, ticks = self._boxes[link.target], count()

        def left_to_go(cell: Cell) -> float:
            x, y = self.xs[cell[0]], self.ys[cell[1]]
            return max(goal.left - x, x - goal.right, 0) + max(goal.top - y, y - goal.bottom, 0)

        # A trail is (cell, the trail before it), back to the port that it left by.
        queue: list[tuple[float, int, float, Cell, tuple, _Port | None]] = []
        for side, cost in leaving.items():
            for port in self._ports(link.source, side, cost):
                total = port.cost + self._port_sharing(port, link)
                heapq.heappush(queue, (total, next(ticks), total, side, (port.cell, port), None))
        seen: set[tuple[Cell, Cell]] = set()
        while queue and len(seen) < _MOST_STEPS:
            _, _, cost, heading, trail, end = heapq.heappop(queue)
            if cost == math.inf:
                break
            if end:
                return self._take(link, *_unwound(trail), end)
            if (trail[0], heading) in seen:
                continue
            seen.add((trail[0], heading))
            self.steps += 1
            for port in goals.get(trail[0], ()):
                turns = (-port.heading[0], -port.heading[1]) != heading
                if port.heading != heading and (not turns or self._may_turn(trail[0], link)):
                    total = cost + port.cost + _BEND * turns + self._port_sharing(port, link)
                    heapq.heappush(queue, (total, next(ticks), total, heading, trail, port))
            for cell, way, step in self._steps(trail[0], heading, link, frames):
                if (cell, way) not in seen:
                    entry = next(ticks), cost + step, way, (cell, trail), None
                    heapq.heappush(
                        queue, (cost + step + left_to_go(cell) * self._haste(link), *entry)
                    )
        return None

    def _haste(self, link: Link) -> float:
        """The factor on the distance left. Above 1 the search is shorter, the way a bit longer."""
        return _ALONG_KIN if self.steps < 4 * _MOST_STEPS else 1.2

    def _may_turn(self, cell: Cell, link: Link) -> bool:
        """Two corners that touch look like a crossing."""
        return _may_share(self._users.get(cell, []), link)

    def _steps(
        self, at: Cell, heading: Cell, link: Link, frames: Set[str]
    ) -> Iterator[tuple[Cell, Cell, float]]:
        turns = [(heading[1], heading[0]), (-heading[1], -heading[0])]
        for way in (heading, *turns) if self._may_turn(at, link) else (heading,):
            cell = column, row = at[0] + way[0], at[1] + way[1]
            if cell in self._blocked or not (
                0 <= column < len(self.xs) and 0 <= row < len(self.ys)
            ):
                continue
            x, y = self.xs[column], self.ys[row]
            cost = abs(x - self.xs[at[0]]) + abs(y - self.ys[at[1]])
            for name, (left, top, right, bottom) in self._frames.get(row, ()):
                if left - 3 < x < right + 6:
                    is_along = (
                        not top + 3 < y < bottom - 3 if way[0] else not left + 3 < x < right - 3
                    )
                    cost *= _ALONG_A_FRAME if is_along else 1 if name in frames else _ASTRAY
            if others := self._users.get(cell):
                sharers = self._users.get((min(at, cell), max(at, cell)))
                if sharers and not _may_share(sharers, link):
                    continue
                if sharers:
                    cost *= _ALONG_KIN if sharers[0].source == link.source else 1.15
                cost += _CROSSING * (not _may_share(others, link))
            yield cell, way, cost + _BEND * (way != heading)

    def _port_sharing(self, port: _Port, link: Link) -> float:
        if not (others := self._users.get(port.point)):
            return 0 if self._may_turn(port.cell, link) else _CROSSING
        is_same_way = all(
            (other.source == link.source) or other.target == link.target for other in others
        )
        if not is_same_way or not _may_share(others, link):
            return math.inf
        return 0 if others[0].source == link.source else _SHARED_PORT

    def _ports(self, name: str, side: Cell, cost: float) -> Iterator[_Port]:
        """Where a line may meet one side of a box."""
        box, is_vertical = self._boxes[name], not side[0]
        lanes, crossing = (self.xs, self.ys) if is_vertical else (self.ys, self.xs)
        middle = self._anchors[name] if is_vertical else box.centre[1]
        low, high = (box.left, box.right) if is_vertical else (box.top, box.bottom)
        edge = {DOWN: box.bottom, UP: box.top, LEFT: box.left, RIGHT: box.right}[side]
        gap = {DOWN: _CLEARANCE.bottom, UP: _CLEARANCE.top}.get(side, 5.5)
        is_after = sum(side) > 0
        outside = (
            bisect_right(crossing, edge + gap)
            if is_after
            else bisect_left(crossing, edge - gap) - 1
        )
        first, last = min(low + 6.5, middle - 0.6), max(high - 6.5, middle + 0.6)
        for lane in range(bisect_left(lanes, first), bisect_right(lanes, last)):
            cell = (lane, outside) if is_vertical else (outside, lane)
            if 0 <= outside < len(crossing) and cell not in self._blocked:
                off = abs(lanes[lane] - middle)
                along = lanes[lane] if off > 0.6 else middle
                extra = (off > 0.6) * (_OFF_CENTRE + 1.1 * off) + abs(crossing[outside] - edge)
                extra += (box.height if is_vertical else box.width) / 2
                yield _Port(
                    (along, edge) if is_vertical else (edge, along), cell, side, cost + extra
                )

    def _take(self, link: Link, start: _Port, cells: list[Cell], end: _Port) -> list[Point]:
        steps = [tuple(sorted(pair)) for pair in pairwise(cells)]
        places = [start.point, *steps, end.point]
        is_shared = [any(k.source == link.source for k in self._users.get(p, ())) for p in places]
        for cell, (before, after) in zip(cells, pairwise(is_shared), strict=True):
            if before and not after:
                self.forks[link].append((self.xs[cell[0]], self.ys[cell[1]]))
        for place in (*places, *cells):
            self._users[place].append(link)
        ends = [
            (self.xs[port.cell[0]], port.point[1])
            if port.heading[1]
            else (port.point[0], self.ys[port.cell[1]])
            for port in (start, end)
        ]
        points = [ends[0], *((self.xs[i], self.ys[j]) for i, j in cells), ends[1]]
        triples = zip(points, points[1:], points[2:], strict=False)
        return [ends[0], *(b for a, b, c in triples if a[0] != c[0] and a[1] != c[1]), ends[1]]

    def _cells(self, rect: Rect) -> Iterator[Cell]:
        columns = range(bisect_left(self.xs, rect.left), bisect_right(self.xs, rect.right))
        return product(
            columns, range(bisect_left(self.ys, rect.top), bisect_right(self.ys, rect.bottom))
        )


def _may_share(others: list[Link], link: Link) -> bool:
    """Lines may share a way from one source, or to one target: that shows no false path."""
    same_source = all(other.source == link.source for other in others)
    return same_source or all(other.target == link.target for other in others)


def _unwound(trail: tuple) -> tuple[_Port, list[Cell]]:
    cells = []
    while not isinstance(trail, _Port):
        cell, trail = trail
        cells.append(cell)
    return trail, cells[::-1]


def _lanes(
    needed: list[float], wanted: list[float], low: float, high: float, pitch: float
) -> list[float]:
    """Every needed lane, each wanted one that is not too near another, and more in the gaps."""
    lanes: list[float] = []
    for group, gap in ((needed, 0.55), ([*wanted, low, high], 0.8 * pitch)):
        for lane in (lane for lane in group if low <= lane <= high):
            index = bisect_left(lanes, lane)
            if all(abs(lane - other) > gap for other in lanes[max(index - 1, 0) : index + 1]):
                insort(lanes, lane)
    parts = ((a, b, max(1, int((b - a) / pitch))) for a, b in pairwise(lanes))
    return [*(a + (b - a) * i / n for a, b, n in parts for i in range(n)), *lanes[-1:]]
