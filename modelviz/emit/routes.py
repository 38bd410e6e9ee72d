"""Gives a placed picture its right-angled lines, and each frame a free spot for its title."""

import math
from typing import NamedTuple

from modelviz.emit.grid import Grid, Point
from modelviz.emit.placement import Rect
from modelviz.emit.plan import Line, Plan
from modelviz.ir.traverse import around

_RADIUS, _ARROW, _INSET = 5, 5.5, 7


class Routed(NamedTuple):
    rects: dict[str, Rect]
    titles: dict[str, Rect]
    paths: dict[Line, list[Point]]


def route(plan: Plan, rects: dict[str, Rect]) -> Routed | None:
    """Straight lines come first, then titles, then the other lines from short to long.

    None if some line has no way of its own.
    """
    top = rects[plan.picture.id].high

    def turned(point: Point) -> Point:  # To the grid's terms and back: it is its own inverse.
        return point[::-1] if plan.direction == "LR" else (point[0], top - point[1])

    def turned_rect(rect: Rect) -> Rect:
        (x0, y0), (x1, y1) = turned((rect.left, rect.low)), turned((rect.right, rect.high))
        return Rect(min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1))

    boxes = {name: turned_rect(rects[name]) for name in plan.nodes}
    areas = {part.id: turned_rect(rects[part.id]) for part in plan.picture.walk()}
    grid = Grid(boxes, areas, spare=3 + min(sum(line.weight == 1 for line in plan.lines), 24))
    paths = {}
    for line in sorted(plan.lines, key=lambda line: -line.weight):
        if path := grid.straight(line):
            paths[line] = list(map(turned, path))
    titles = {
        part.id: _title(rects[part.id], plan.sizes[part.id], list(paths.values()))
        for part in list(plan.picture.walk())[1:]
    }
    titles[plan.picture.id] = _heading(plan, rects)
    for title in titles.values():
        grid.avoid(turned_rect(title))

    def urgency(line: Line) -> tuple[bool, bool, bool, bool, float]:
        """A stub has one good way, and a dot or a circle has few ports."""
        leaves, enters = (plan.labels[end].form in ("dot", "circle") for end in line[:2])
        is_stub = plan.nodes[line.source].kind == "stub"
        length = math.dist(boxes[line.source].centre, boxes[line.target].centre)
        return not is_stub, not enters, not leaves, line.style != "plain", length

    for line in sorted((line for line in plan.lines if line not in paths), key=urgency):
        first, second = ([g.id for g in around(end, plan.home)] for end in line[:2])
        common = [name for name in first if name in second]
        frames = {*first, *second} - set(common[1:])
        if not (path := grid.route(line, frames)):
            return None
        paths[line] = list(map(turned, path))
    page = rects[plan.picture.id]
    xs, ys = zip(
        page[:2], page[2:], *(point for path in paths.values() for point in path), strict=True
    )
    page = Rect(min(xs), min(ys), max(xs), max(ys))
    return Routed(rects | {plan.picture.id: page}, titles, paths)


def _title(frame: Rect, size: Point, straight: list[list[Point]]) -> Rect:
    """At the top left, or else just right of a line that is in the way."""
    width, height = size
    high = frame.high - 4
    taken = sorted(
        a[0] for a, b in straight if a[0] == b[0] and b[1] < high and a[1] > high - height
    )
    for left in [frame.left + _INSET, *(x + _INSET for x in taken if x > frame.left)]:
        if left + width <= frame.right and not any(left - 2 < x < left + width - 8 for x in taken):
            return Rect(left, high - height, left + width, high)
    return Rect(frame.left + _INSET, high - height, frame.left + _INSET + width, high)


def _heading(plan: Plan, rects: dict[str, Rect]) -> Rect:
    """Above the main path."""
    page, (width, height) = rects[plan.picture.id], plan.sizes[plan.picture.id]
    x = page.centre[0]
    if plan.groups and plan.direction == "TB":
        x = rects[next(iter(plan.groups))].centre[0]
    x = min(max(x, page.left + width / 2), page.right - width / 2)
    return Rect.at(x, page.high - height / 2, width, height)


def spline(path: list[Point], has_arrow: bool) -> str:
    """A path as Graphviz's `pos`: Bézier curves, with rounded corners, and the arrow's tip."""
    tip = path[-1]
    end = _towards(tip, path[-2], _ARROW, 1) if has_arrow else tip
    path = [*path[:-1], end]
    points = [path[0]]
    for before, corner, after in zip(path, path[1:], path[2:], strict=False):
        into, out = _towards(corner, before, _RADIUS), _towards(corner, after, _RADIUS)
        points += [points[-1], into, into, corner, corner, out]
    points += [points[-1], end, end]
    texts = [f"{x:.2f},{y:.2f}" for x, y in (tip, *points)]
    return " ".join([f"e,{texts[0]}"] * has_arrow + texts[1:])


def _towards(start: Point, goal: Point, distance: float, at_most: float = 0.5) -> Point:
    share = min(distance / (math.dist(start, goal) or 1), at_most)
    return start[0] + (goal[0] - start[0]) * share, start[1] + (goal[1] - start[1]) * share
