"""Decides in which row each box and frame starts."""

import heapq
from collections import defaultdict

from modelviz.ir.graph import NodeKind
from modelviz.view.records import Form, Frame, Shown

_MOST_ALIGNED = 12
"""Among more frames than this, none are towers that a reader would compare."""


def first_rows(before: dict[Shown, list[Shown]], sizes: dict[Shown, int]) -> dict[Shown, int]:
    """`before` has the items that each reads, and `sizes` how many rows each takes.

    Each comes as early as it can, except that frames side by side start together, and that a
    branch from an input of its own ends just before the box that reads it, as far as it
    has no frame.
    """
    order = _sorted(before)
    starts = _earliest(order, before, sizes, {})
    frames = [item for item in order if isinstance(item, Frame)]
    if 1 < len(frames) <= _MOST_ALIGNED:
        level = {
            one: max(
                starts[f] for f in frames if starts[one] <= starts[f] < starts[one] + sizes[one]
            )
            for one in frames
        }
        starts = _earliest(order, before, sizes, level)
    after = defaultdict(list)
    for item in order:
        for source in before[item]:
            after[source].append(item)
    is_branch: dict[Shown, bool] = {}
    for item in order:
        is_own = all(is_branch.get(first) and len(after[first]) == 1 for first in before[item])
        is_branch[item] = is_own
    for item in reversed(order):
        is_fixed = isinstance(item, Frame) or item.form == Form.PORT
        if is_branch[item] and after[item] and not is_fixed:
            starts[item] = max(starts[item], min(starts[i] for i in after[item]) - 1)
        elif not (before[item] or after[item]) and _is_output(item):  # It tells of its lines.
            starts[item] = max(start + sizes[other] for other, start in starts.items()) - 1
    least = min(starts.values(), default=0)
    return {item: starts[item] - least for item in order}


def _is_output(item: Shown) -> bool:
    return item.form == Form.END and any(use.kind == NodeKind.OUTPUT for use in item.uses)


def _sorted(before: dict[Shown, list[Shown]]) -> list[Shown]:
    """Each after its sources, and otherwise as given. A cycle is entered at its first item."""
    items, after = list(before), defaultdict(list)
    waiting = [len(sources) for sources in before.values()]
    for place, sources in enumerate(before.values()):
        for source in sources:
            after[source].append(place)
    ready = [place for place, count in enumerate(waiting) if not count]
    order: dict[Shown, None] = {}
    rest = iter(items)
    while len(order) < len(items):
        item = items[heapq.heappop(ready)] if ready else next(i for i in rest if i not in order)
        for place in () if item in order else after[item]:
            waiting[place] -= 1
            if not waiting[place]:
                heapq.heappush(ready, place)
        order[item] = None
    return list(order)


def _earliest(
    order: list[Shown], before: dict[Shown, list[Shown]], sizes: dict[Shown, int], least: dict
) -> dict[Shown, int]:
    starts: dict[Shown, int] = {}
    for item in order:
        ends = (starts[source] + sizes[source] for source in before[item] if source in starts)
        starts[item] = max(least.get(item, 0), *ends, 0)
    return starts
