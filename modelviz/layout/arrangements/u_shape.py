"""A U for skips that lie within each other."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import takewhile
from operator import is_not
from typing import NamedTuple

from modelviz.layout.arrangements.columns import Arrangement, Column
from modelviz.layout.flow import Flow, is_stack
from modelviz.passes.matching.units import IMAGE_RANK
from modelviz.view.records import Box, Form, Frame, Shown

_LEVELS = 2
"""So many skips within each other, at different sizes, make a U. A panel needs one more."""
_MOST_TRIED = 40
"""Of the shortest skips, so many are tried as the innermost."""
_TRUNK = 0.5
"""A box with more than this share, such as a transformer, is where the U turns."""
_HEADS = 3
"""So many branches off the right arm get a column of their own."""
_SMALL = (Form.PILL, Form.SUM, Form.PRODUCT)
Skip = tuple[int, int, Shown | None]
"""The places of its ends in the spine, and the item on its way if there is one."""


class Heights(NamedTuple):
    """For each column from left to right, how high above the bottom each of its items is."""

    outside: dict[Shown, int]
    left: dict[Shown, int]
    centre: dict[Shown, int]
    joins: dict[Shown, int]
    """A small join stands on its skip, beside the box that reads it."""
    right: dict[Shown, int]
    heads: dict[Shown, int]
    """What branches off the right arm below its top, as under deep supervision."""


def as_u(flow: Flow) -> Iterator[Arrangement]:
    """Down the left and up the right, with each skip level, and what lies on one in the middle.

    The first is a V with its joins beside the right arm, and the last is the narrowest.
    """
    spine = spine_of(flow)
    skips = nested_skips(flow, spine)
    if len(skips) < _LEVELS + bool(flow.panel.letter):
        return
    is_plain = not flow.attached and all(isinstance(item, Box) for item in spine)
    for is_v, is_lifted in [(True, False)] * is_plain + [(False, False), (False, True)]:
        heights, levels = heights_in_u(flow, spine, skips, is_v)
        _add_branches(flow, heights)
        if is_lifted and not _lift_branches(flow, heights):
            break
        top = max(height + flow.size(item) for side in heights for item, height in side.items())
        outside, left, centre, joins, *_ = (
            flow.spread({item: top - height - flow.size(item) for item, height in side.items()})
            for side in heights
        )
        right, heads = (
            {name: top - 1 - row for name, row in flow.spread(side).items()}
            for side in heights[-2:]
        )
        steps = tuple(top - level for level in levels[1:] if is_v)
        columns = [
            Column(outside, is_mirrored=True, is_above=is_lifted),
            Column(left, is_mirrored=True, steps=steps),
            Column(centre, is_between=True, lean=0.5),
            Column(joins, is_upward=True, is_between=True, lean=1, steps=steps),
            Column(right, is_upward=True, steps=steps),
            Column(heads, is_upward=True),
        ]
        if sum(len(column.rows) for column in columns) == len(flow.boxes):
            yield Arrangement(columns, shares_rows=True)


def spine_of(flow: Flow) -> list[Shown]:
    """The outermost items along its longest straight line."""
    return [*dict.fromkeys(flow.way_to(name)[1] for line in flow.lines[:1] for name in line)]


def heights_in_u(
    flow: Flow, spine: list[Shown], skips: list[Skip], moves_joins: bool
) -> tuple[Heights, list[int]]:
    """Those of the spine and of what lies on the skips; and the height of each skip."""
    low, high, _ = skips[0]
    turn = spine[low + 1 : high]
    bottom = turn[(len(turn) - 1) // 2] if len(turn) % 2 or len(turn) > 2 else None
    trunks = (item for item in turn if isinstance(item, Box) and item.share > _TRUNK)
    bottom = next(trunks, bottom) if bottom else None
    middle = spine.index(bottom) if bottom else (low + high + 1) // 2
    heights, levels = Heights({}, {}, {bottom: 0} if bottom else {}, {}, {}, {}), []
    arms = [iter(spine[:middle][::-1]), iter(spine[middle + bool(bottom) :])]
    reached = [flow.size(bottom) if bottom else 0] * 2
    skip_ends = {end for _, end, _ in skips}
    for *places, on_the_way in [*skips, (-1, -1, None)]:
        ends = [spine[place] if place >= 0 else None for place in places]
        for side, column in enumerate((heights.left, heights.right)):
            for item in takewhile(partial(is_not, ends[side]), arms[side]):
                column[item] = reached[side]
                reached[side] += flow.size(item)
        levels.append(level := max(reached))
        join, is_free = ends[1], places[1] + 1 not in skip_ends and spine[places[1] + 2 :]
        if moves_joins and isinstance(join, Box) and join.form in _SMALL and is_free:
            heights.joins[join], ends[1] = level, next(arms[1])
        for column, end in zip(
            (heights.left, heights.right, heights.centre), (*ends, on_the_way), strict=True
        ):
            column.update({end: level} if end else {})
        reached = [level + flow.size(end) if end else level for end in ends]
    return heights, levels[:-1]


def nested_skips(flow: Flow, spine: list[Shown]) -> list[Skip]:
    """The most that lie within each other, innermost first."""
    place = {item: number for number, item in enumerate(spine)}
    pairs = flow.between(flow.top)
    found: list[Skip] = [(place[a], place[b], None) for a, b in pairs if a in place and b in place]
    sources, readers = defaultdict(list), defaultdict(list)
    for first, second in pairs:
        sources[second].append(first)
        readers[first].append(second)
    for item, ends in readers.items():
        is_lone = item not in place and len(ends) == 1 == len(sources[item])
        if is_lone and not is_stack(item) and sources[item][0] in place and ends[0] in place:
            found.append((place[sources[item][0]], place[ends[0]], item))
    best: list[Skip] = []
    floats = (link for link in flow.apart if not all(spec.is_discrete for spec in link.specs))
    parts = (link.source for link in floats if not link.tone)  # A part set aside is no skip.
    cutting = {name for name in parts if flow.boxes[name].form == Form.BOX}
    found = [skip for skip in found if skip[1] - skip[0] > 1 and spine[skip[0]].id not in cutting]
    found.sort(key=lambda skip: skip[1] - skip[0])
    results = [list(_boxes(item))[-1].result for item in spine]

    def merit(nest: list[Skip]) -> tuple[int, bool]:
        """The U turns at the lowest resolution, and not in a residual of one of its arms."""
        turn, whole = (results[skip[0] : skip[1]] for skip in (nest[0], nest[-1]))
        return len(nest), min(r.shape[2:3] for r in turn) == min(r.shape[2:3] for r in whole)

    for innermost in found[:_MOST_TRIED]:
        nest = [innermost]
        for skip in found:
            is_around = skip[0] < nest[-1][0] and skip[1] > nest[-1][1]
            nest += [skip] * is_around
        best = max(best or nest, nest, key=merit)
    sizes = {results[start].shape for start, _, _ in best}
    changing = sum(len(set(axis)) > 1 for axis in zip(*sizes, strict=False))
    is_dense = changing == 1 and all(len(shape) >= IMAGE_RANK for shape in sizes)  # Channels only.
    return best if len(sizes) >= _LEVELS and not is_dense else []


def _boxes(item: Shown) -> Iterator[Box]:
    return item.boxes() if isinstance(item, Frame) else iter([item])


def _add_branches(flow: Flow, heights: Heights) -> None:
    """What is off the spine goes above the right arm if it follows from that, outside the left
    arm if it leads there, and otherwise between the arms."""
    outside, left, centre, _, right, heads = heights
    pairs = flow.between(flow.top)
    order = list(flow.starts(flow.items(flow.top), flow.top))
    placed = {item: height for side in heights for item, height in side.items()}
    arm = {*right, *centre}
    lower = {a for a, b in pairs if a in arm and b not in placed and (a in right or not centre[a])}
    has_heads = len(lower) >= _HEADS
    for item in (item for item in order if item not in placed):
        sources = [a for a, b in pairs if b is item]
        if has_heads and sources and all(a in lower or a in heads for a in sources):
            height = max(heads[a] + flow.size(a) if a in heads else placed[a] for a in sources)
            placed[item] = heads[item] = height
        elif above := [right[a] + flow.size(a) for a, b in pairs if b is item and a in right]:
            placed[item] = right[item] = max(above)
    for item in (item for item in reversed(order) if item not in placed):
        readers = [b for a, b in pairs if a is item and b in placed]
        if not any(item in pair for pair in pairs):  # It tells of its lines in words.
            placed[item] = heads[item] = max(right.values()) - len(heads)
            continue
        side = outside if any(b in left or b in outside for b in readers) else centre
        placed[item] = side[item] = max((placed[b] + flow.size(b) for b in readers), default=0)


def _lift_branches(flow: Flow, heights: Heights) -> bool:
    """Moves what is outside the left arm above the U, if that has boxes abreast and so is wide."""
    outside = heights.outside
    if len({*outside.values()}) == len(outside):
        return False
    top = max(h + flow.size(item) for side in heights[1:] for item, h in side.items())
    lift = top - min(outside.values())
    outside.update({item: height + lift for item, height in outside.items()})
    return lift > 0
