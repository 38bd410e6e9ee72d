"""The ways to set out a panel in columns, chosen from its wiring."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from modelviz.ir.traverse import reach
from modelviz.layout.flow import Flow, Item, Rows
from modelviz.view.records import Box, Form, Frame

_MOST_COLUMNS = 4
_FEWEST_ROWS = 3
"""A column with fewer rows than this is not worth the line that leads to it."""
_MOST_CROSSING = 3
"""A chain is not cut where more tensors than this would have to go over to the next column."""
_LEVELS = 2
"""So many skips within each other, at different sizes, make a U."""


class Column(NamedTuple):
    rows: Rows
    is_upward: bool = False
    is_mirrored: bool = False
    """Whether small boxes stand at the left, where they are not in the way of skips."""


class Arrangement(NamedTuple):
    columns: list[Column]
    shares_rows: bool = False
    """Whether a row is at the same height in every column."""


def natural(flow: Flow) -> list[Arrangement]:
    """Those that the wiring suggests, the best first. The last is a single column."""
    return [*_as_u(flow), *_as_towers(flow), Arrangement([Column(flow.rows)])]


def wrapped(flow: Flow) -> Iterator[Arrangement]:
    """The rows cut into two columns, into three, and so on."""
    starts = flow.starts(flow.items(flow.top), flow.top)
    total = max(flow.rows.values(), default=0) + 1
    crossing: dict[int, set[str]] = {row: set() for row in range(1, total)}
    for link in flow.forward:
        for row in range(flow.rows[link.source] + 1, flow.rows[link.target] + 1):
            crossing[row].add(link.source)
    residuals = {
        row
        for link in flow.bypasses
        for row in range(flow.rows[link.source] + 2, flow.rows[link.target] + 1)
    }
    within = {start + i for item, start in starts.items() for i in range(1, flow.size(item))}
    free = [row for row, sources in crossing.items() if len(sources) <= _MOST_CROSSING]
    free = [row for row in free if row not in within and 1 < row < total - 1]
    for count in range(2, min(_MOST_COLUMNS, total // _FEWEST_ROWS) + 1) if free else ():

        def cost(row: int, share: float) -> float:
            return abs(row - share * total) + 1.5 * len(crossing[row]) + 2 * (row in residuals)

        cuts = {min(free, key=lambda row: cost(row, i / count)) for i in range(1, count)}
        if len(cuts) == count - 1:
            bands = pairwise([0, *sorted(cuts), total])
            yield Arrangement(
                [Column({k: r - a for k, r in flow.rows.items() if a <= r < b}) for a, b in bands]
            )


def _as_towers(flow: Flow) -> Iterator[Arrangement]:
    """An encoder beside the decoder that reads it, which has an input of its own."""
    items, pairs = flow.items(flow.top), flow.between(flow.top)
    before, after = defaultdict(list), defaultdict(list)
    for first, second in pairs:
        before[second.id].append(first.id)
        after[first.id].append(second.id)
    stacks = {item.id for item in items if _is_stack(item)}
    inputs = {item.id for item in items if _is_end(item) and not before[item.id]}
    best: set[str] = set()
    for item in items if stacks and len(inputs) > 1 and len(items) < 60 else ():
        tower = reach([item.id], before)
        tower |= {i.id for i in items if _is_end(i) and before[i.id] and {*before[i.id]} <= tower}
        readers = {name for source in tower for name in after[source]} - tower
        is_cut = all({*after[name]} <= tower for name in tower - {item.id})
        decoder = reach(readers, after) & stacks
        has_input = any(reach([name], after) & decoder for name in inputs - tower)
        if is_cut and has_input and tower & stacks and len(tower) > len(best):
            best = tower
    if best:
        sides = ([item for item in items if (item.id in best) == side] for side in (True, False))
        yield Arrangement([Column(flow.rows_of(side, flow.top)) for side in sides])


def _is_stack(item: Item) -> bool:
    """Whether it is, or holds, blocks that repeat."""
    if isinstance(item, Frame):
        return item.copies > 1 or any(map(_is_stack, item.items))
    return item.form == Form.CLOSED and item.copies > 1


def _is_end(item: Item) -> bool:
    return isinstance(item, Box) and item.form in (Form.END, Form.PORT)


def _as_u(flow: Flow) -> Iterator[Arrangement]:
    """Down the left and up the right, with each skip level, and what lies on one in the middle."""
    spine: list[Item] = []
    for name in flow.lines[0] if flow.lines else ():
        item = flow.way_to(name)[1]
        spine += [item] * (item not in spine[-1:])
    skips = _nested_skips(flow, spine)
    if len(skips) < _LEVELS:
        return
    low, high, _ = skips[0]
    turn = spine[low + 1 : high]
    bottom = turn[(len(turn) - 1) // 2] if len(turn) % 2 or len(turn) > 2 else None
    middle = spine.index(bottom) if bottom else (low + high + 1) // 2
    arms = spine[:middle][::-1], spine[middle + bool(bottom) :]
    heights: tuple[dict[Item, int], ...] = {}, {}, {bottom: 0} if bottom else {}
    """For the left, the right and the middle: how far each item is above the bottom."""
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
    left, right, centre = (
        flow.spread({item: top - height - flow.size(item) for item, height in side.items()})
        for side in heights
    )
    upward = flow.spread(heights[1])
    right = {name: top - 1 - row for name, row in upward.items()}
    columns = [Column(left, is_mirrored=True), Column(centre), Column(right, is_upward=True)]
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
        if is_lone and not _is_stack(item) and sources[item][0] in place and ends[0] in place:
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


_MOST_TRIED = 40
"""Of the shortest skips, so many are tried as the innermost."""


def _boxes(item: Item) -> Iterator[Box]:
    return item.boxes() if isinstance(item, Frame) else iter([item])


def _add_branches(flow: Flow, heights: tuple[dict[Item, int], ...]) -> None:
    """Puts each item that is off the spine in an arm: before its readers, or after its sources."""
    pairs = flow.between(flow.top)
    order = list(flow.starts(flow.items(flow.top), flow.top))
    for item in reversed(order):
        above = [heights[0][b] + flow.size(b) for a, b in pairs if a is item and b in heights[0]]
        if above and not any(item in side for side in heights):
            heights[0][item] = max(above)
    for item in order:
        above = [heights[1][a] + flow.size(a) for a, b in pairs if b is item and a in heights[1]]
        if not any(item in side for side in heights):
            if above:
                heights[1][item] = max(above)
            else:  # It feeds the bottom or the right arm alone, from the top of the middle.
                sources = [heights[2][a] for a, b in pairs if b is item and a in heights[2]]
                heights[2][item] = min(sources, default=max(heights[0].values()) + 1) - 1
