"""The ranges that make a U lower, and leave it a U.

First each level of the right arm becomes one box, then each of the left, and then the levels at
the bottom, one more at a time:

    a, pool, b, pool, c, up, concat, d, up, concat, e
    a, pool, b, pool, c, [up, concat, d], [up, concat, e]
    a, [pool, b], pool, c, [up, concat, d], [up, concat, e]
    a, [pool, b, pool, c, up, concat, d], [up, concat, e]
"""

from collections.abc import Iterator
from itertools import groupby, pairwise

from modelviz.passes.regrouping.neighbours import SPATIAL
from modelviz.view.slots import Slot

_SKIPS = 2
"""So many levels must lead across the bottom. An autoencoder has none that does."""


def lowering_ranges(row: list[Slot]) -> Iterator[list[range]]:
    """Places in a row of neighbours, for one way after another. None if the row holds no U."""
    sizes = [*map(_resolution, row)]
    levels = [(size, [*run]) for size, run in groupby(range(len(row)), sizes.__getitem__)]
    bottom = min(
        (n for n, (size, _) in enumerate(levels) if size), key=levels.__getitem__, default=0
    )
    left, right = _arm(levels[bottom::-1]), _arm(levels[bottom:])
    if not right or sum(_leads_to(row, level, right[0].start) for level in left) < _SKIPS:
        return
    with_head = right  # Its layers have the resolution of the top level.
    right = [*right[:-1], right[-1][: len(right[-2])]] if right[1:] else right
    yield from (right, *[with_head] * (len(right[0]) > 1), left + right)
    turn = levels[bottom][1]
    for depth, level in enumerate([range(turn[0], turn[-1] + 1), *left[:-1]]):
        below = range(level.start, turn[-1])  # The last at the turn leads up the arm in any case.
        above = [one for one in right if not _leads_to(row, below, one.start)]
        if len(above) >= _SKIPS:
            yield [*left[depth:], range(level.start, above[0].start), *above]


def _resolution(slot: Slot) -> int:
    last = slot.uses[slot.copies - 1]
    shape = next((spec.shape for spec in last.outputs or slot.steps[-1].outputs), ())
    return shape[SPATIAL] if shape[SPATIAL:] else 0


def _arm(levels: list[tuple[int, list[int]]]) -> list[range]:
    """Those after the first, for as long as each is larger than the one before."""
    found: list[range] = []
    for (lower, _), (size, places) in pairwise(levels):
        if size <= lower:
            break
        found.append(range(places[0], places[-1] + 1))
    return found


def _leads_to(row: list[Slot], level: range, place: int) -> bool:
    """Whether the neighbour at this place, or something after it, reads the level."""
    outline = row[0].outline
    first, after, far = (outline.span(row[n].first).start for n in (level.start, level.stop, place))
    return any(reader >= far for n in range(first, after) for reader in outline.repeats.readers[n])
