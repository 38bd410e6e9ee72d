"""Gives each link of a placed panel its right-angled line."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from modelviz.layout.edge_router import DOWN, LEFT, RIGHT, UP, Cell, Router
from modelviz.layout.looks import BADGE
from modelviz.layout.placement import Placement
from modelviz.layout.scene import Point, Rect
from modelviz.view.records import Form, Link

SPARE = 4
"""How far beyond its boxes the lines of a panel may go."""
_PITCHES = (4.2, 4.2, 2.6, 1.8)
"""Between lanes, in each try. A try begins with the lines that found no way in the one before."""
_MOST_STEPS = 1_200_000
"""Of search in one panel, which is a few seconds. Lines that are left then go straight."""


class Line(NamedTuple):
    points: list[Point]
    forks: list[Point]
    """Where it leaves another line from its source."""


def lines_of(placement: Placement, obstacles: Sequence[Rect] = ()) -> dict[Link, Line]:
    """A link that has no right-angled way gets a straight line, and changes no other."""
    flow, boxes = placement.flow, placement.boxes
    bounds = Rect(0, 0, placement.breadth, placement.length).grown(SPARE, SPARE)
    texts = [*placement.titles.values(), *placement.shapes.values(), *_badges(placement)]
    texts += obstacles

    def urgency(link: Link) -> tuple[bool, bool, bool, float]:
        """A circle has few ports, and a residual has its lane."""
        is_round = flow.all_boxes[link.target].form in (Form.SUM, Form.PRODUCT)
        length = math.dist(boxes[link.source].centre, boxes[link.target].centre)
        return bool(link.loop or link.is_saved), link not in flow.bypasses, not is_round, length

    order, steps = sorted(flow.links, key=urgency), 0
    in_line = [k for k in order if flow.next_in_line.get(k.source) == k.target and not k.loop]
    for pitch in _PITCHES:
        router = Router(boxes, placement.anchors, placement.frames, texts, bounds, pitch)
        paths: dict[Link, list[Point]] = {}
        for link in (
            *in_line,
            *(
                k
                for k in order
                if (not k.loop and k not in flow.bypasses) or _is_level(placement, k)
            ),
        ):
            if link not in paths and (link in in_line or _may_go_straight(placement, link)):
                paths |= {link: path} if (path := router.straight(link)) else {}
        for link in order:
            if link not in paths and steps + router.steps < _MOST_STEPS:
                paths |= {link: path} if (path := _route(router, placement, link)) else {}
        failed, steps = [link for link in order if link not in paths], steps + router.steps
        if not failed or steps >= _MOST_STEPS / 4:
            break
        order = [*failed, *(link for link in order if link in paths)]
    return {k: Line(paths.get(k) or _alone(boxes, k), router.forks[k]) for k in flow.links}


def _is_level(placement: Placement, link: Link) -> bool:
    first, second = placement.boxes[link.source], placement.boxes[link.target]
    return not link.loop and first.top < second.bottom and second.top < first.bottom


def _may_go_straight(placement: Placement, link: Link) -> bool:
    """Whether it is a level line, or the only line that leaves its source."""
    is_single = link.source not in placement.flow.next_in_line
    return _is_level(placement, link) or is_single


def _route(router: Router, placement: Placement, link: Link) -> list[Point] | None:
    flow = placement.flow
    source, target = (placement.column_of.get(end) for end in link[:2])
    onward = UP if source and source.is_upward else DOWN
    inward = DOWN if target and target.is_upward else UP
    is_round = flow.all_boxes[link.target].form in (Form.SUM, Form.PRODUCT)
    aside = 0 if is_round or source is not target or link.target in flow.in_line else 40
    leaving: dict[Cell, float] = {onward: 0, RIGHT: 45, LEFT: 46}
    entering: dict[Cell, float] = {inward: 0, RIGHT: aside, LEFT: aside + 1}
    if placement.arrangement.shares_rows and source is not target:
        is_down = flow.is_in_line(link) and bool(source and source.is_mirrored)
        leaving |= {RIGHT: 90 * is_down, LEFT: 90 * is_down}
    elif source is not target and flow.next_in_line.get(link.source) == link.target:
        entering |= {LEFT: 25 * (link.target not in flow.beside)}
    elif link in flow.bypasses:
        leaving, entering = {onward: 0, LEFT: 150}, {LEFT: 0, inward: 300, RIGHT: 300}
    elif link.loop:
        leaving, entering = {RIGHT: 0, onward: 30, LEFT: 60}, {RIGHT: 0, inward: 30, LEFT: 60}
    if link.source == link.target:
        leaving, entering = {RIGHT: 0, LEFT: 20}, {inward: 0}
    around = [[frame.id for frame in flow.around[end]] for end in link[:2]]
    return router.route(link, leaving, entering, {*around[0], *around[1]})


def _badges(placement: Placement) -> list[Rect]:
    found = []
    for name, rect in placement.boxes.items():
        if placement.style.look(placement.flow.all_boxes[name]).has_badge:
            is_sideways = placement.style.is_sideways
            corner = (
                (rect.left + 1, rect.bottom - 1) if is_sideways else (rect.right - 1, rect.top + 1)
            )
            found.append(Rect.at(corner, 2 * BADGE - 2, 2 * BADGE - 2))
    return found


def _alone(boxes: dict[str, Rect], link: Link) -> list[Point]:
    source, target = boxes[link.source], boxes[link.target]
    return [(source.centre[0], source.bottom), (target.centre[0], target.top)]
