"""A decision on what is open, and the trees of parts that follow from it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from modelviz.ir.graph import GraphKind
from modelviz.passes.matching.op_names import JOINS
from modelviz.passes.records import Block, Group, Item
from modelviz.passes.vocabulary import is_call, is_end, is_method, is_sum
from modelviz.view.containers import held_blocks, holds_stacks, joins_own_paths, stacks_in
from modelviz.view.edits.records import UNTOUCHED
from modelviz.view.kinds import (
    is_control_flow,
    is_stack,
    is_sublayer,
    kind_of,
    only_norms_a_sublayer,
)
from modelviz.view.labels.names import class_of, is_entry, name_of
from modelviz.view.outline import Outline
from modelviz.view.slots import Slot

MANY_FORMS = 3
"""Two forms of a block are clearest side by side. More leave no room for what is in them."""
_SECTION = 0.02
"""The least share of a module that gets a frame as one section of the model, as a tower does."""
_MOST_SECTIONS = 3
_PEER = 0.2
"""Methods with this share, such as `encode` and `decode`, all get a frame if one does."""
_TRUNK = 0.8
"""A method with this share is the model, and a panel for it would leave the overview empty."""
_SHORT_METHOD = 6
"""So few parts take little more room than a box for them would."""


class Choice(Struct, frozen=True):
    inline: frozenset[tuple[int, bool]] = frozenset()
    """The keys of the slots that are open where they stand."""
    panels: frozenset[int] = frozenset()
    """The patterns that have a panel."""
    listed: frozenset[tuple[int, bool]] = frozenset()
    """The keys of the closed slots that refer to panels for the blocks which they hold."""
    ranges: Mapping[Slot, tuple[range, ...]] = {}
    """For a slot, the stretches of its children that are one box each."""
    order: tuple[int, ...] = ()
    """The patterns in the order of their letters, if not in that in which boxes call them."""
    many_forms: int = MANY_FORMS
    """So many forms of a block share a panel, even if a box then holds several kinds of block."""
    depth: float = 0
    """All that lies fewer modules deep than this is open."""

    def __hash__(self) -> int:
        return hash((self.inline, self.panels, self.listed, self.many_forms, *self.ranges.values()))


class Part(Struct, eq=False):
    """A slot as it is drawn: a box, or a frame around parts."""

    slot: Slot
    parts: list["Part"] | None = None
    """None for a box."""

    def walk(self) -> Iterator["Part"]:
        todo = [self]
        while todo:
            yield (part := todo.pop())
            todo += reversed(part.parts or ())

    def boxes(self) -> Iterator[Slot]:
        return (part.slot for part in self.walk() if part.parts is None)


class Sheet(Struct, eq=False):
    """The overview, or a panel."""

    pattern: int | None
    top: Part
    opened: list[Slot]
    """The slots that are open in it, with a frame or without."""
    variants: tuple[int | None, ...] = ()
    """The other patterns of its family, which it shows as well."""
    optional: Mapping[Slot, list[Item]] = {}
    """For each box that some of its uses lack, those that have it."""
    biased: Mapping[Slot, list[Item]] = {}
    """For each attention that gets a mask or a bias in only some uses, those uses."""

    def uses_with(self, box: Slot) -> list[Item]:
        return self.optional.get(box, self.top.slot.uses)


class Unfolder:
    """Carries out choices. It keeps the slots that it makes, with all that they have computed."""

    def __init__(self, outline: Outline) -> None:
        self.outline, self.root = outline, Slot(outline, [outline.root])
        self._made: dict[object, Slot] = {}
        self.sheets = cache(self._sheets)

    def _sheets(self, choice: Choice) -> list[Sheet]:
        """The overview, and then each panel after all that use it."""
        sheets = [self._sheet(None, self.root, choice)]
        callers: dict[int, list[Slot]] = defaultdict(list)
        while True:
            for slot in sheets[-1].top.boxes():
                for pattern in dict.fromkeys(self.called(slot, choice)):
                    callers[pattern] += [slot]
            callers.pop(-1, None)
            if not callers:
                return sheets
            pattern = max(callers, key=lambda p: (self._size(p, callers[p][0], choice), p))
            slots = callers.pop(pattern)
            key = pattern, *slots
            if key not in self._made:
                members = (member for slot in slots for member in self.callees(slot, choice))
                uses = [use for use in members if self.outline.patterns.of(use) == pattern]
                uses.sort(key=self.outline.patterns.has_idle_result)
                self._made[key] = Slot(self.outline, uses, parent=slots[0])
                if all(s.wrappers and len(s.wrappers[0]) == len(s.members) for s in slots):
                    outer = [use for slot in slots for use in slot.wrappers[0]]
                    self._made[key].wrappers = [outer] * (len(outer) == len(uses))
            sheets.append(self._sheet(pattern, self._made[key], choice))

    def _size(self, pattern: int, caller: Slot, choice: Choice) -> int:
        """The number of its steps, which is greater than that of any pattern within it."""
        place = self.called(caller, choice).index(pattern)
        return len(self.outline.span(self.callees(caller, choice)[place]))

    def callees(self, slot: Slot, choice: Choice) -> list[Item]:
        """The blocks of a closed slot that panels may show, use by use."""
        if not choice.listed or slot.key not in choice.listed:
            return slot.members
        shown = (inner for inner in held_blocks(slot) if not self.outline.is_hidden(inner.first))
        held = (member for inner in shown for member in inner.members)
        return sorted(held, key=lambda member: self.outline.span(member).start)

    def called(self, slot: Slot, choice: Choice) -> list[int]:
        """For each of its callees the pattern, or -1 if that has no panel."""
        if not choice.panels or not isinstance(slot.first, Block):
            return []
        patterns = map(self.outline.patterns.of, self.callees(slot, choice))
        return [pattern if pattern in choice.panels else -1 for pattern in patterns]

    def shown(self, slot: Slot, choice: Choice) -> list[tuple[range, Slot]]:
        """Its children, with one for each range; and which of them each stands for."""
        ranges = {stretch.start: stretch for stretch in choice.ranges.get(slot, ())}
        found, start = [], 0
        while start < len(slot.children):
            if stretch := ranges.get(start):
                if (slot, stretch) not in self._made:
                    self._made[slot, stretch] = slot.gathering(slot.children[start : stretch.stop])
                found.append((stretch, self._made[slot, stretch]))
            else:
                found.append((range(start, start + 1), slot.children[start]))
            start = found[-1][0].stop
        return [pair for pair in found if not self.outline.is_hidden(pair[1].first)]

    def _sheet(self, pattern: int | None, top: Slot, choice: Choice) -> Sheet:
        opened: list[Slot] = []

        def inside(slot: Slot, is_framed: bool, has_sections: bool) -> list[Part]:
            opened.append(slot)
            children = [child for _, child in self.shown(slot, choice)]
            inner = [child for child in children if not is_end(child.first)]
            has_sections = not is_framed and (has_sections or _has_sections(inner))
            stacked = {kind_of(child.members[0]) for child in inner if is_stack(child)}
            parts = []
            for child in children:
                is_alone = len(inner) == 1
                is_only_content = is_alone and slot is not self.root and not is_control_flow(slot)
                is_peer = kind_of(child.first) in stacked or (has_sections and _is_section(child))
                if not self._is_open(child, choice, is_only_content):
                    parts.append(Part(child))
                elif self._needs_frame(child, is_alone, is_peer):
                    parts.append(Part(child, inside(child, True, False)))
                else:
                    parts += inside(child, is_framed, has_sections and _is_method(child))
            return parts

        return Sheet(pattern, Part(top, inside(top, pattern is not None, False)), opened)

    def _is_open(self, slot: Slot, choice: Choice, is_only_content: bool) -> bool:
        first, outline = slot.first, self.outline
        if not isinstance(first, Block) or first.id in outline.wishes.collapse:
            return False
        if slot.members[0].id in outline.in_panels and first.id not in outline.forced:
            return False
        if first.kind == Group.NAMED or first.id in outline.forced:
            return True
        if slot.key in choice.inline or slot.level < choice.depth:
            return True
        if first.id not in outline.repeats.spans and slot.is_in(outline.forced):
            return True
        is_only_content = (
            is_only_content or _is_part_of_forward(slot) or only_norms_a_sublayer(slot)
        )
        is_plain = slot.count == 1 and first.kind not in (Group.RANGE, GraphKind.TRANSFORM)
        return is_only_content and is_plain and not outline.wishes.is_literal

    def _needs_frame(self, slot: Slot, is_alone: bool, is_peer: bool) -> bool:
        """`is_peer` says whether it is one of several like things, which must be told apart."""
        first, wishes = slot.first, self.outline.wishes
        assert isinstance(first, Block)
        if slot.copies > 1 or first.kind == GraphKind.TRANSFORM or first.sharing:
            return True
        if first.kind in (Group.STAGE, Group.RANGE):
            return False
        if first.id in self.outline.overlay.marks or replace(slot.touch, show=None) != UNTOUCHED:
            return True
        if is_alone and (slot.level == 0 or not wishes.is_literal):
            return False
        if wishes.is_literal or first.id in wishes.expand or self.outline.is_small:
            return first.kind != Group.IDIOM
        if _is_part_of_forward(slot) or (_is_method(slot) and slot.is_repeated):
            return False
        if _is_method(slot):
            peers = (s for s in (slot.parent or slot).children if _is_method(s) and s.share > _PEER)
            return not all(map(_leads_to_section, {slot, *peers}))
        is_scope = first.kind == GraphKind.FUNCTION and not first.type
        is_told_apart = is_peer or _is_odd_block(slot) or _is_one_of_branches(slot)
        return is_scope or bool(first.method) or is_told_apart


def _is_method(slot: Slot) -> bool:
    """Whether it is a method that a module calls on itself."""
    first = slot.first
    return isinstance(first, Block) and is_method(first)


def _is_odd_block(slot: Slot) -> bool:
    """Whether it is a lone block among repeated ones. With no frame, it would read as their kind
    or as loose layers."""
    first, calls = slot.first, slot.outline.calls_by_class
    if first.kind != GraphKind.MODULE or slot.is_repeated or stacks_in(slot) or not slot.parent:
        return False
    has_sublayer = any(map(is_sublayer, slot.children))
    has_sum = any(is_sum(child.first) for child in slot.children)
    has_join = any(child.first.title in JOINS for child in slot.children[1:-1])
    is_block = (has_sublayer and has_sum) or (has_join and calls[class_of(slot)] == 1)
    return is_block and any(is_stack(s) or joins_own_paths(s) for s in slot.parent.children)


def _is_one_of_branches(slot: Slot) -> bool:
    """Whether it runs beside its like, as a policy head and a value head do, and only the names
    of their modules tell which is which."""

    def is_branch(one: Slot) -> bool:
        name = name_of(one) if one.first.kind == GraphKind.MODULE and not one.is_repeated else ""
        is_lost = one.children[1:] and not any(map(name_of, one.children))
        return bool(name and is_lost and not is_entry(name))

    def reads(later: Slot, earlier: Slot) -> bool:
        span, own = (slot.outline.span(one.first) for one in (earlier, later))
        return any(source in span for n in own for source, _ in slot.outline.entering[n])

    row = slot.parent.children if slot.parent and is_branch(slot) else [slot]
    pairs = (pair for pair in pairwise(row) if slot in pair)
    return any(is_branch(a) and is_branch(b) and not reads(b, a) for a, b in pairs)


def _leads_to_section(method: Slot) -> bool:
    return any(map(_is_section, method.children)) and holds_stacks(method)


def _is_part_of_forward(slot: Slot) -> bool:
    """As `forward_features` and `forward_head` are: one way through one trunk, cut for reuse."""
    first = slot.first
    if not (_is_method(slot) and first.title.lstrip("_").startswith("forward_") and slot.parent):
        return False
    is_short = len(slot.children) <= _SHORT_METHOD or holds_stacks(slot)
    stacked = sum(bool(stacks_in(other)) for other in slot.parent.children)
    return (is_short and stacked == 1) or (not stacked and (is_short or slot.share > _TRUNK))


def _is_section(slot: Slot) -> bool:
    is_module = isinstance(slot.first, Block) and is_call(slot.first) and not _is_method(slot)
    return is_module and slot.copies == 1 and slot.share >= _SECTION


def _has_sections(slots: list[Slot]) -> bool:
    """Whether a few large modules make up the model, as an encoder and a decoder do."""
    inner = [c for slot in slots for c in (slot.children if _is_method(slot) else [slot])]
    sections = [slot for slot in inner if _is_section(slot)]
    stacks = [slot for slot in inner if is_stack(slot)]  # One that has a module is a tower too.
    towers = sum(map(holds_stacks, sections)) + len(stacks)
    towers = sum(bool(stacks_in(slot)) for slot in sections) if towers == 1 else towers
    is_few = 1 < (towers or len(sections)) <= _MOST_SECTIONS >= len(sections) / 2
    return is_few and all(stack.wrappers and len(stack.wrappers[0]) == 1 for stack in stacks)


def inlined(slots: list[Slot], choice: Choice) -> Choice:
    """The choice with these slots open where they stand."""
    return replace(choice, inline=choice.inline.union(slot.key for slot in slots))
