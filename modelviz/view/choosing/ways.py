"""The ways to show closed blocks inside: where they stand, or in more or fewer panels."""

import math
from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum

from msgspec.structs import replace

from modelviz.passes.records import Group
from modelviz.view import containers, kinds
from modelviz.view.choosing.choice import Choice, inlined
from modelviz.view.choosing.policy import (
    HEAVY,
    LIGHT,
    MANY,
    VITAL,
    Batch,
    Policy,
    Stage,
    holds_short_blocks,
    is_trunk,
)
from modelviz.view.choosing.room import MOST_PANELS, Room
from modelviz.view.slots import Slot

MOST_VARIANTS = 16
"""So many patterns come of four parts that a block may lack."""


class Thrift(IntEnum):
    """What the overview gives up to make room for panels."""

    NOTHING = 0
    STACK = 1
    """Repeated blocks get panels, where they would be drawn open in the overview; and two forms of
    a block share one."""
    TOWERS = 2
    """A module around a stack stays closed, and refers to the panels of its blocks."""
    LIGHT_PARTS = 3
    """As well as that, light neighbours are one box."""
    ENDS = 4
    """And so are many inputs or outputs."""

    def includes(self, other: "Thrift") -> bool:
        return other == self or Thrift.TOWERS <= other < self


class Ways:
    def __init__(self, room: Room, policy: Policy, thrift: Thrift) -> None:
        self.builder, self.outline = room.builder, policy.outline
        self._policy, self._thrift, self._room = policy, thrift, room
        self.vital: set[int] = set()
        """The patterns that keep a panel that fits, however much it strains the page."""

    def to_open(self, batch: Batch, slots: list[Slot], choice: Choice) -> Iterator[Choice]:
        """The better ones first."""
        prefers_inline = self._policy.prefers_inline(batch, slots)
        if batch.stage == Stage.STACK and prefers_inline and not self.outline.is_small:
            added, every = self._with_every_panel(slots, choice)
            are_mixed = all(len({*map(self.outline.patterns.of, s.members)}) > 1 for s in slots)
            if are_mixed and added <= len(slots):  # Where they stand, each form would be drawn.
                yield every
                if not all(map(holds_short_blocks, slots)) and self._room.fits(every):
                    return  # Its parts would only refer to the same panel.
            prefers_inline = self._thrift != Thrift.STACK
        is_tower = batch.stage == Stage.WAY_TO_STACKS and all(map(containers.held_blocks, slots))
        is_spared = self._thrift >= Thrift.TOWERS and is_tower and not is_trunk(slots)
        if prefers_inline and not is_spared:
            yield inlined(slots, choice)
        if any(kinds.is_control_flow(slot) or self._policy.is_gradient(slot) for slot in slots):
            return
        if batch.stage == Stage.WAY_TO_STACKS:
            outer = [*filter(containers.holds_towers, slots)]  # Each of those is listed by itself.
            towers = [slot for slot in slots if slot not in outer]
            held, listed = [*map(containers.held_blocks, towers)], inlined(outer, choice)
            listed = replace(listed, listed=choice.listed.union(slot.key for slot in towers))
            if not towers and is_spared:
                yield listed
            is_open = is_trunk(slots) and self._room.fits(inlined(slots, choice))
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
                yield inlined(slots, choice)

    def _with_every_panel(self, slots: list[Slot], choice: Choice) -> tuple[float, Choice]:
        """How many panels it adds to give one to each of their patterns, if they have several."""
        patterns = {self.outline.patterns.of(member) for slot in slots for member in slot.members}
        if not 1 < len(patterns) <= MOST_VARIANTS:
            return math.inf, choice
        every = replace(choice, panels=choice.panels | patterns)
        return len(self.builder.sheets(every)) - len(self.builder.sheets(choice)), every

    def _with_panels(self, slots: list[Slot], choice: Choice, needs_all: bool) -> Iterator[Choice]:
        """With a panel for each of their patterns, and then for fewer and fewer."""
        shares: dict[int, float] = defaultdict(float)
        by_kind = defaultdict(set)
        for member in (member for slot in slots for member in slot.members):
            pattern = self.outline.patterns.of(member)
            shares[pattern] += self.outline.share([member]) + (member.id in self._policy.wanted)
            by_kind[kinds.kind_of(member)].add(pattern)
        self.vital.update(pattern for pattern, share in shares.items() if share >= VITAL)
        for forms in (f for f in by_kind.values() if sum(map(shares.__getitem__, f)) >= VITAL):
            self.vital.add(max(sorted(forms), key=shares.__getitem__))
        patterns = sorted(shares, key=shares.__getitem__, reverse=True)
        added, every = self._with_every_panel(slots, choice)
        if added < len(patterns) and added <= sum(shares[p] >= LIGHT for p in patterns):
            yield every  # Light forms cost no room in the panel of their family.
        patterns = patterns[:MOST_PANELS]
        for count in [len(patterns)] if needs_all else range(len(patterns), 0, -1):
            least, *left_out = (shares[pattern] for pattern in patterns[count - 1 :])
            parts_twins = least in left_out and least < HEAVY  # Like things are drawn alike.
            if not parts_twins and (count == 1 or least >= LIGHT or needs_all):
                yield replace(choice, panels=choice.panels.union(patterns[:count]))
