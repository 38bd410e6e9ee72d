"""Makes a figure that is too long fit its page, by drawing neighbours as one box."""

from bisect import bisect_left
from collections.abc import Iterator, Set
from itertools import accumulate, groupby

from msgspec.structs import replace

from modelviz.ir.graph import NodeKind
from modelviz.passes.vocabulary import is_end, stem
from modelviz.view.choosing.choice import Choice
from modelviz.view.choosing.lower_u import lowering_ranges
from modelviz.view.choosing.room import Room
from modelviz.view.slots import Slot

_EASY = 0.6
"""A figure that has lost boxes to a range must not be cramped as well."""
_LIGHT, _FEWEST_LIGHT = 0.05, 3
"""So many neighbours, with less than this share of the model in all, are worth making one box."""
_Stretch = list[tuple[range, Slot]]
"""Neighbours, each with its places among the children of their parent."""


class Shortener:
    def __init__(self, room: Room) -> None:
        self.unfolder, self._room = room.builder.unfolder, room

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

    def with_light_parts_gathered(self, choice: Choice, within: list[Slot] | None = None) -> Choice:
        """With one box for each run of light neighbours, in these slots or in the overview."""
        for slot, stretch in list(self._stretches(choice, frozenset(), within)):
            long = (run for run in _light_runs(stretch) if len(run) >= _FEWEST_LIGHT)
            for run in (branch for light in long for branch in _branches(light)):
                if run[1:] and sum(s.share for _, s in run) < _LIGHT:
                    choice = _with_ranges(choice, slot, [_places(run)])
        return choice

    def shortened(self, choice: Choice, within: list[Slot] | None = None) -> Choice:
        """Makes ranges until the figure fits, sparing what is marked for as long as possible."""
        if self._room.fits(choice):
            return choice
        for way in self._lower_us(choice, within):
            if self._room.fits(way, _EASY):
                return way
        if gathered := self.with_ends_gathered(choice):
            choice = gathered if self._room.fits(gathered) else choice
        outline = self.unfolder.outline
        for keep in (outline.marked | outline.forced, outline.forced):
            shortest = choice
            for slot, stretch in self._stretches(choice, keep, within):
                shortest = _with_ranges(shortest, slot, [_places(stretch)])
            if not self._room.fits(shortest):  # Then no smaller range is worth a try.
                choice = shortest
                continue
            while not self._room.fits(choice) and (
                found := list(self._stretches(choice, keep, within))
            ):
                choice = self._with_range(choice, *max(found, key=lambda pair: len(pair[1])))
            break
        return choice

    def _lower_us(self, choice: Choice, within: list[Slot] | None) -> Iterator[Choice]:
        """Each way to lower a U in the overview: as it is, and with its light parts gathered."""
        outline = self.unfolder.outline
        for slot, stretch in [*self._stretches(choice, outline.marked | outline.forced, within)]:
            for ranges in lowering_ranges([child for _, child in stretch]):
                places = [_places(stretch[r.start : r.stop]) for r in ranges if len(r) > 1]
                yield (way := _with_ranges(choice, slot, places))
                yield self.with_light_parts_gathered(way)

    def _stretches(
        self, choice: Choice, keep: Set[str], within: list[Slot] | None
    ) -> Iterator[tuple[Slot, _Stretch]]:
        """Each run of neighbours that may become one box, with the slot that it is in."""

        def may_go(pair: tuple[range, Slot]) -> bool:
            return not all(map(is_end, pair[1].steps)) and not pair[1].is_in(keep)

        wanted = self.unfolder.outline.wishes.expand
        for slot in within or self.unfolder.sheets(choice)[0].opened:
            shown = [] if slot.is_within(wanted) else self.unfolder.shown(slot, choice)
            runs = (list(run) for is_free, run in groupby(shown, may_go) if is_free)
            yield from ((slot, run) for run in runs if len(run) >= 2 + bool(within))

    def _with_range(self, choice: Choice, slot: Slot, stretch: _Stretch) -> Choice:
        """With the shortest range that fits, at the lightest place or else in the middle."""
        shares = [0, *accumulate(child.share for _, child in stretch)]

        def ranged(count: int) -> Choice:
            middle = (len(stretch) - count + 1) // 2
            start = min(
                range(len(stretch) - count + 1),
                key=lambda s: (round(shares[s + count] - shares[s], 1), abs(s - middle)),
            )
            return _with_ranges(choice, slot, [_places(stretch[start : start + count])])

        counts = range(max(2, len(stretch) - self._room.most_boxes), len(stretch))
        index = bisect_left(counts, True, key=lambda count: self._room.fits(ranged(count), _EASY))
        return ranged(counts[index] if index < len(counts) else len(stretch))


def _light_runs(stretch: _Stretch) -> list[_Stretch]:
    """A light stage among heavy ones of its name is in none, since like things are drawn alike."""
    heavy = {stem(slot.first.title) for _, slot in stretch if slot.share >= _LIGHT} - {""}
    runs = groupby(stretch, lambda p: p[1].share < _LIGHT and stem(p[1].first.title) not in heavy)
    return [list(run) for is_light, run in runs if is_light]


def _branches(run: _Stretch) -> list[_Stretch]:
    """The run, cut wherever no line goes from one part to the other, unless each is then alone.

    time_proj, time_mlp, label_mlp, add | conv_in
    """
    outline, parts = run[0][1].outline, [[run[0]]]
    spans = [outline.span(slot.first) for _, slot in run]
    whole = range(spans[0].start, outline.span(run[-1][1].uses[run[-1][1].copies - 1]).stop)
    for pair, span in zip(run[1:], spans[1:], strict=True):
        sources = (s for n in range(span.start, whole.stop) for s, _ in outline.entering[n])
        if any(whole.start <= source < span.start for source in sources):
            parts[-1].append(pair)
        else:
            parts.append([pair])
    return parts if any(part[1:] for part in parts) else [run]


def _places(stretch: _Stretch) -> range:
    return range(stretch[0][0].start, stretch[-1][0].stop)


def _with_ranges(choice: Choice, slot: Slot, new: list[range]) -> Choice:
    kept = [old for old in choice.ranges.get(slot, ()) if not any(old.start in r for r in new)]
    return replace(choice, ranges={**choice.ranges, slot: (*kept, *new)})
