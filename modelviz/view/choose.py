"""Chooses what to open: the most telling figure that fits its page.

It starts with everything closed. Then it tries each kind of block once, the heaviest first, where
it stands or as a panel, and keeps the first way with which the figure still fits.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Set
from dataclasses import replace
from itertools import groupby

from modelviz.ir.graph import GraphKind, NodeKind, Transform
from modelviz.passes.records import Block, Group, Role, idiom_of
from modelviz.passes.vocabulary import is_call, is_end, is_transform
from modelviz.view.build import Builder
from modelviz.view.choice import Choice, kind_of
from modelviz.view.options import Options
from modelviz.view.outline import Outline
from modelviz.view.records import Form, View
from modelviz.view.slots import Slot

Fits = Callable[[View, bool], bool]
"""Whether a view fits the page; and if the second argument is true, even with narrow boxes."""

_HEAVY = 0.1
"""A kind of block with this share of the parameters or FLOPs is shown inside if at all possible."""
_LIGHT = 0.015
"""Below this share, a kind of block is not worth a reader's time."""
_MOST_BOXES, _MOST_PANELS = 72, 8
"""More than a reader can take in, whatever the page."""
_MANY = 3
"""So many blocks of one kind are always drawn by a panel, rather than each where it stands."""
_FEW_LAYERS = 3
"""A chain of so few layers takes less room where it stands than in a panel."""


def chosen_view(outline: Outline, options: Options, fits: Fits) -> View:
    builder = Builder(outline)
    if not options.fits_page:
        return builder.view(
            Choice(depth=math.inf if options.depth is None else options.depth or 0.5)
        )
    return builder.view(_Chooser(builder, fits).choose())


class _Chooser:
    def __init__(self, builder: Builder, fits: Fits) -> None:
        self.builder, self.unfolder, self.outline = builder, builder.unfolder, builder.outline
        self._fits = fits
        self._tried: set[object] = set()

    def choose(self) -> Choice:
        choice = self._outermost()
        if not self.outline.wishes.expand:
            choice = self._shortened(choice)
        while kinds := self._closed_kinds(choice):
            slots = max(kinds.values(), key=self._urgency)
            self._tried.update(slot.key for slot in slots)
            choice = self._opened(slots, choice)
        return choice

    def fits(self, choice: Choice, is_needed: bool = True) -> bool:
        sheets = self.unfolder.sheets(choice)
        count = sum(1 for sheet in sheets for _ in sheet.top.boxes())
        if count > _MOST_BOXES or len(sheets) > 1 + _MOST_PANELS:
            return False
        view = self.builder.view(choice)
        stubs = sum(box.form == Form.STUB for box in view.boxes())
        return count + stubs <= _MOST_BOXES and self._fits(view, is_needed)

    def _outermost(self) -> Choice:
        """Opens what holds the whole model, since one box would say nothing."""
        inner = [child for child in self.unfolder.root.children if not is_end(child.first)]
        return Choice(frozenset([inner[0].key] if len(inner) == 1 == inner[0].count else []))

    def _closed_kinds(self, choice: Choice) -> dict[str, list[Slot]]:
        kinds = defaultdict(list)
        for sheet in self.unfolder.sheets(choice):
            for slot in sheet.top.boxes():
                if self._may_open(slot) and min(self.unfolder.called(slot, choice), default=-1) < 0:
                    kinds[kind_of(slot.members[0])].append(slot)
        return {k: slots for k, slots in kinds.items() if {s.key for s in slots} - self._tried}

    def _may_open(self, slot: Slot) -> bool:
        first, outline = slot.first, self.outline
        if not isinstance(first, Block) or first.kind == Group.RANGE:
            return False
        if first.id in outline.wishes.collapse:
            return False
        if outline.overlay.mutes:  # Only the way to what is marked is opened.
            mark = outline.overlay.marks.get(first.id)
            holds_mark = any(child.is_in(outline.marked) for child in slot.children)
            return holds_mark and not (mark and mark.is_whole)
        if is_transform(first, Transform.LOSS, Transform.UPDATE):
            return any(map(is_call, first.walk()))
        return first.id not in outline.gradients or slot.copies > 1 or bool(first.subgraphs)

    def _urgency(self, slots: list[Slot]) -> tuple[bool, bool, float]:
        is_marked = any(slot.is_in(self.outline.marked) for slot in slots)
        first = slots[0].first
        is_forward = first.id not in self.outline.gradients
        return is_marked, is_forward, sum(slot.share for slot in slots)

    def _opened(self, slots: list[Slot], choice: Choice) -> Choice:
        """The choice with these slots shown inside, if there is a way that fits."""
        is_marked, is_forward, share = self._urgency(slots)
        is_flow = slots[0].first.kind == GraphKind.TRANSFORM
        if share < _LIGHT and not (is_marked or is_flow or self._is_top(slots)):
            return choice
        is_needed = is_marked or (is_forward and share >= _HEAVY)
        for way in self._ways(slots, choice, is_marked):
            if self.fits(way, is_needed):
                return way
            if is_needed and (gathered := self._with_ends_gathered(way)) and self.fits(gathered):
                return gathered
        if is_marked or (share > 1 / 2 and len(slots) == 1):
            # Its two ends with a range between them say more than one closed box.
            way = self._shortened(_inlined(slots, choice), within=slots)
            return way if self.fits(way) else choice
        return choice

    def _is_top(self, slots: list[Slot]) -> bool:
        """Whether it is a small part of the model's own, such as its embeddings or its head."""
        [slot, *others] = slots
        return not others and len(slot.uses) == 1 and len(slot.children) <= 2 * _FEW_LAYERS

    def _ways(self, slots: list[Slot], choice: Choice, is_marked: bool) -> Iterator[Choice]:
        """The better ones first."""
        inline = _inlined(slots, choice)
        first = slots[0].first
        if is_marked or first.kind == GraphKind.TRANSFORM or first.id in self.outline.gradients:
            yield inline
            return
        prefers_inline = all(_holds_stack(slot) for slot in slots) or (
            len(slots) < _MANY and all(self._reads_well_inline(slot, slots) for slot in slots)
        )
        if prefers_inline:
            yield inline
        shares: dict[int, float] = defaultdict(float)
        for member in (member for slot in slots for member in slot.members):
            shares[self.outline.patterns.of(member)] += self.outline.share([member])
        patterns = sorted(shares, key=shares.__getitem__, reverse=True)[:_MOST_PANELS]
        for count in range(len(patterns), 0, -1):
            if count == 1 or shares[patterns[count - 1]] >= _LIGHT / 3:
                yield replace(choice, panels=choice.panels.union(patterns[:count]))
        if not prefers_inline and len(slots) < _MANY:
            yield inline

    def _reads_well_inline(self, slot: Slot, kind: list[Slot]) -> bool:
        first = slot.first
        assert isinstance(first, Block)
        if slot.count > 1:
            return slot.copies > 1 or len(slot.children) < _MANY
        if len(slot.uses) == 1 == len(kind):
            return not _is_field_block(slot) or slot.share > 1 / 2 or len(self.outline.steps) < 16
        is_chain = len(slot.children) <= _FEW_LAYERS and not _is_field_block(slot)
        return is_chain or self.outline.has_residual(first)

    def _with_ends_gathered(self, choice: Choice) -> Choice | None:
        """With one box for all inputs but the first, and one for all outputs but the first."""
        root, ranges = self.unfolder.root, []
        for kind, run in groupby(
            self.unfolder.shown(root, choice), lambda pair: pair[1].first.kind
        ):
            places = [places for places, _ in run]
            if kind in (NodeKind.INPUT, NodeKind.OUTPUT) and len(places) > 3:
                ranges.append(range(places[1].start, places[-1].stop))
        return _with_ranges(choice, root, ranges) if ranges else None

    def _shortened(self, choice: Choice, within: list[Slot] | None = None) -> Choice:
        """Makes ranges until the figure fits, sparing what is marked for as long as possible."""
        if not self.fits(choice) and (gathered := self._with_ends_gathered(choice)):
            choice = gathered if self.fits(gathered) else choice
        for keep in (self.outline.marked, frozenset[str]()):
            while not self.fits(choice):
                opened = within or self.unfolder.sheets(choice)[0].opened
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
        """With the shortest range in the middle of a stretch that fits, or else with all of it."""

        def ranged(count: int) -> Choice:
            start = (len(stretch) - count + 1) // 2
            taken = range(stretch[start][0].start, stretch[start + count - 1][0].stop)
            return _with_ranges(choice, slot, [taken])

        counts = range(max(2, len(stretch) - _MOST_BOXES), len(stretch))
        index = bisect_left(counts, True, key=lambda count: self.fits(ranged(count), False))
        return ranged(counts[index] if index < len(counts) else len(stretch))


def _inlined(slots: list[Slot], choice: Choice) -> Choice:
    return replace(choice, inline=choice.inline.union(slot.key for slot in slots))


def _with_ranges(choice: Choice, slot: Slot, new: list[range]) -> Choice:
    kept = [old for old in choice.ranges.get(slot, ()) if not any(old.start in r for r in new)]
    return replace(choice, ranges={**choice.ranges, slot: (*kept, *new)})


def _holds_stack(slot: Slot) -> bool:
    """Whether most of it is blocks that repeat, as in a tower or in a stage with its downsampling."""

    def stacked(slot: Slot) -> float:
        if slot.count > 1:
            return slot.share * isinstance(slot.members[0], Block)
        return sum(map(stacked, slot.children))

    return slot.count == 1 and stacked(slot) > slot.share / 2


def _is_field_block(slot: Slot) -> bool:
    """Whether the field has a word for it, as for attention or an MLP, that says what it holds."""
    inner = (idiom_of(child.first) for child in slot.children)
    return bool(idiom_of(slot.first)) or any(i and i.role == Role.ATTENTION for i in inner)
