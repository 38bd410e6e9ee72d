"""Down, up and down again, for a U whose right arm has skips to a third: a detector's neck.

stem      head
 │         ↑ ───── │
 │ ─────── ↑ ───── │ ─ head
 │ ─────── ↑       │
 └─────────┴────── │ ─ head
"""

from collections.abc import Iterator

from modelviz.layout.arrangements.columns import Arrangement, Column
from modelviz.layout.arrangements.u_shape import heights_in_u, nested_skips, spine_of
from modelviz.layout.flow import Flow
from modelviz.view.records import Box, Shown

_LEVELS = 2
"""So many skips within each other make each of its two turns."""


def as_pyramid(flow: Flow) -> Iterator[Arrangement]:
    """With every skip level, and with what branches off the third column at its right."""
    spine = spine_of(flow)
    first = nested_skips(flow, spine)
    if len(first) < _LEVELS or not (last := _last_arm(flow, spine, first[-1][1])):
        return
    heights, _ = heights_in_u(flow, spine[: last.start], first, False)
    left, centre, middle = heights.left, heights.centre, heights.right
    turn = middle[spine[last.start - 1]]
    if not (third := _third_column(flow, spine[last.start : last.stop], middle | centre, turn)):
        return
    aside = _heads(flow, {*spine[: last.stop]}, middle, third)
    sides = left, centre, middle, third, aside
    top = max(height + flow.size(item) for side in sides for item, height in side.items())
    rows = [flow.spread({k: top - h - flow.size(k) for k, h in side.items()}) for side in sides]
    columns = [
        Column(rows[0], is_mirrored=True),
        Column(rows[1], is_between=True, lean=0.5),
        Column(rows[2], is_upward=True),
        *map(Column, rows[3:]),
    ]
    is_clear = len({*aside.values()}) == len(aside)
    if is_clear and sum(map(len, rows)) == len(flow.boxes):
        yield Arrangement(columns, shares_rows=True)


def _last_arm(flow: Flow, spine: list[Shown], end: int) -> range:
    """The places in the spine of the third column: from just before the end of its first skip to
    just after that of its last. Empty if there is none. The first U ends at `end`."""
    places = {item: place for place, item in enumerate(spine)}
    skips = ((places.get(a, end), places.get(b, 0)) for a, b in flow.between(flow.top))
    later = sorted(last for first, last in skips if first < end < last)
    are_boxes = all(isinstance(item, Box) for item in spine[end:])
    is_arm = len(later) >= _LEVELS and later[0] - 1 > end and are_boxes
    return range(later[0] - 1, later[-1] + 2) if is_arm else range(0)


def _third_column(
    flow: Flow, items: list[Shown], before: dict[Shown, int], height: int
) -> dict[Shown, int]:
    """From this height down, with the end of each skip level with its start; or nothing."""
    found = {}
    for item in items:
        starts = [before[a] for a, b in flow.between(flow.top) if b is item and a in before]
        if starts[1:] or min(starts, default=height) > height:
            return {}
        found[item] = min(starts, default=height)
        height = found[item] - 1
    return found


def _heads(
    flow: Flow, placed: set[Shown], middle: dict[Shown, int], third: dict[Shown, int]
) -> dict[Shown, int]:
    """The heights of what branches off the third column. What only follows from the top of the
    `middle` one is added to that."""
    aside: dict[Shown, int] = {}
    for item in flow.starts(flow.items(flow.top), flow.top):
        if item in placed or not isinstance(item, Box):
            continue
        sources = [a for a, b in flow.between(flow.top) if b is item]
        levels = [third[a] for a in sources if a in third]
        if levels := levels + [aside[a] - 1 for a in sources if a in aside]:
            aside[item] = min(levels)
        elif sources == [max(middle, key=middle.__getitem__)]:
            middle[item] = middle[sources[0]] + 1
    return aside
