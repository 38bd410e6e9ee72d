"""What an arrangement is, and those for any wiring: one column, a narrower one, or several."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise

from msgspec import Struct

from modelviz.layout.flow import Flow, Rows
from modelviz.view.records import FrameForm, Link, Shown

_MOST_COLUMNS = 4
_FEWEST_ROWS = 2
"""A column with fewer rows than this is not worth the line that leads to it."""
_MOST_CROSSING = 4
"""The overview is not cut where more tensors than this would go over to the next column."""
_CROSSING, _RESIDUAL = 1.5, 2
"""What counts against a cut, in rows of imbalance: each tensor and each residual that it cuts."""


class Column(Struct, frozen=True):
    rows: Rows
    is_upward: bool = False
    is_mirrored: bool = False
    """Whether small boxes stand at the left, where they are not in the way of skips."""
    is_between: bool = False
    """Whether lines come and go at the sides of its boxes. Small boxes then stand below."""
    is_above: bool = False
    """Whether it has its rows to itself, so that the columns below need not make way."""
    lean: float = 0
    """In a U, the share of the free room at its right by which it moves there."""
    steps: tuple[int, ...] = ()
    """The rows from each of which on it stands further in, as the arm of a V does."""
    faces_left: bool = False
    """Whether its residuals keep to the right and its side inputs to the left, where lines come
    from another tower."""

    def takes_right(self, bypass: Link, flow: Flow) -> bool:
        return self.faces_left != (bypass in flow.on_the_right)


class Arrangement(Struct, frozen=True):
    columns: list[Column]
    shares_rows: bool = False
    """Whether a row is at the same height in every column."""


def as_one_column(flow: Flow) -> Arrangement:
    return Arrangement([Column(flow.rows)])


def narrowed(flow: Flow, most: int) -> Iterator[Arrangement]:
    """With at most so many items abreast, if there are more. Each branch is kept together."""
    natural = flow.starts(flow.items(flow.top), flow.top)
    crowd = Counter(start + i for item, start in natural.items() for i in range(flow.size(item)))
    if max(crowd.values(), default=0) <= most:
        return
    before, after = defaultdict(list), defaultdict(list)
    for first, second in flow.between(flow.top):
        if natural[first] < natural[second]:
            before[second].append(first)
            after[first].append(second)
    heights: dict[Shown, int] = {}
    """How far the last row of each item is above the bottom."""
    crowd, todo = Counter(), [item for item in natural if not after[item]]
    while todo:
        item = todo.pop()
        height = max((heights[reader] + flow.size(reader) for reader in after[item]), default=0)
        while any(crowd[height + i] >= most for i in range(flow.size(item))):
            height += 1
        heights[item] = height
        crowd.update(range(height, height + flow.size(item)))
        ready = [source for source in before[item] if all(r in heights for r in after[source])]
        todo += sorted(ready, key=lambda source: -natural[source])
    top = max(crowd) + 1
    starts = {item: top - height - flow.size(item) for item, height in heights.items()}
    yield Arrangement([Column(flow.spread(starts))])


def wrapped(flow: Flow) -> Iterator[Arrangement]:
    """The rows cut into two columns, into three, and so on. A panel is cut only at one tensor."""
    starts = flow.starts(flow.items(flow.top), flow.top)
    total = max(flow.rows.values(), default=0) + 1
    crossing: dict[int, set[str]] = {row: set() for row in range(1, total)}
    for link in flow.forward:
        for row in range(flow.rows[link.source] + 1, flow.rows[link.target] + 1):
            crossing[row].add(link.source)
    costs = {row: _CROSSING * len(sources) for row, sources in crossing.items()}
    for link in flow.bypasses:
        for row in range(flow.rows[link.source] + 2, flow.rows[link.target] + 1):
            costs[row] += _RESIDUAL
    within = {start + i for item, start in starts.items() for i in range(1, flow.size(item))}
    for link in flow.bypasses:  # Cut there, it would fork outside the copies that each have it.
        entered = set(flow.around[link.target]) - set(flow.around[link.source])
        if any(frame.form == FrameForm.COPIES for frame in entered):
            within.update(range(flow.rows[link.source] + 1, flow.rows[link.target] + 1))
    most = 1 if flow.panel.letter else _MOST_CROSSING
    free = [row for row, sources in crossing.items() if len(sources) <= most and row not in within]
    has_ports = bool(flow.panel.letter)  # One of them takes a row in the first and last column.
    least = max(_FEWEST_ROWS + has_ports, total // (3 if has_ports else 6))
    free = [row for row in free if least <= row <= total - least]
    for count in range(2, min(_MOST_COLUMNS, total // (_FEWEST_ROWS + 1)) + 1) if free else ():
        evenly = (total * i / count for i in range(1, count))
        cuts = {min((abs(row - ideal) + costs[row], row) for row in free)[1] for ideal in evenly}
        if len(cuts) == count - 1:
            bands = pairwise([0, *sorted(cuts), total])
            yield Arrangement(
                [Column({k: r - a for k, r in flow.rows.items() if a <= r < b}) for a, b in bands]
            )
