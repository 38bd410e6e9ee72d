"""Chooses what to open: the most telling figure that fits its page.

It starts with everything closed. Then it tries each kind of block once, the heaviest first, where
it stands or as a panel, and keeps the way that strains the page least, if any is worth it.
If the overview has then left no room for a heavy stack, it starts again with a smaller overview.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Set
from enum import IntEnum

from msgspec.structs import replace

from modelviz.errors import ModelvizError
from modelviz.passes.records import Group
from modelviz.passes.vocabulary import is_end
from modelviz.view import kinds
from modelviz.view.building.build import Builder
from modelviz.view.choosing.choice import Choice
from modelviz.view.choosing.fitting import Fitting
from modelviz.view.choosing.policy import (
    HEAVY,
    LIGHT,
    LIGHT_STACK,
    MANY,
    VITAL,
    Batch,
    Policy,
    Stage,
    Urgency,
    is_trunk,
)
from modelviz.view.choosing.shorten import Shortener
from modelviz.view.labels.names import class_of
from modelviz.view.options import Options
from modelviz.view.outline import Outline
from modelviz.view.page import PAGES
from modelviz.view.records import Form, Panel, View
from modelviz.view.slots import Slot

_PAPER_BOXES, _MOST_BOXES, _MOST_PANELS = 72, 150, 8
"""More than a reader can take in: on a page of a paper, and on any."""
_MOST_VARIANTS = 16
"""So many patterns come of four parts that a block may lack."""
_SECOND_BEST = 0.21
"""The strain that it is worth to open a block in one way rather than in the next best."""
_CRAMPED = 0.8
"""A figure with more strain than this has lost its arrangement, or the room for its words."""
_RANGE_LOSS = 10
"""A range hides the names and the wiring of its blocks, and is so much worse than a closed box."""


class _Thrift(IntEnum):
    """What the overview gives up to make room for panels."""

    NOTHING = 0
    STACK = 1
    """Repeated blocks get panels, where they would be drawn open in the overview."""
    TOWERS = 2
    """A module around a stack stays closed, and refers to the panels of its blocks."""
    LIGHT_PARTS = 3
    """As well as that, light neighbours are one box."""
    ENDS = 4
    """And so are many inputs or outputs."""


def chosen_view(
    outline: Outline, options: Options, fitting: Fitting, is_limited: bool = False
) -> View:
    """If that leaves an edit out of sight, it chooses again, and opens the way to it first."""
    builder = Builder(outline, is_limited)
    start = Choice(panels=_asked_panels(outline))
    if not options.fits_page:
        depth = math.inf if options.depth is None else options.depth
        return builder.final_view(replace(start, depth=depth))
    page, paper = options.page_size, PAGES["paper"]
    size = page.width * page.height / (paper.width * paper.height)
    most = int(min(_PAPER_BOXES * max(size, 1), _MOST_BOXES))
    view = builder.final_view(_Chooser(builder, fitting, most).best(start))
    if unseen := {name for place in view.unseen for name in outline.wishes.edited.targets[place]}:
        ways_in = outline.with_outer(unseen) - unseen
        other = builder.final_view(_Chooser(builder, fitting, most, ways_in).best(start))
        return min(view, other, key=lambda one: len(one.unseen))
    return view


def _asked_panels(outline: Outline) -> frozenset[int]:
    blocks = (block for block in outline.root.walk() if block.id in outline.in_panels)
    patterns = frozenset(map(outline.patterns.of, blocks) if outline.in_panels else ())
    if len(patterns) > _MOST_PANELS:
        raise ModelvizError(
            f'show = "panel" asks for {len(patterns)} panels, and the limit is {_MOST_PANELS}. '
            "Let it match fewer kinds of block."
        )
    return patterns


class _Chooser:
    def __init__(
        self, builder: Builder, fitting: Fitting, most_boxes: int, wanted: Set[str] = frozenset()
    ) -> None:
        """The blocks that are `wanted` are opened in any way that fits."""
        self._wanted, self._policy = wanted, Policy(builder.outline, wanted)
        self.builder, self.unfolder, self.outline = builder, builder.unfolder, builder.outline
        self._fitting, self._most_boxes = fitting, most_boxes
        self._shortener = Shortener(self.unfolder, self.strain, most_boxes)
        self._strain = 0.0
        """That of the choice so far."""
        self._vital: set[int] = set()
        """The patterns that keep a panel that fits, however much it strains the page."""
        self._tried: set[tuple[Batch, object]] = set()
        self._thrift = _Thrift.NOTHING

    def best(self, start: Choice) -> Choice:
        """With the panels lettered as they lie on the page."""
        choice = self._thriftiest(start)
        view = self.builder.view(choice)
        if not view.panels[2:]:
            return choice
        panels = _callers_first(view.panels[0], self._fitting.reading_order(view))
        if panels == view.panels[1:]:
            return choice
        order = tuple(self.outline.patterns.of(panel.content.uses[0]) for panel in panels)
        return replace(choice, order=order)

    def _thriftiest(self, start: Choice) -> Choice:
        """With no more thrift than it takes to show the heavy stacks inside."""
        best = self._choose(start, _Thrift.NOTHING)
        if self._wanted or self.outline.marked or self.outline.forced:
            return best  # Thrift could close what has to be seen.
        opened = self.unfolder.sheets(best)[0].opened
        if any(map(kinds.is_stack, opened)) and _loss(self._shut(best)) > VITAL:
            other = self._choose(start, _Thrift.STACK)
            before, after = (_loss(self._shut(one, in_panels=True)) for one in (best, other))
            is_easy = self.strain(other, math.inf) < self.strain(best, math.inf) + _SECOND_BEST
            best = other if is_easy and before - after > HEAVY else best
        for thrift in (_Thrift.TOWERS, _Thrift.LIGHT_PARTS, _Thrift.ENDS):
            shut = self._shut(best)
            hides_blocks = any(kinds.stacks_in(s) or kinds.held_blocks(s) for s in shut)
            is_cramped = thrift == _Thrift.LIGHT_PARTS and self.strain(best, math.inf) > _CRAMPED
            if (hides_blocks or is_cramped) and self._saves_room(thrift, best):
                strain, other = self.strain(best, math.inf), self._choose(start, thrift)
                gain = _loss(shut) - _loss(self._shut(other))
                is_easier = self.strain(other, math.inf) < strain - _SECOND_BEST
                before, after = (_loss(self._shut(one, in_panels=True)) for one in (best, other))
                is_as_open = gain >= 0 and after <= before + HEAVY
                best = other if gain >= LIGHT_STACK or (is_as_open and is_easier) else best
        return best

    def _shut(self, choice: Choice, in_panels: bool = False) -> list[Slot]:
        """The heavy boxes of the overview, or of all panels too, whose blocks no panel shows."""
        sheets, closed = self.unfolder.sheets(choice), self.outline.wishes.collapse
        boxes = (box for sheet in sheets[: None if in_panels else 1] for box in sheet.top.boxes())
        heavy = (s for s in boxes if s.share >= (LIGHT_STACK if kinds.is_stack(s) else HEAVY))
        heavy = (slot for slot in heavy if slot.children and slot.id not in closed)
        heavy = (slot for slot in heavy if slot.count > 1 or not kinds.is_told_by_its_label(slot))
        return [slot for slot in heavy if max(self.unfolder.called(slot, choice), default=-1) < 0]

    def _saves_room(self, thrift: _Thrift, choice: Choice) -> bool:
        if thrift == _Thrift.ENDS:
            return self._shortener.with_ends_gathered(choice) not in (None, choice)
        if thrift == _Thrift.LIGHT_PARTS:
            return self._shortener.with_light_parts_gathered(choice) != choice
        towers = [*filter(kinds.held_blocks, self.unfolder.sheets(choice)[0].opened[1:])]
        return bool(towers) and not is_trunk(towers)

    def _choose(self, start: Choice, thrift: _Thrift) -> Choice:
        self._thrift, self._tried, self._vital = thrift, set(), set()
        inner = [child for child in self.unfolder.root.children if not is_end(child.first)]
        is_one_block = len(inner) == 1 == inner[0].count and not kinds.is_control_flow(inner[0])
        choice = _inlined(inner * is_one_block, start)  # One box would say nothing.
        if thrift == _Thrift.ENDS:
            choice = self._shortener.with_ends_gathered(choice) or choice
        if thrift >= _Thrift.LIGHT_PARTS:
            choice = self._shortener.with_light_parts_gathered(choice)
        if not self.outline.wishes.expand or len(self._outermost(choice)) > self._most_boxes:
            choice = self._shortener.shortened(choice)  # What the user opens may exceed the page.
        self._strain = self.strain(choice, math.inf)
        while batches := self._batches(choice):
            batch = max(batches, key=lambda one: self._urgency(one, batches[one], choice))
            slots = batches[batch]
            self._tried.update((batch, slot.key) for slot in slots)
            choice = self._opened(batch, slots, choice)
            choice = choice if batch.stage == Stage.DETAIL else self._with_kin(choice)
        return choice

    def _urgency(self, batch: Batch, slots: list[Slot], choice: Choice) -> Urgency:
        """The last forms of a stack wait for its panel to take shape, as that may serve them."""
        urgency = self._policy.urgency(batch, slots)
        is_begun = all(max(self.unfolder.called(slot, choice), default=-1) >= 0 for slot in slots)
        if is_begun and batch.stage == Stage.STACK:
            return replace(urgency, stage=Stage.SUBLAYER, is_section=False, rank=-1)
        return urgency

    def _with_kin(self, choice: Choice) -> Choice:
        """With the other forms of each block that has a panel, if that panel can show them too."""
        forms: dict[str, set[int]] = defaultdict(set)
        for sheet in self.unfolder.sheets(choice) if choice.panels else ():
            for box in filter(self._policy.may_open, sheet.top.boxes()):
                for callee in self.unfolder.callees(box, choice):
                    forms[kinds.kind_of(callee)].add(self.outline.patterns.of(callee))
        for own in (own for own in forms.values() if own & choice.panels):
            for pattern in sorted(own - choice.panels)[:_MOST_VARIANTS]:
                way = replace(choice, panels=choice.panels | {pattern})
                if len(self.builder.sheets(way)) == len(self.builder.sheets(choice)):
                    choice = self._least_strained([way], _SECOND_BEST) or choice
        return choice

    def _outermost(self, choice: Choice) -> list[Slot]:
        """The boxes of the overview that are in nothing which the user has opened."""
        opened, wanted = self.unfolder.sheets(choice)[0].opened, self.outline.wishes.expand
        return [c for slot in opened if not slot.is_within(wanted) for c in slot.children]

    def strain(self, choice: Choice, most: float) -> float:
        sheets = self.builder.sheets(choice)
        count = sum(1 for sheet in sheets for _ in sheet.top.boxes())
        if count > self._most_boxes or len(sheets) > 1 + _MOST_PANELS:
            return math.inf
        view = self.builder.view(choice)
        count = sum(box.form != Form.PORT for box in view.boxes())
        return self._fitting.strain(view, most) if count <= self._most_boxes else math.inf

    def _batches(self, choice: Choice) -> dict[Batch, list[Slot]]:
        closed = [
            (slot, sheet.pattern is not None)
            for sheet in self.unfolder.sheets(choice)
            for slot in sheet.top.boxes()
            if self._policy.may_open(slot) and slot.key not in choice.listed
            if min(self.unfolder.called(slot, choice), default=-1) < 0
        ]
        stacked = [kinds.kind_of(slot.members[0]) for slot, _ in closed if kinds.is_stack(slot)]
        containers = [slot for slot, _ in closed if kinds.held_blocks(slot)]
        stages = {
            slot: self._policy.stage(slot, is_in_panel, kinds.kind_of(slot.members[0]) in stacked)
            for slot, is_in_panel in closed
        }
        details = {_place(slot) for slot, stage in stages.items() if stage == Stage.DETAIL}
        found = defaultdict(list)
        for slot, is_in_panel in closed:
            kind, stage = kinds.kind_of(slot.members[0]), stages[slot]
            if stage == Stage.SUBLAYER and class_of(slot) and _place(slot) in details:
                stage = Stage.DETAIL  # Like things are drawn alike.
            batch = Batch(stage, "", is_in_panel)
            is_joint = stage != Stage.DETAIL and (stage != Stage.STACK or len(stacked) < MANY)
            is_one_of_many = len(containers) >= MANY and slot in containers
            if not is_joint or ((batch, slot.key) in self._tried and not is_one_of_many):
                batch = Batch(stage, kind, is_in_panel and stage != Stage.DETAIL)
            found[batch].append(slot)
        return {b: slots for b, slots in found.items() if {(b, s.key) for s in slots} - self._tried}

    def _opened(self, batch: Batch, slots: list[Slot], choice: Choice) -> Choice:
        """The choice with these slots shown inside, if there is a way that fits."""
        policy, is_marked = self._policy, self._policy.urgency(batch, slots).is_marked
        if (worth := policy.worth(batch, slots)) is None:
            return choice
        is_inline = is_marked or policy.is_light(batch, slots)
        ways = [_inlined(slots, choice)] if is_inline else self._ways(batch, slots, choice)
        if best := self._least_strained(ways, worth):
            return best
        if batch.kind and (is_marked or self._policy.is_long(slots)):
            # Its two ends with a range between them say more than one closed box.
            way = self._shortener.shortened(_inlined(slots, choice), within=slots)
            return self._least_strained([way], math.inf) or choice
        return choice

    def _least_strained(self, ways: Iterable[Choice], worth: float) -> Choice | None:
        """The best of these ways, if it adds no more strain than it is `worth`."""
        best, before = None, self._strain
        most = before + worth
        for way in ways:
            if best and best.panels > way.panels and self._vital & best.panels - way.panels:
                break
            strain = self.strain(way, most)
            if strain == math.inf and worth == math.inf and not best:
                way = self._shortener.with_ends_gathered(way) or way
                strain = self.strain(way, most)
            if strain < math.inf:
                best, self._strain, most = way, strain, strain
            if best and (most := most - _SECOND_BEST) < before:
                break
        return best

    def _ways(self, batch: Batch, slots: list[Slot], choice: Choice) -> Iterator[Choice]:
        """The better ones first."""
        prefers_inline = self._policy.prefers_inline(batch, slots)
        if batch.stage == Stage.STACK and prefers_inline and not self.outline.is_small:
            added, every = self._with_every_panel(slots, choice)
            are_mixed = all(len({*map(self.outline.patterns.of, s.members)}) > 1 for s in slots)
            if are_mixed and added <= len(slots):  # Where they stand, each form would be drawn.
                yield every
            prefers_inline = self._thrift != _Thrift.STACK
        is_tower = batch.stage == Stage.WAY_TO_STACKS and all(map(kinds.held_blocks, slots))
        is_spared = self._thrift >= _Thrift.TOWERS and is_tower and not is_trunk(slots)
        if prefers_inline and not is_spared:
            yield _inlined(slots, choice)
        if any(kinds.is_control_flow(slot) or self._policy.is_gradient(slot) for slot in slots):
            return
        if batch.stage == Stage.WAY_TO_STACKS:
            outer = [*filter(kinds.holds_towers, slots)]  # Each of those is listed by itself.
            towers = [slot for slot in slots if slot not in outer]
            held, listed = [*map(kinds.held_blocks, towers)], _inlined(outer, choice)
            listed = replace(listed, listed=choice.listed.union(slot.key for slot in towers))
            if not towers and is_spared:
                yield listed
            is_open = is_trunk(slots) and self.strain(_inlined(slots, choice), math.inf) < math.inf
            if all(held) and not is_open:
                yield from self._with_panels([s for inner in held for s in inner], listed, False)
        elif batch.stage == Stage.SUBLAYER and sum(slot.share for slot in slots) < LIGHT:
            return
        elif prefers_inline and batch.stage == Stage.DETAIL and slots[0].share < HEAVY:
            return  # A panel for so light a block, used once, would claim too much attention.
        elif batch.stage == Stage.DETAIL and self._policy.is_told_enough(slots):
            return
        elif batch.kind or batch.stage == Stage.STACK:
            yield from self._with_panels(slots, choice, not batch.kind)
            is_outer = not (slots[0].parent and slots[0].parent.is_repeated)
            is_row = any(slot.first.kind == Group.STAGE for slot in slots)  # It would stay closed.
            if not prefers_inline and len(slots) < MANY and is_outer and not is_row:
                yield _inlined(slots, choice)

    def _with_every_panel(self, slots: list[Slot], choice: Choice) -> tuple[float, Choice]:
        """How many panels it adds to give one to each of their patterns, if they have several."""
        patterns = {self.outline.patterns.of(member) for slot in slots for member in slot.members}
        if not 1 < len(patterns) <= _MOST_VARIANTS:
            return math.inf, choice
        every = replace(choice, panels=choice.panels | patterns)
        return len(self.builder.sheets(every)) - len(self.builder.sheets(choice)), every

    def _with_panels(self, slots: list[Slot], choice: Choice, needs_all: bool) -> Iterator[Choice]:
        """With a panel for each of their patterns, and then for fewer and fewer."""
        shares: dict[int, float] = defaultdict(float)
        by_kind = defaultdict(set)
        for member in (member for slot in slots for member in slot.members):
            pattern = self.outline.patterns.of(member)
            shares[pattern] += self.outline.share([member]) + (member.id in self._wanted)
            by_kind[kinds.kind_of(member)].add(pattern)
        self._vital.update(pattern for pattern, share in shares.items() if share >= VITAL)
        for forms in (f for f in by_kind.values() if sum(map(shares.__getitem__, f)) >= VITAL):
            self._vital.add(max(sorted(forms), key=shares.__getitem__))
        patterns = sorted(shares, key=shares.__getitem__, reverse=True)
        added, every = self._with_every_panel(slots, choice)
        if added < len(patterns) and added <= sum(shares[p] >= LIGHT for p in patterns):
            yield every  # Light forms cost no room in the panel of their family.
        patterns = patterns[:_MOST_PANELS]
        for count in [len(patterns)] if needs_all else range(len(patterns), 0, -1):
            least, *left_out = (shares[pattern] for pattern in patterns[count - 1 :])
            parts_twins = least in left_out and least < HEAVY  # Like things are drawn alike.
            if not parts_twins and (count == 1 or least >= LIGHT or needs_all):
                yield replace(choice, panels=choice.panels.union(patterns[:count]))


def _callers_first(overview: Panel, panels: list[Panel]) -> list[Panel]:
    """In their order, except that each waits for a panel which refers to it."""
    found, left, met = [overview], list(panels), set[str]()
    while left:
        met.update(found[-1].called())
        found.append(next((panel for panel in left if panel.letter in met), left[0]))
        left.remove(found[-1])
    return found[1:]


def _place(slot: Slot) -> tuple[str, str]:
    """Its class, and that of the block which holds it."""
    return class_of(slot), class_of(slot.parent) if slot.parent else ""


def _loss(shut: list[Slot]) -> float:
    return sum(s.share * (_RANGE_LOSS if s.first.kind == Group.RANGE else 1) for s in shut)


def _inlined(slots: list[Slot], choice: Choice) -> Choice:
    return replace(choice, inline=choice.inline.union(slot.key for slot in slots))
