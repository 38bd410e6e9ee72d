"""Chooses what to open: the most telling figure that fits its page.

It starts with everything closed. Then it tries each kind of block once, the heaviest first, where
it stands or as a panel, and keeps the way that strains the page least, if any is worth it.
If the overview has then left no room for a heavy stack, it starts again with a smaller overview.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Set
from enum import IntEnum
from typing import NamedTuple

from msgspec.structs import replace

from modelviz.errors import ModelvizError
from modelviz.ir.graph import Transform
from modelviz.passes.records import Block, Group, Role, idiom_of
from modelviz.passes.vocabulary import is_call, is_end, is_transform
from modelviz.view import kinds
from modelviz.view.building.build import Builder
from modelviz.view.choosing.choice import Choice
from modelviz.view.choosing.shorten import Shortener
from modelviz.view.options import Options
from modelviz.view.outline import Outline
from modelviz.view.page import PAGES
from modelviz.view.records import Form, View
from modelviz.view.slots import Slot

Strain = Callable[[View, float], float]
"""How badly a view fits the page: 0 if with ease; infinite if worse than the second argument."""

_HEAVY = 0.1
"""A kind of block with this share of the parameters or FLOPs is shown inside if at all possible."""
_VITAL = 0.25
"""One pattern with this share is most of what there is to say."""
_LIGHT = 0.015
"""Below this share, a kind of block is not worth a reader's time."""
_PAPER_BOXES, _MOST_BOXES, _MOST_PANELS = 72, 150, 8
"""More than a reader can take in: on a page of a paper, and on any."""
_MANY = 3
"""So many blocks of one kind are always drawn by a panel, rather than each where it stands."""
_SUBLAYER = 6
"""The most parts of a sublayer. What has a residual and more parts is a block of its own."""
_LONG_BLOCK = 14
"""A block of more parts than this would make the overview too long to take in."""
_FEW_SUBLAYERS = 4
"""In a block of more, their names are the story, and none is replaced by its layers."""
_LIGHT_STRAIN, _HEAVY_STRAIN, _STACK_STRAIN = 0.06, 0.2, 0.45
"""How much strain it is worth to open a light block, a heavy one, and a stack of heavy ones."""
_SECOND_BEST = 0.21
"""The strain that it is worth to open a block in one way rather than in the next best."""
_RANGE_LOSS = 10
"""A range hides the names and the wiring of its blocks, and is so much worse than a closed box."""


class _Stage(IntEnum):
    """Blocks are opened from the last of these to the first, and within each by their weight."""

    DETAIL = 0
    SUBLAYER = 1
    """Part of a block's own story, such as a norm and an attention with their residual."""
    STACK = 2
    WAY_TO_STACKS = 3


class _Thrift(IntEnum):
    """What the overview gives up to make room for panels. Each includes those before."""

    NOTHING = 0
    TOWERS = 1
    """A module around a stack stays closed, and refers to the panels of its blocks."""
    LIGHT_PARTS = 2
    """Light neighbours are one box, and so are many inputs."""


class _Batch(NamedTuple):
    """Closed slots that are opened together or not at all."""

    stage: _Stage
    kind: str
    """Empty for all of a stage, whatever their kinds. If that fails, each kind is tried alone."""
    is_in_panel: bool


def chosen_view(
    outline: Outline, options: Options, strain: Strain, is_limited: bool = False
) -> View:
    """If that leaves an edit out of sight, it chooses again, and opens the way to it first."""
    builder = Builder(outline, is_limited)
    start = Choice(panels=_asked_panels(outline))
    if not options.fits_page:
        depth = math.inf if options.depth is None else options.depth
        return builder.final_view(replace(start, depth=depth))
    page, paper = options.sheet, PAGES["paper"]
    size = page.width * page.height / (paper.width * paper.height)
    most = int(min(_PAPER_BOXES * max(size, 1), _MOST_BOXES))
    view = builder.final_view(_Chooser(builder, strain, most).best(start))
    if unseen := {name for place in view.unseen for name in outline.wishes.edited.targets[place]}:
        ways_in = outline.with_outer(unseen) - unseen
        other = builder.final_view(_Chooser(builder, strain, most, ways_in).best(start))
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
        self, builder: Builder, strain: Strain, most_boxes: int, wanted: Set[str] = frozenset()
    ) -> None:
        """The blocks that are `wanted` are opened in any way that fits."""
        self._wanted = wanted
        self.builder, self.unfolder, self.outline = builder, builder.unfolder, builder.outline
        self._strain_of_view, self._most_boxes = strain, most_boxes
        self._shortener = Shortener(self.unfolder, self.strain, most_boxes)
        self._strain = 0.0
        """That of the choice so far."""
        self._vital: set[int] = set()
        """The patterns that keep a panel that fits, however much it strains the page."""
        self._tried: set[tuple[_Batch, object]] = set()
        self._thrift = _Thrift.NOTHING

    def best(self, start: Choice) -> Choice:
        """With no more thrift than it takes to show the heavy stacks inside."""
        best = self._choose(start, _Thrift.NOTHING)
        if self._wanted or self.outline.marked or self.outline.forced:
            return best  # Thrift could close what has to be seen.
        for thrift in (_Thrift.TOWERS, _Thrift.LIGHT_PARTS):
            shut = self._shut(best)
            if any(map(kinds.stacks_in, shut)) and self._saves_room(thrift, best):
                other = self._choose(start, thrift)
                best = other if _loss(self._shut(other)) <= _loss(shut) - _HEAVY else best
        return best

    def _shut(self, choice: Choice) -> list[Slot]:
        """The heavy boxes of the overview whose blocks no panel shows."""
        boxes, closed = self.unfolder.sheets(choice)[0].top.boxes(), self.outline.wishes.collapse
        heavy = (s for s in boxes if s.children and s.share >= _HEAVY and s.id not in closed)
        return [slot for slot in heavy if max(self.unfolder.called(slot, choice), default=-1) < 0]

    def _saves_room(self, thrift: _Thrift, choice: Choice) -> bool:
        if thrift == _Thrift.LIGHT_PARTS:
            return self._shortener.with_light_parts_gathered(choice) != choice
        towers = [*filter(kinds.held_blocks, self.unfolder.sheets(choice)[0].opened[1:])]
        return bool(towers) and not _is_trunk(towers)

    def _choose(self, start: Choice, thrift: _Thrift) -> Choice:
        self._thrift, self._tried, self._vital = thrift, set(), set()
        inner = [child for child in self.unfolder.root.children if not is_end(child.first)]
        is_one_block = len(inner) == 1 == inner[0].count and not kinds.is_control_flow(inner[0])
        choice = _inlined(inner * is_one_block, start)  # One box would say nothing.
        if thrift == _Thrift.LIGHT_PARTS:
            choice = self._shortener.with_light_parts_gathered(choice)
        if not self.outline.wishes.expand or len(self._outermost(choice)) > self._most_boxes:
            choice = self._shortener.shortened(choice)  # What the user opens may exceed the page.
        self._strain = self.strain(choice, math.inf)
        while batches := self._batches(choice):
            batch, slots = max(batches.items(), key=lambda pair: self._urgency(*pair))
            self._tried.update((batch, slot.key) for slot in slots)
            choice = self._opened(batch, slots, choice)
        return choice

    def _outermost(self, choice: Choice) -> list[Slot]:
        """The boxes of the overview that are in nothing which the user has opened."""
        opened, wanted = self.unfolder.sheets(choice)[0].opened, self.outline.wishes.expand
        return [c for slot in opened if not slot.is_within(wanted) for c in slot.children]

    def strain(self, choice: Choice, most: float) -> float:
        sheets = self.unfolder.sheets(choice)
        count = sum(1 for sheet in sheets for _ in sheet.top.boxes())
        if count > self._most_boxes or len(sheets) > 1 + _MOST_PANELS:
            return math.inf
        view = self.builder.view(choice)
        count = sum(box.form != Form.PORT for box in view.boxes())
        return self._strain_of_view(view, most) if count <= self._most_boxes else math.inf

    def _batches(self, choice: Choice) -> dict[_Batch, list[Slot]]:
        closed = [
            (slot, sheet.pattern is not None)
            for sheet in self.unfolder.sheets(choice)
            for slot in sheet.top.boxes()
            if self._may_open(slot) and slot.key not in choice.listed
            if min(self.unfolder.called(slot, choice), default=-1) < 0
        ]
        stacked = [kinds.kind_of(slot.members[0]) for slot, _ in closed if kinds.is_stack(slot)]
        containers = [slot for slot, _ in closed if kinds.held_blocks(slot)]
        found = defaultdict(list)
        for slot, is_in_panel in closed:
            kind = kinds.kind_of(slot.members[0])
            stage = self._stage(slot, is_in_panel, kind in stacked)
            batch = _Batch(stage, "", is_in_panel)
            is_joint = stage != _Stage.DETAIL and (stage != _Stage.STACK or len(stacked) < _MANY)
            is_one_of_many = len(containers) >= _MANY and slot in containers
            if not is_joint or ((batch, slot.key) in self._tried and not is_one_of_many):
                batch = _Batch(stage, kind, is_in_panel and stage != _Stage.DETAIL)
            found[batch].append(slot)
        return {b: slots for b, slots in found.items() if {(b, s.key) for s in slots} - self._tried}

    def _stage(self, slot: Slot, is_in_panel: bool, is_like_a_stack: bool) -> _Stage:
        if kinds.holds_stacks(slot) or kinds.is_control_flow(slot) or kinds.held_blocks(slot):
            return _Stage.WAY_TO_STACKS
        if is_like_a_stack:
            return _Stage.STACK
        is_inner = is_in_panel or slot.is_repeated
        is_part = self.outline.has_residual(slot.first) or kinds.is_sequence(slot)
        is_sublayer = is_part and len(slot.children) <= _SUBLAYER
        siblings = slot.parent.children if slot.parent else ()
        is_among_few = sum(bool(other.children) for other in siblings) <= _FEW_SUBLAYERS
        if is_inner and is_among_few and (is_sublayer or kinds.is_short_chain(slot)):
            return _Stage.SUBLAYER
        return _Stage.DETAIL

    def _may_open(self, slot: Slot) -> bool:
        first, outline = slot.first, self.outline
        if not isinstance(first, Block) or first.kind == Group.RANGE:
            return False
        if first.id in outline.wishes.collapse:
            return False
        if kinds.is_loop_of_one_layer(slot) and not slot.is_in(outline.marked):
            return False
        if outline.overlay.mutes:  # Only the way to what is marked is opened.
            mark = outline.overlay.marks.get(first.id)
            holds_mark = any(child.is_in(outline.marked) for child in slot.children)
            return holds_mark and not (mark and mark.is_whole)
        if is_transform(first, Transform.LOSS, Transform.UPDATE):
            return any(map(is_call, first.walk()))
        return not self._is_gradient(slot) or slot.copies > 1 or bool(first.subgraphs)

    def _is_gradient(self, slot: Slot) -> bool:
        return slot.members[0].id in self.outline.gradients

    def _urgency(self, batch: _Batch, slots: list[Slot]) -> tuple[bool, bool, _Stage, bool, float]:
        is_marked = any(slot.is_in(self.outline.marked) for slot in slots)
        share = sum(slot.share for slot in slots)
        is_section = share >= _HEAVY and not (slots[1:] or slots[0].is_repeated)
        is_told = share >= _HEAVY and kinds.is_told_by_its_label(slots[0])
        rank = (
            math.inf if self._is_wanted(slots) else min(share, 1.5 * _HEAVY) if is_told else share
        )
        return is_marked, not self._is_gradient(slots[0]), batch.stage, is_section, rank

    def _is_wanted(self, slots: list[Slot]) -> bool:
        return bool(self._wanted) and any(slot.is_in(self._wanted) for slot in slots)

    def _opened(self, batch: _Batch, slots: list[Slot], choice: Choice) -> Choice:
        """The choice with these slots shown inside, if there is a way that fits."""
        is_marked, is_forward, stage, *_ = self._urgency(batch, slots)
        share, is_wanted = sum(slot.share for slot in slots), self._is_wanted(slots)
        is_light = share < _LIGHT and stage == _Stage.DETAIL and not (is_marked or is_wanted)
        if is_light and not (self.outline.is_small or self._is_small_section(slots)):
            return choice
        ways = (
            [_inlined(slots, choice)] if is_marked or is_light else self._ways(batch, slots, choice)
        )
        is_most = _is_trunk(slots) or (stage == _Stage.STACK and share > 1 / 2 and not slots[1:])
        if is_marked or is_wanted or (is_forward and (stage == _Stage.WAY_TO_STACKS or is_most)):
            worth = math.inf
        elif is_forward and share >= _HEAVY:
            is_told = any(map(kinds.is_field_block, slots)) and stage == _Stage.DETAIL
            is_story = stage == _Stage.STACK or (share > _VITAL and not is_told)
            worth = _STACK_STRAIN if is_story else _HEAVY_STRAIN
        else:
            worth = _LIGHT_STRAIN
        if best := self._least_strained(ways, worth):
            return best
        if batch.kind and (is_marked or self._is_long(slots)):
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

    def _is_long(self, slots: list[Slot]) -> bool:
        return _is_trunk(slots) and len(slots[0].children) > 2 * _SUBLAYER

    def _is_small_section(self, slots: list[Slot]) -> bool:
        """Whether it is a short part of the model's own, such as its embeddings or its stem."""
        slot = slots[0]
        is_short = len(slot.children) <= _SUBLAYER and not kinds.is_field_block(slot)
        is_single = not any(slot.is_repeated for slot in slots) and len(slots) < _MANY
        roles = {idiom.role for step in slot.steps if (idiom := idiom_of(step))}
        is_flat = not any(child.children for child in slot.children)
        return is_single and is_short and is_flat and bool(roles & {Role.EMBEDDING, Role.CONV})

    def _ways(self, batch: _Batch, slots: list[Slot], choice: Choice) -> Iterator[Choice]:
        """The better ones first."""
        prefers_inline = self._prefers_inline(batch, slots)
        is_tower = batch.stage == _Stage.WAY_TO_STACKS and all(map(kinds.held_blocks, slots))
        if prefers_inline and not (self._thrift and is_tower and not _is_trunk(slots)):
            yield _inlined(slots, choice)
        if any(kinds.is_control_flow(slot) or self._is_gradient(slot) for slot in slots):
            return
        if batch.stage == _Stage.WAY_TO_STACKS:
            held = [*map(kinds.held_blocks, slots)]
            listed = replace(choice, listed=choice.listed.union(slot.key for slot in slots))
            is_open = _is_trunk(slots) and self.strain(_inlined(slots, choice), math.inf) < math.inf
            if all(held) and not is_open:
                yield from self._with_panels([s for inner in held for s in inner], listed, False)
        elif prefers_inline and batch.stage == _Stage.DETAIL and slots[0].share < _HEAVY:
            return  # A panel for so light a block, used once, would claim too much attention.
        elif batch.kind or batch.stage == _Stage.STACK:
            yield from self._with_panels(slots, choice, not batch.kind)
            is_outer = not (slots[0].parent and slots[0].parent.is_repeated)
            if not prefers_inline and len(slots) < _MANY and is_outer:
                yield _inlined(slots, choice)

    def _with_panels(self, slots: list[Slot], choice: Choice, needs_all: bool) -> Iterator[Choice]:
        """With a panel for each of their patterns, and then for fewer and fewer."""
        shares: dict[int, float] = defaultdict(float)
        for member in (member for slot in slots for member in slot.members):
            weight = self.outline.share([member]) + (member.id in self._wanted)
            shares[self.outline.patterns.of(member)] += weight
        self._vital.update(pattern for pattern, share in shares.items() if share >= _VITAL)
        patterns = sorted(shares, key=shares.__getitem__, reverse=True)[:_MOST_PANELS]
        for count in [len(patterns)] if needs_all else range(len(patterns), 0, -1):
            if count == 1 or shares[patterns[count - 1]] >= _LIGHT or needs_all:
                yield replace(choice, panels=choice.panels.union(patterns[:count]))

    def _prefers_inline(self, batch: _Batch, slots: list[Slot]) -> bool:
        if batch.stage in (_Stage.WAY_TO_STACKS, _Stage.SUBLAYER) or self._is_gradient(slots[0]):
            return True
        if self.outline.is_small:
            return True
        if len(slots) >= _MANY:
            return False
        if batch.stage == _Stage.STACK:
            return all(map(_is_short_stack, slots)) and len({slot.key for slot in slots}) == len(
                slots
            )
        slot = slots[0]
        if slots[1:] or slot.is_repeated:
            return False
        return not kinds.is_field_block(slot) or slot.share > 1 / 2


def _loss(shut: list[Slot]) -> float:
    return sum(s.share * (_RANGE_LOSS if s.first.kind == Group.RANGE else 1) for s in shut)


def _is_short_stack(slot: Slot) -> bool:
    if slot.first.kind == Group.STAGE:
        return len(slot.children) < _MANY
    body = slot.children[0] if slot.has_weights_for_each_round and not slot.children[1:] else slot
    return len(body.children) <= _LONG_BLOCK


def _is_trunk(slots: list[Slot]) -> bool:
    """Whether it is one block, used once, that is most of the model."""
    return len(slots) == 1 and not slots[0].is_repeated and slots[0].share > 1 / 2


def _inlined(slots: list[Slot], choice: Choice) -> Choice:
    return replace(choice, inline=choice.inline.union(slot.key for slot in slots))
