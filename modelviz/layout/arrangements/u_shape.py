"""A U for skips that lie within each other."""

from collections import defaultdict
from collections.abc import Iterator

from modelviz.layout.arrangements.columns import Arrangement, Column
from modelviz.layout.arrangements.towers import is_stack
from modelviz.layout.flow import Flow, Item
from modelviz.view.records import Box, Frame

_LEVELS = 2
"""So many skips within each other, at different sizes, make a U. A panel needs one more."""
_MOST_TRIED = 40
"""Of the shortest skips, so many are tried as the innermost."""


def as_u(flow: Flow) -> Iterator[Arrangement]:
    """Down the left and up the right, with each skip level, and what lies on one in the middle."""
    spine: list[Item] = []
    for name in flow.lines[0] if flow.lines else ():
        item = flow.way_to(name)[1]
        spine += [item] * (item not in spine[-1:])
    skips = _nested_skips(flow, spine)
    if len(skips) < _LEVELS + bool(flow.panel.letter):
        return
    low, high, _ = skips[0]
    turn = spine[low + 1 : high]
    bottom = turn[(len(turn) - 1) // 2] if len(turn) % 2 or len(turn) > 2 else None
    middle = spine.index(bottom) if bottom else (low + high + 1) // 2
    arms = spine[:middle][::-1], spine[middle + bool(bottom) :]
    heights: tuple[dict[Item, int], ...] = {}, {}, {bottom: 0} if bottom else {}, {}
    """For the left, the right, the middle and the outside: how high above the bottom each is."""
    reached = [flow.size(bottom) if bottom else 0] * 2
    todo = [iter(arm) for arm in arms]
    for *places, on_the_way in [*skips, (-1, -1, None)]:
        ends = [spine[place] if place >= 0 else None for place in places]
        for side, end in enumerate(ends):
            for item in todo[side]:
                if item is end:
                    break
                heights[side][item] = reached[side]
                reached[side] += flow.size(item)
        level = max(reached)
        for side, end in enumerate([*ends, on_the_way]):
            heights[side].update({end: level} if end else {})
        reached = [level + flow.size(end) if end else level for end in ends]
    _add_branches(flow, heights)
    top = max(height + flow.size(item) for side in heights for item, height in side.items())
    left, right, centre, outside = (
        flow.spread({item: top - height - flow.size(item) for item, height in side.items()})
        for side in heights
    )
    upward = flow.spread(heights[1])
    right = {name: top - 1 - row for name, row in upward.items()}
    columns = [
        Column(outside, is_mirrored=True),
        Column(left, is_mirrored=True),
        Column(centre, is_between=True),
        Column(right, is_upward=True),
    ]
    if sum(len(column.rows) for column in columns) == len(flow.boxes):
        yield Arrangement(columns, shares_rows=True)


def _nested_skips(flow: Flow, spine: list[Item]) -> list[tuple[int, int, Item | None]]:
    """The places of both ends of each, and the item on its way if there is one; innermost first."""
    place = {item: number for number, item in enumerate(spine)}
    pairs = flow.between(flow.top)
    found: list[tuple[int, int, Item | None]] = [
        (place[a], place[b], None) for a, b in pairs if a in place and b in place
    ]
    sources, readers = defaultdict(list), defaultdict(list)
    for first, second in pairs:
        sources[second].append(first)
        readers[first].append(second)
    for item, ends in readers.items():
        is_lone = item not in place and len(ends) == 1 == len(sources[item])
        if is_lone and not is_stack(item) and sources[item][0] in place and ends[0] in place:
            found.append((place[sources[item][0]], place[ends[0]], item))
    best: list[tuple[int, int, Item | None]] = []
    found = sorted((s for s in found if s[1] - s[0] > 1), key=lambda skip: skip[1] - skip[0])
    for innermost in found[:_MOST_TRIED]:
        nest = [innermost]
        for skip in found:
            is_around = skip[0] < nest[-1][0] and skip[1] > nest[-1][1]
            nest += [skip] * is_around
        best = max(best, nest, key=len)
    sizes = {list(_boxes(spine[start]))[-1].result.shape for start, _, _ in best}
    return best if len(sizes) >= _LEVELS else []


def _boxes(item: Item) -> Iterator[Box]:
    return item.boxes() if isinstance(item, Frame) else iter([item])


def _add_branches(flow: Flow, heights: tuple[dict[Item, int], ...]) -> None:
    """What is off the spine goes above the right arm if it follows from that, outside the left
    arm if it leads there, and otherwise between the arms."""
    left, right, centre, outside = heights
    pairs = flow.between(flow.top)
    order = list(flow.starts(flow.items(flow.top), flow.top))
    placed = {item: height for side in heights for item, height in side.items()}
    for item in (item for item in order if item not in placed):
        if above := [right[a] + flow.size(a) for a, b in pairs if b is item and a in right]:
            placed[item] = right[item] = max(above)
    for item in (item for item in reversed(order) if item not in placed):
        readers = [b for a, b in pairs if a is item and b in placed]
        side = outside if any(b in left or b in outside for b in readers) else centre
        placed[item] = side[item] = max((placed[b] + flow.size(b) for b in readers), default=0)
