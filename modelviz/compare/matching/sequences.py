"""Aligns two sequences of items, keeping their order, in linear time."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

from modelviz.compare.matching.traits import Traits, likeness

_WINDOW = 64
"""The best alignment takes quadratic time, so it is sought among this many items at a time."""
_TOLERANCE = 1e-6
"""Totals of likeness that differ by less than this differ only by rounding."""
Pair = tuple[int, int]


def aligned(old: Sequence[Traits], new: Sequence[Traits]) -> Iterator[Pair]:
    """Yields each pair's old and new position. Long sequences are aligned a window at a time."""
    i = j = 0
    while i < len(old) and j < len(new):
        is_last = max(len(old) - i, len(new) - j) <= _WINDOW
        if not is_last and old[i].signature == new[j].signature:
            pairs = [(0, 0)]
        else:
            pairs = _best(old[i : i + _WINDOW], new[j : j + _WINDOW])
            pairs = pairs if is_last else pairs[: _WINDOW // 2]
        yield from ((i + a, j + b) for a, b in pairs)
        if is_last:
            return
        if pairs:
            i, j = i + pairs[-1][0] + 1, j + pairs[-1][1] + 1
        elif len(old) - i > len(new) - j:
            i += _WINDOW // 2
        else:
            j += _WINDOW // 2


def _best(old: Sequence[Traits], new: Sequence[Traits]) -> list[Pair]:
    """The pairs with the greatest total likeness and, among equals, the earliest."""
    best = [[0.0] * (len(new) + 1) for _ in range(len(old) + 1)]
    for i in reversed(range(len(old))):
        row, below = best[i], best[i + 1]
        for j in reversed(range(len(new))):
            row[j] = max(below[j], row[j + 1], below[j + 1] + likeness(old[i], new[j]))
    pairs, i, j = [], 0, 0
    while i < len(old) and j < len(new):
        score = likeness(old[i], new[j])
        if score and best[i + 1][j + 1] + score > best[i][j] - _TOLERANCE:
            pairs.append((i, j))
            i, j = i + 1, j + 1
        elif best[i + 1][j] > best[i][j + 1]:
            i += 1
        else:
            j += 1
    return pairs


def in_order(pairs: Sequence[Pair]) -> list[Pair]:
    """Returns the most of the sorted pairs that do not cross each other.

    They are a longest increasing subsequence of the second positions: of (0, 2), (1, 0) and (2, 1),
    the last two remain.
    """
    ends: list[int] = []
    previous: list[int] = []
    for index, (_, second) in enumerate(pairs):
        length = bisect_left(ends, second, key=lambda end: pairs[end][1])
        previous.append(ends[length - 1] if length else -1)
        ends[length : length + 1] = [index]
    chain, index = [], ends[-1] if ends else -1
    while index >= 0:
        chain.append(pairs[index])
        index = previous[index]
    return chain[::-1]
