"""Finds the cheapest right-angled way along the lanes, by A*."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence, Set
from functools import cache, reduce
from heapq import heappop, heappush
from itertools import count
from operator import or_
from typing import Any, NamedTuple

from modelviz.layout.routing.lanes import Lane, Lanes
from modelviz.layout.scene import Point

Heading = tuple[int, int]
"""An axis, and 1 or -1 for the way along it."""
DOWN, UP, LEFT, RIGHT = (1, 1), (1, -1), (0, -1), (0, 1)
_WAYS_ON = {h: ((1 - h[0], 1), (1 - h[0], -1), h) for h in (DOWN, UP, LEFT, RIGHT)}
Stops = tuple[Sequence[int], Sequence[int]]
"""For each axis, the numbers of the places at which a way may turn."""
Cell = tuple[int, int]
"""A crossing of two lanes, by its places among the stops of a search."""

BEND, _CROSSING = 24, 80
"""What each costs, in points of line."""
_ASTRAY, _ALONG_AN_OUTLINE = 3, 2
"""What a point of line costs more in a frame where it has no business, or beside any outline."""


class End(NamedTuple):
    """A place where a way may start or end."""

    cell: Cell
    heading: Heading
    """In which the line moves there."""
    cost: float
    points: tuple[Point, ...]
    """The line up to the cell, or on from it."""
    shares: Any = None
    """The line that it forks from or joins, if it does, and how far along that it lies."""


class Way(NamedTuple):
    start: End
    points: list[Point]
    """Of each cell on it."""
    end: End
    cost: float


class Search:
    def __init__(self, lanes: Lanes, stops: Stops, frames: Set[str]) -> None:
        """A way turns only at `stops`, and has business only in `frames`."""
        self._lanes, self._stops, self._frames = lanes, stops, frames
        self._places = [[lanes.places[axis][number] for number in stops[axis]] for axis in (0, 1)]
        self._astray = cache(self._in_other_frames)

    def cheapest(
        self, starts: list[End], goals: list[End], haste: float, most_steps: int
    ) -> Way | None:
        """The way from one of the starts to one of the goals, if it finds any.

        With a `haste` above 1 the search is shorter, and the way may be a little dearer.
        """
        if not (starts and goals):
            return None
        estimate, ends = self._estimator(starts[0].cell, goals, haste), defaultdict(list)
        for goal in goals:
            ends[goal.cell].append(goal)
        ticks = count(0, -1)  # Of equally promising ways, the latest goes on.
        # A trail is a cell and the trail before it, back to the start.
        queue: list[tuple[float, int, float, Heading, tuple, End | None]] = sorted(
            (
                s.cost + estimate(s.cell, s.heading),
                next(ticks),
                s.cost,
                s.heading,
                (s.cell, s),
                None,
            )
            for s in starts
        )
        seen: set[tuple[Cell, Heading]] = set()
        while queue and len(seen) < most_steps:
            _, _, cost, heading, trail, end = heappop(queue)
            if end:
                return Way(*_unwound(trail, self._places), end, cost)
            if ((at := trail[0]), heading) in seen:
                continue
            seen.add((at, heading))
            is_fork = isinstance(trail[1], End) and trail[1].shares
            for goal in () if is_fork else ends.get(at, ()):
                if goal.heading == heading or goal.heading[0] != heading[0]:
                    total = cost + goal.cost + BEND * (goal.heading != heading)
                    heappush(queue, (total, next(ticks), total, heading, trail, goal))
            for way in (heading,) if is_fork else _WAYS_ON[heading]:
                cell = (at[0], at[1] + way[1]) if way[0] else (at[0] + way[1], at[1])
                if (cell, way) not in seen and (step := self._step_cost(at, way)):
                    total = cost + step + BEND * (way != heading)
                    promise = total + estimate(cell, way)
                    heappush(queue, (promise, next(ticks), total, way, (cell, trail), None))
        return None

    def _step_cost(self, at: Cell, heading: Heading) -> float | None:
        """Of the way on to the next stop; None if that is closed."""
        lanes, (axis, sign) = self._lanes, heading
        stops, here = self._stops[axis], at[axis]
        if not 0 <= here + sign < len(stops):
            return None
        lane, first, last = (
            (axis, self._stops[1 - axis][at[1 - axis]]),
            stops[here],
            stops[here + sign],
        )
        size = abs(last - first)
        step = ((1 << size) - 1) << (first + 1 if sign > 0 else last)
        if lanes.closed[lane] & step:
            return None
        extra = _ASTRAY * (self._astray(lane) & step).bit_count()
        extra += _ALONG_AN_OUTLINE * (lanes.outlines[lane] & step).bit_count()
        length = abs(self._places[axis][here + sign] - self._places[axis][here])
        return length * (1 + extra / size) + _CROSSING * (lanes.crossed[lane] & step).bit_count()

    def _in_other_frames(self, lane: Lane) -> int:
        frames = self._lanes.frames.get(lane, ())
        return reduce(or_, (mask for name, mask in frames if name not in self._frames), 0)

    def _estimator(
        self, origin: Cell, goals: list[End], haste: float
    ) -> Callable[[Cell, Heading], float]:
        """What is left to pay if nothing is in the way, for the likeliest goal of each side."""
        xs, ys = self._places

        def promise(goal: End) -> float:
            (column, row), (x, y) = goal.cell, origin
            return goal.cost + abs(xs[column] - xs[x]) + abs(ys[row] - ys[y])

        ranked = sorted(goals, key=promise)
        sides = {(goal.heading, bool(goal.shares)): goal for goal in reversed(ranked)}
        likely = [
            (xs[goal.cell[0]], ys[goal.cell[1]], *goal.heading, goal.cost)
            for goal in sides.values()
            if promise(goal) < promise(ranked[0]) + 3 * BEND
        ]

        def estimate(cell: Cell, heading: Heading) -> float:
            (axis, sign), least = heading, math.inf
            for x, y, last_axis, last_sign, cost in likely:
                dx, dy = x - xs[cell[0]], y - ys[cell[1]]
                ahead, aside = (dy * sign, dx) if axis else (dx * sign, dy)
                if last_axis != axis:
                    bends = 1 if ahead >= 0 <= aside * last_sign else 3
                else:
                    bends = 2 if last_sign != sign else 4 if ahead < 0 else 2 * (aside != 0)
                least = min(least, cost + haste * (abs(dx) + abs(dy)) + BEND * bends)
            return least

        return estimate


def _unwound(trail: Any, places: list[list[float]]) -> tuple[End, list[Point]]:
    points = []
    while not isinstance(trail, End):
        (column, row), trail = trail
        points.append((places[0][column], places[1][row]))
    return trail, points[::-1]
