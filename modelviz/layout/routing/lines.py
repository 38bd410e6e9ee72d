"""Gives each link of a placed panel its right-angled line."""

import math
from collections.abc import Sequence

from modelviz.layout.looks import BADGE
from modelviz.layout.placing.placement import Placement
from modelviz.layout.placing.rows import descends
from modelviz.layout.routing.edge_router import Router
from modelviz.layout.routing.lanes import Lanes
from modelviz.layout.routing.line_ends import Line, Sides, Target
from modelviz.layout.routing.way_search import DOWN, LEFT, RIGHT, UP, Heading
from modelviz.layout.scene import Point, Rect
from modelviz.view.records import Form, FrameForm, Link
from modelviz.view.size_limit import tangled_count

SPARE = 4
"""How far beyond its boxes the lines of a panel may go, with their width."""
_BEYOND = SPARE - 0.6
_AFTER_SHAPE = 1.5
"""A line any nearer would look like a part of the closing bracket."""
_PITCHES = (4.2, 4.2, 2.6, 1.8)
"""Between lanes, in each try. A try begins with the lines that found no way in the one before."""
_MOST_TIDIED = 100
"""A panel with more links is no figure to print, and no second try is spent on its crossings."""
_MOST_TANGLED = 100
"""With more, wide lanes never suffice and careful searches take minutes."""


def lines_of(placement: Placement, obstacles: Sequence[Rect] = ()) -> dict[Link, Line]:
    """A link that has no right-angled way gets a straight line, and changes no other."""
    links = placement.flow.links
    order = sorted(links, key=lambda link: _urgency(placement, link, 1))
    is_tangled = tangled_count(links) > _MOST_TANGLED
    for pitch in _PITCHES[-1:] if is_tangled else _PITCHES:
        router = _routed(placement, obstacles, order, pitch, is_tangled)
        if len(router.lines) == len(links):
            break
        order.sort(key=lambda link: link in router.lines)
    if router.has_crossings and len(links) <= _MOST_TIDIED:  # Long lines first may go better.
        order.sort(key=lambda link: _urgency(placement, link, -1))
        tries = router, _routed(placement, obstacles, order, pitch)
        router = min(tries, key=lambda one: (-len(one.lines), one.cost))
    return {k: router.lines.get(k) or Line(_alone(placement.boxes, k)) for k in links}


def _routed(
    placement: Placement,
    obstacles: Sequence[Rect],
    order: list[Link],
    pitch: float,
    is_hasty: bool = False,
) -> Router:
    """Straight lines go first, and then the others in this order."""
    flow, boxes, anchors = placement.flow, placement.boxes, placement.anchors
    bounds = Rect(0, 0, placement.breadth, placement.length).grown(_BEYOND, _BEYOND)
    shapes = (rect._replace(right=rect.right + _AFTER_SHAPE) for rect in placement.shapes.values())
    texts = [*placement.titles.values(), *shapes, *_badges(placement)]
    stacked = {frame.id for frame in flow.top.frames() if frame.form == FrameForm.COPIES}
    lanes = Lanes(boxes, anchors, placement.frames, [*texts, *obstacles], bounds, pitch, stacked)
    targets = {name: Target(rect, anchors[name]) for name, rect in boxes.items()}
    router = Router(targets, lanes, is_hasty, flow.gathered)
    for link in sorted(order, key=lambda link: not flow.is_in_line(link)):
        is_part = flow.splits.get(link.source, link.target) != link.target
        if is_part or flow.is_in_line(link) or _may_go_straight(placement, link):
            router.lay_straight(link, is_part)
    for link in (link for link in router.lines if not flow.attached.isdisjoint(link[:2])):
        lanes.close(router.lines[link].points)  # It is too short to be crossed and still be read.
    for bus in flow.buses:
        line = flow.lines[flow.line_of[bus[0].source]]
        passed = line[line.index(bus[0].source) + 1 : line.index(bus[-1].target) + 1]
        if len({id(placement.column_of[name]) for name in (bus[0].source, *passed)}) == 1:
            router.lay_bus(bus, [boxes[name] for name in passed], flow.next_in_line)
    for link in (link for link in order if link not in router.lines):
        source, target = (placement.column_of.get(end) for end in link[:2])
        is_across = source is not target and not flow.is_in_line(link)
        ends = link[:2] if link.loop or link in flow.bypasses or is_across else link[1:2]
        around = {frame.id for end in ends for frame in flow.around[end]}  # It leaves others soon.
        around -= {frame.id for frame in flow.forks_after_copies(link)}
        # A fork within copies would say that each of them gives the value.
        own = {frame.id for end in link[:2] for frame in flow.around[end]}
        foreign = [placement.frames[name] for name in stacked - own]
        frames = {*placement.frames} if link.is_saved else around
        homes = [placement.frames[frame.id] for frame in flow.forks_in_copies(link)]
        router.lay(link, *_sides(placement, link), frames, foreign, homes)
    return router


def _urgency(placement: Placement, link: Link, sign: int) -> tuple[object, ...]:
    """A residual has its lane, and a circle has few ports. Then short lines go first, or with a
    negative `sign` long ones. Saved activations go last, and join the longest of them."""
    flow, (source, target) = placement.flow, map(placement.boxes.__getitem__, link[:2])
    is_round = flow.all_boxes[link.target].form in (Form.SUM, Form.PRODUCT)
    drop, length = abs(target.top - source.bottom), math.dist(source.centre, target.centre)
    if link.is_saved:
        return True, True, True, -drop
    if flow.is_in_line(link) and link.source in flow.bypass_sources:
        return False, False, False, -math.inf  # The residual forks from it.
    if link in flow.gathered:
        return False, False, True, -drop
    if is_round and sign < 0 and link.source not in flow.lines[0] and flow.fan_out[link.source] > 1:
        return False, True, True, length  # A second track's residual may suit the other side.
    if link in flow.bypasses or sign > 0:  # The branch that starts highest places a fork.
        return bool(link.loop), link not in flow.bypasses, not is_round, drop, length
    return bool(link.loop), True, not is_round, -length


def _may_go_straight(placement: Placement, link: Link) -> bool:
    """Whether it is a level line, or leaves a box from which no other goes straight on."""
    flow, (source, target) = placement.flow, map(placement.boxes.__getitem__, link[:2])
    is_level = source.top < target.bottom and target.top < source.bottom
    is_single = link.source not in flow.next_in_line and link not in flow.bypasses
    return not link.loop and (is_level or is_single)


def _sides(placement: Placement, link: Link) -> tuple[Sides, Sides]:
    """By which sides it may leave its source and enter its target, and at what cost."""
    flow = placement.flow
    source, target = (placement.column_of.get(end) for end in link[:2])
    onward = UP if source and source.is_upward else DOWN
    inward = DOWN if target and target.is_upward else UP
    is_round = flow.all_boxes[link.target].form in (Form.SUM, Form.PRODUCT)
    is_second = link.target in flow.in_line and not flow.is_in_line(link)
    aside = 0 if is_round or source is not target or is_second else 40
    leaving: dict[Heading, float] = {onward: 0, RIGHT: 45, LEFT: 46}
    entering: dict[Heading, float] = {inward: 0, RIGHT: aside, LEFT: aside + 1}
    if placement.arrangement.shares_rows and source is not target:
        is_down = flow.is_in_line(link) and bool(source and source.is_mirrored)
        if descends(flow, link, placement.column_of):
            is_down, entering = True, {UP: 0, LEFT: 120}
        leaving |= {RIGHT: 90 * is_down, LEFT: 90 * is_down}
    elif source is not target and flow.next_in_line.get(link.source) == link.target:
        entering |= {LEFT: 25 * (link.target not in flow.beside)}
    elif link in flow.bypasses:
        near, far = (RIGHT, LEFT) if target and target.takes_right(link, flow) else (LEFT, RIGHT)
        leaving, entering = {onward: 0, near: 150, far: 600}, {near: 0, inward: 300, far: 300}
    elif link.loop:
        leaving, entering = {RIGHT: 0, onward: 30, LEFT: 60}, {RIGHT: 0, inward: 30, LEFT: 60}
    if flow.forks_after_copies(link):
        leaving = {onward: 0, RIGHT: 500, LEFT: 500}
    if link.source == link.target:
        leaving, entering = {RIGHT: 0, LEFT: 20}, {inward: 0}
    return leaving, entering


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
