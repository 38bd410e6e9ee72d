"""Makes a figure that is too long fit its page, by drawing neighbours as one box."""

import math
from bisect import bisect_left
from collections.abc import Callable, Set
from dataclasses import replace
from itertools import accumulate, groupby

from modelviz.ir.graph import NodeKind
from modelviz.passes.vocabulary import is_end
from modelviz.view.choosing.choice import Choice, Unfolder
from modelviz.view.slots import Slot

_EASY = 0.6
"""A figure that has lost boxes to a range must not be cramped as well."""


class Shortener:
    def __init__(
        self, unfolder: Unfolder, strain: Callable[[Choice, float], float], most: int
    ) -> None:
        """`most` is the number of boxes beyond which nothing fits."""
        self.unfolder, self._strain, self._most = unfolder, strain, most

    def fits(self, choice: Choice, most: float = math.inf) -> bool:
        return self._strain(choice, most) < math.inf

    def with_ends_gathered(self, choice: Choice) -> Choice | None:
        """With one box for all inputs but the first, and one for all outputs but the first."""
        root, ranges = self.unfolder.root, []
        for kind, run in groupby(
            self.unfolder.shown(root, choice), lambda pair: pair[1].first.kind
        ):
            places = [places for places, _ in run]
            if kind in (NodeKind.INPUT, NodeKind.OUTPUT) and len(places) > 3:
                ranges.append(range(places[1].start, places[-1].stop))
        return _with_ranges(choice, root, ranges) if ranges else None

    def shortened(self, choice: Choice, within: list[Slot] | None = None) -> Choice:
        """Makes ranges until the figure fits, sparing what is marked for as long as possible."""
        if self.fits(choice):
            return choice
        if gathered := self.with_ends_gathered(choice):
            choice = gathered if self.fits(gathered) else choice
        outline = self.unfolder.outline
        for keep in (outline.marked | outline.forced, outline.forced):
            while not self.fits(choice):
                opened = within or self.unfolder.sheets(choice)[0].opened
                opened = [slot for slot in opened if not slot.is_within(outline.wishes.expand)]
                stretches = ((self._longest_stretch(slot, choice, keep), slot) for slot in opened)
                stretch, slot = max(stretches, key=lambda pair: len(pair[0]))
                if len(stretch) < 2 + bool(within):
                    break
                choice = self._with_range(choice, slot, stretch)
        return choice

    def _longest_stretch(
        self, slot: Slot, choice: Choice, keep: Set[str]
    ) -> list[tuple[range, Slot]]:
        def may_go(pair: tuple[range, Slot]) -> bool:
            return not is_end(pair[1].first) and not pair[1].is_in(keep)

        runs = groupby(self.unfolder.shown(slot, choice), may_go)
        return max((list(run) for is_free, run in runs if is_free), key=len, default=[])

    def _with_range(self, choice: Choice, slot: Slot, stretch: list[tuple[range, Slot]]) -> Choice:
        """With the shortest range that fits, at the lightest place or else in the middle."""
        shares = [0, *accumulate(child.share for _, child in stretch)]

        def ranged(count: int) -> Choice:
            middle = (len(stretch) - count + 1) // 2
            start = min(
                range(len(stretch) - count + 1),
                key=lambda s: (round(shares[s + count] - shares[s], 1), abs(s - middle)),
            )
            taken = range(stretch[start][0].start, stretch[start + count - 1][0].stop)
            return _with_ranges(choice, slot, [taken])

        counts = range(max(2, len(stretch) - self._most), len(stretch))
        index = bisect_left(counts, True, key=lambda count: self.fits(ranged(count), _EASY))
        return ranged(counts[index] if index < len(counts) else len(stretch))


def _with_ranges(choice: Choice, slot: Slot, new: list[range]) -> Choice:
    kept = [old for old in choice.ranges.get(slot, ()) if not any(old.start in r for r in new)]
    return replace(choice, ranges={**choice.ranges, slot: (*kept, *new)})
