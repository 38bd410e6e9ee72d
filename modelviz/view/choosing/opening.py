"""Opens one kind of block after another, the heaviest first.

Each kind is tried once, where it stands or as a panel. The way that strains the page least is
kept, if any is worth it.
"""

import math
from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from modelviz.passes.vocabulary import is_end
from modelviz.view import containers, kinds
from modelviz.view.choosing.choice import Choice, inlined
from modelviz.view.choosing.policy import (
    MANY,
    Batch,
    Policy,
    Stage,
    Urgency,
    is_trunk,
)
from modelviz.view.choosing.room import Room
from modelviz.view.choosing.shorten import Shortener
from modelviz.view.choosing.ways import MOST_VARIANTS, Thrift, Ways
from modelviz.view.labels.names import class_of
from modelviz.view.slots import Slot

SECOND_BEST = 0.21
"""The strain that it is worth to open a block in one way rather than in the next best."""
_OPEN_TOWERS = 0.35
"""The same for an encoder and a decoder, which papers draw open and side by side."""


class Opener:
    def __init__(self, room: Room, policy: Policy, thrift: Thrift) -> None:
        self._room, self._policy, self._thrift = room, policy, thrift
        self.builder, self.outline = room.builder, policy.outline
        self.unfolder = room.builder.unfolder
        self._shortener = Shortener(room)
        self._ways = Ways(room, policy, thrift)
        self._strain = 0.0
        """That of the choice so far."""
        self._tried: set[tuple[Batch, object]] = set()

    def choose(self, start: Choice) -> Choice:
        """The start, with all opened that is worth its room."""
        inner = [child for child in self.unfolder.root.children if not is_end(child.first)]
        is_one_block = len(inner) == 1 == inner[0].count and not kinds.is_control_flow(inner[0])
        choice = inlined(inner * is_one_block, start)  # One box would say nothing.
        if self._thrift == Thrift.STACK:
            choice = replace(choice, many_forms=2)
        if self._thrift == Thrift.ENDS:
            choice = self._shortener.with_ends_gathered(choice) or choice
        if self._thrift >= Thrift.LIGHT_PARTS:
            choice = self._shortener.with_light_parts_gathered(choice)
        if not self.outline.wishes.expand or len(self._outermost(choice)) > self._room.most_boxes:
            choice = self._shortener.shortened(choice)  # What the user opens may exceed the page.
        self._strain = self._room.strain(choice)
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
            for pattern in sorted(own - choice.panels)[:MOST_VARIANTS]:
                way = replace(choice, panels=choice.panels | {pattern})
                if len(self.builder.sheets(way)) == len(self.builder.sheets(choice)):
                    choice = self._least_strained([way], SECOND_BEST) or choice
        return choice

    def _outermost(self, choice: Choice) -> list[Slot]:
        """The boxes of the overview that are in nothing which the user has opened."""
        opened, wanted = self.unfolder.sheets(choice)[0].opened, self.outline.wishes.expand
        return [c for slot in opened if not slot.is_within(wanted) for c in slot.children]

    def _batches(self, choice: Choice) -> dict[Batch, list[Slot]]:
        closed = [
            (slot, sheet.pattern is not None)
            for sheet in self.unfolder.sheets(choice)
            for slot in sheet.top.boxes()
            if self._policy.may_open(slot) and slot.key not in choice.listed
            if min(self.unfolder.called(slot, choice), default=-1) < 0
        ]
        stacked = [kinds.kind_of(slot.members[0]) for slot, _ in closed if kinds.is_stack(slot)]
        holders = [slot for slot, _ in closed if containers.held_blocks(slot)]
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
            is_one_of_many = len(holders) >= MANY and slot in holders
            if not is_joint or ((batch, slot.key) in self._tried and not is_one_of_many):
                batch = Batch(stage, kind, is_in_panel and stage != Stage.DETAIL)
            found[batch].append(slot)
        return {b: slots for b, slots in found.items() if {(b, s.key) for s in slots} - self._tried}

    def _opened(self, batch: Batch, slots: list[Slot], choice: Choice) -> Choice:
        """The choice with these slots shown inside, if there is a way that fits."""
        policy, is_marked = self._policy, self._policy.urgency(batch, slots).is_marked
        if (worth := policy.worth(batch, slots, self._strain)) is None:
            return choice
        is_inline = is_marked or policy.is_light(batch, slots)
        ways = [inlined(slots, choice)] if is_inline else self._ways.to_open(batch, slots, choice)
        if self._thrift >= Thrift.LIGHT_PARTS and is_trunk(slots) and not is_marked:
            ways = (self._shortener.with_light_parts_gathered(way, slots) for way in ways)
        are_towers = batch.stage == Stage.WAY_TO_STACKS and len(slots) == 2
        if best := self._least_strained(ways, worth, _OPEN_TOWERS if are_towers else SECOND_BEST):
            return best
        if batch.kind and (is_marked or self._policy.is_long(slots)):
            # Its two ends with a range between them say more than one closed box.
            way = self._shortener.shortened(inlined(slots, choice), within=slots)
            return self._least_strained([way], math.inf) or choice
        return choice

    def _least_strained(
        self, ways: Iterable[Choice], worth: float, lead: float = SECOND_BEST
    ) -> Choice | None:
        """The best of these ways, if it adds no more strain than it is `worth`. A later one must
        have so much less strain than an earlier one as its `lead`."""
        best, before = None, self._strain
        most = before + worth
        for way in ways:
            if best and best.panels > way.panels and self._ways.vital & best.panels - way.panels:
                break
            strain = self._room.strain(way, most)
            if strain == math.inf and worth == math.inf and not best:
                way = self._shortener.with_ends_gathered(way) or way
                strain = self._room.strain(way, most)
            if strain < math.inf:
                best, self._strain, most = way, strain, strain
            if best and (most := most - lead) < before:
                break
        return best


def _place(slot: Slot) -> tuple[str, str]:
    """Its class, and that of the block which holds it."""
    return class_of(slot), class_of(slot.parent) if slot.parent else ""
