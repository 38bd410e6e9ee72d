"""The tree of places that a figure could have. Each place stands for items that correspond.

The children of a slot come from its first use, and take the items at the same positions in all
the others. Neighbours that repeat become one slot:

    layers.0, layers.1, layers.2      one slot of 3 copies, whose uses are the three layers
    its child self_attn               one slot, whose uses are the three attention modules
"""

from collections.abc import Set
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from modelviz.ir.graph import GraphKind
from modelviz.passes.records import Block, Group, Item, Step, idiom_of
from modelviz.passes.regroup import wrapped
from modelviz.passes.vocabulary import is_level
from modelviz.view.edits.records import UNTOUCHED, Touch
from modelviz.view.outline import Outline
from modelviz.view.stretches import Stretch, stretches


class Slot(Struct, eq=False, dict=True):
    outline: Outline
    uses: list[Item]
    """For each use of its parent, all its copies."""
    copies: int = 1
    is_parallel: bool = False
    level: int = 0
    """How many modules are around it, and itself."""
    places: range = range(0)
    """Where it lies among the items of its parent."""
    wrappers: list[list[Item]] = []
    """The uses of each module that holds nothing but it, outermost first."""
    parent: "Slot | None" = None
    depths: tuple[int, ...] = ()
    """How many equal blocks each use holds, if that differs. Its members are the first of each."""
    alternatives: list["Slot"] = []
    """If its uses are blocks of several kinds, a slot for those of each, the most used first."""

    @cached_property
    def first(self) -> Item:
        return self.uses[0]

    @cached_property
    def id(self) -> str:
        """Unlike that of any slot around it or within it."""
        return self.first.id

    @cached_property
    def key(self) -> tuple[int, bool]:
        """Slots with equal keys are open or closed together."""
        return self.outline.patterns.of(self.first), self.copies > 1

    @cached_property
    def share(self) -> float:
        return self.outline.share(self.uses)

    @cached_property
    def steps(self) -> list[Step]:
        steps = self.outline.steps
        return [step for s in map(self.outline.span, self.uses) for step in steps[s.start : s.stop]]

    @cached_property
    def covers(self) -> tuple[str, ...]:
        steps = [step for step in self.steps if not self.outline.is_hidden(step)]
        return tuple([name for step in steps for name in step.covers])

    @property
    def touch(self) -> Touch:
        """What the user's edits say of all its uses, or of a module that holds nothing else."""
        uses = self.touched_uses
        return self.outline.wishes.edited.touches[uses[0].id] if uses else UNTOUCHED

    @cached_property
    def touched_uses(self) -> list[Item]:
        touches = self.outline.wishes.edited.touches
        for uses in self.stands_for if touches else ():
            if uses[0].id in touches and len({touches.get(use.id) for use in uses}) == 1:
                return uses
        return []

    @property
    def stands_for(self) -> list[list[Item]]:
        """The uses of all that its box stands for, outermost first."""
        found = [*self.wrappers, self.members if self.first.kind == Group.STAGE else self.uses]
        only = self.children[0] if self.rounds > 1 and len(self.children) == 1 else None
        is_one_layer = only and idiom_of(only.first) and not only.children
        return found + (only.stands_for if only and is_one_layer else [])

    @cached_property
    def members(self) -> list[Item]:
        """The blocks that a panel could show for it: a stage's calls, the one module that a
        scan over layers calls, or else its uses."""
        first = self.first
        is_scan = isinstance(first, Block) and first.is_stack and not first.nodes
        if first.kind != Group.STAGE and not (is_scan and len(self.children) == 1):
            return self.uses
        return [item for use in self._blocks for item in self.outline.items(use)]

    @property
    def rows(self) -> list[list[Item]]:
        """Its copies in each use of its parent."""
        if self.depths:
            return [use.items() for use in self._blocks]
        return [self.uses[i : i + self.copies] for i in range(0, len(self.uses), self.copies)]

    @property
    def count(self) -> int:
        """How many members it has in one use of its parent."""
        return self.copies * len(self.members) // len(self.uses)

    @property
    def rounds(self) -> int:
        return self.first.repeat if isinstance(self.first, Block) else 1

    @property
    def has_weights_for_each_round(self) -> bool:
        """Whether it is a scan over a stack of layers, rather than one layer over time."""
        return isinstance(self.first, Block) and self.first.is_stack

    @property
    def is_repeated(self) -> bool:
        """Whether it runs more than once, by itself or as part of what does."""
        is_within = self.parent is not None and self.parent.is_repeated
        return len(self.uses) > 1 or self.rounds > 1 or is_within

    @cached_property
    def is_exact(self) -> bool:
        """Whether the members in the first use of its parent are all the same computation."""
        signatures = self.outline.repeats.signatures
        return len({signatures.get(member.id) for member in self.members[: self.count]}) == 1

    def is_in(self, names: Set[str]) -> bool:
        """Whether one of its uses, or of the items in a use that a view has made, is named."""
        made = (use for use in self._blocks if use.id not in self.outline.repeats.spans)
        items = [*self.uses, *(item for use in made for item in self.outline.items(use))]
        return bool(names) and any(item.id in names for item in items)

    def is_within(self, names: Set[str]) -> bool:
        """Whether it is named, or a slot around it is."""
        return self.first.id in names or (self.parent is not None and self.parent.is_within(names))

    @cached_property
    def children(self) -> list["Slot"]:
        if not self._blocks:
            return []
        found = [self._child(stretch) for stretch in stretches(self._blocks[0], self.outline)]
        fuller = {c.first.type for c in found if isinstance(c.first, Block) and c.children[1:]}
        children = [child._unwrapped(fuller) for child in found]
        for child in children:
            child.parent = self
        return children

    def gathering(self, children: list["Slot"]) -> "Slot":
        """One slot for a range of its children."""
        places = range(children[0].places.start, children[-1].places.stop)
        return self._child(Stretch(places, len(places), Group.RANGE))

    @cached_property
    def _blocks(self) -> list[Block]:
        return [use for use in self.uses if isinstance(use, Block)]

    def _child(self, stretch: Stretch) -> "Slot":
        places, period = stretch.places, stretch.period
        uses = [
            items[start]
            if period == 1
            else wrapped(items[start : start + period], "", stretch.kind)
            for items in map(self.outline.items, self._blocks)
            for start in places[::period]
        ]
        first = uses[0]
        counts = isinstance(first, Block) and is_level(first)
        level = self.level + (counts and first.id not in self.outline.wishes.focus)
        return Slot(self.outline, uses, len(places) // period, stretch.is_parallel, level, places)

    def _unwrapped(self, fuller: Set[str]) -> "Slot":
        """What a module holds, in its place, if that is one thing. But like things are drawn
        alike: a stack keeps a module of a class whose neighbours are `fuller`, and a block
        keeps a class that is stacked elsewhere."""
        wishes, first = self.outline.wishes, self.first
        if wishes.is_literal or not isinstance(first, Block) or first.idiom:
            return self
        is_wanted = first.id in wishes.expand or first.id in wishes.collapse
        if is_wanted or first.kind not in (GraphKind.MODULE, GraphKind.FUNCTION):
            return self
        if len(self.children) != 1 or first.id in self.outline.overlay.marks:
            return self
        [only] = self.children
        needs_own_box = self.touch.show or only.touch != UNTOUCHED
        if self.touch != UNTOUCHED and needs_own_box:
            return self
        if only.count > 1 and first.type in fuller:
            return self
        is_loop = only.rounds > 1 and not only.has_weights_for_each_round
        is_block = only.children and first.type in self.outline.stacked and not is_loop
        is_holder = isinstance(only.first, Block) and only.first.type in self.outline.stacked
        if only.count == 1 and is_block and not is_holder:
            return self
        if self.copies > 1 and (only.count > 1 or only.first.kind == GraphKind.TRANSFORM):
            return self
        copies, is_parallel = self.copies * only.copies, self.is_parallel or only.is_parallel
        wrappers = [self.uses, *only.wrappers]
        return Slot(self.outline, only.uses, copies, is_parallel, only.level, self.places, wrappers)


def together(slots: list[Slot]) -> Slot:
    """One slot for the uses of all. What it holds is told from the first, as they may differ."""
    first, depth = slots[0], min(len(slot.wrappers) for slot in slots)
    levels = zip(*(slot.wrappers[len(slot.wrappers) - depth :] for slot in slots), strict=True)
    wrappers = [[use for uses in level for use in uses] for level in levels]
    joint = replace(first, uses=[use for slot in slots for use in slot.uses], wrappers=wrappers)
    joint.children = first.children
    return joint


def of_any_depth(slots: list[Slot]) -> Slot:
    """One slot for rows of equal blocks, which are longer in some of these slots than in others."""
    rows = [row for slot in slots for row in slot.rows]
    uses: list[Item] = [wrapped(row, "", Group.STAGE) for row in rows]
    joint = replace(together(slots), uses=uses, copies=1, depths=tuple(map(len, rows)))
    joint.wrappers = [level for level in joint.wrappers if len(level) == len(rows)]
    joint.members, joint.children = [row[0] for row in rows], slots[0].children
    return joint
