"""Which closed blocks are opened first, in which way, and how much strain that is worth."""

import math
from collections.abc import Set
from enum import IntEnum

from msgspec import Struct

from modelviz.ir.graph import Transform
from modelviz.passes.records import Block, Group, Item, Role, idiom_of
from modelviz.passes.vocabulary import is_call, is_transform
from modelviz.view import containers, kinds
from modelviz.view.labels.learning import is_what_learns
from modelviz.view.outline import Outline
from modelviz.view.slots import Slot

_MOST = 0.5
"""A block with more than this share is the model, and the rest only leads to it and from it."""
_NEARLY_ALL = 0.8
"""A block with this share is worth much room even if the field has a word for it."""
VITAL = 0.2
"""One pattern with this share is much of what there is to say."""
HEAVY = 0.1
"""A kind of block with this share of the parameters or FLOPs is shown inside if at all possible."""
_TOLD = 0.09
"""A heavy block whose label says nearly all takes its turn as one of this share would."""
LIGHT_STACK = 0.03
"""From this share on, a stack's block says more than the inside of another's attention or MLP."""
LIGHT = 0.015
"""Below this share, a kind of block is not worth a reader's time."""
MANY = 3
"""So many blocks of one kind are always drawn by a panel, rather than each where it stands."""
_SUBLAYER = 6
"""The most parts of a sublayer. What has a residual and more parts is a block of its own."""
_LONG_BLOCK = 14
"""A block of more parts than this would make the overview too long to take in."""
_FEW_SUBLAYERS = 4
"""In a block of more, their names are the story, and none is replaced by its layers."""
_LIGHT_STRAIN, _HEAVY_STRAIN, _STACK_STRAIN = 0.06, 0.32, 0.45
"""How much strain it is worth to open a light block, a heavy one, and a stack of heavy ones."""
_WITH_MIXER = 0.68
"""The wide panel of an attention or a scan that is much of the model may bring the page to this
strain: it then has narrow boxes, but keeps its U."""
_TOLD_STRAIN = 0.11
"""What it is worth to open a heavy block whose label says nearly all, or a light attention:
narrower boxes, but no smaller titles."""


_RANGE_LOSS, _BLOCKS_LOSS, _UNNAMED_LOSS, _NAMED_LOSS, _USUAL_LOSS = 20, 6, 3, 1.6, 0.6
"""The strain that is as bad as the whole model in closed boxes: ranges, which hide even the names
of their blocks; boxes of blocks; blocks with no word in the field; those with one; and gated
MLPs and embeddings, which are all alike."""
_OTHER_LOSS = 0.08
"""And what it costs that a box says "other" of some of its blocks, however light they are."""


class Stage(IntEnum):
    """Blocks are opened from the last of these to the first, and within each by their weight."""

    DETAIL = 0
    SUBLAYER = 1
    """Part of a block's own story, such as a norm and an attention with their residual."""
    STACK = 2
    WAY_TO_STACKS = 3


class Batch(Struct, frozen=True):
    """Closed slots that are opened together or not at all."""

    stage: Stage
    kind: str
    """Empty for all of a stage, whatever their kinds. If that fails, each kind is tried alone."""
    is_in_panel: bool


class Urgency(Struct, frozen=True, order=True):
    """The greater comes first."""

    is_marked: bool
    is_forward: bool
    stage: Stage
    is_section: bool
    rank: float


class Policy:
    def __init__(self, outline: Outline, wanted: Set[str]) -> None:
        """The blocks that are `wanted` are opened in any way that fits."""
        self.outline, self.wanted = outline, wanted

    def stage(self, slot: Slot, is_in_panel: bool, is_like_a_stack: bool) -> Stage:
        is_holder = containers.holds_stacks(slot) or containers.repeats_stacks(slot)
        if is_holder or kinds.is_control_flow(slot) or containers.held_blocks(slot):
            return Stage.WAY_TO_STACKS
        if is_like_a_stack:
            return Stage.STACK
        if kinds.holds_separate_paths(slot):
            return Stage.SUBLAYER
        is_inner = is_in_panel or slot.is_repeated
        is_part = self.outline.has_residual(slot.first) or kinds.is_sequence(slot)
        is_sublayer = is_part and len(slot.children) <= _SUBLAYER
        siblings = slot.parent.children if slot.parent else ()
        is_among_few = sum(bool(other.children) for other in siblings) <= _FEW_SUBLAYERS
        is_short = kinds.is_short_chain(slot) or kinds.is_rest_of_block(slot)
        is_short = is_short or (is_in_panel and kinds.is_body(slot))
        if (
            is_inner
            and is_among_few
            and (is_sublayer or is_short)
            and not (kinds.is_joining_unit(slot) or kinds.is_deep_mlp(slot))
        ):
            return Stage.SUBLAYER
        return Stage.DETAIL

    def may_open(self, slot: Slot) -> bool:
        first, outline = slot.first, self.outline
        if not isinstance(first, Block) or first.kind == Group.RANGE:
            return False
        if first.id in outline.wishes.collapse:
            return False
        if kinds.is_loop_of_one_layer(slot) and not slot.is_in(outline.marked):
            return False
        if outline.overlay.is_diff:  # Only the way to what is marked is opened.
            mark = outline.overlay.marks.get(first.id)
            holds_mark = any(child.is_in(outline.marked) for child in slot.children)
            return holds_mark and not (mark and mark.is_whole)
        if is_transform(first, Transform.LOSS, Transform.UPDATE):
            return any(map(is_call, first.walk()))
        return not self.is_gradient(slot) or slot.copies > 1 or bool(first.subgraphs)

    def is_gradient(self, slot: Slot) -> bool:
        return slot.members[0].id in self.outline.gradients

    def urgency(self, batch: Batch, slots: list[Slot]) -> Urgency:
        is_marked = any(slot.is_in(self.outline.marked) for slot in slots)
        share = _share(slots)
        is_section = share >= HEAVY and not (slots[1:] or slots[0].is_repeated)
        is_told = share >= HEAVY and kinds.is_told_by_its_label(slots[0])
        rank = math.inf if self._is_wanted(slots) else min(share, _TOLD) if is_told else share
        rank += _is_news(slots)
        return Urgency(is_marked, not self.is_gradient(slots[0]), batch.stage, is_section, rank)

    def _is_wanted(self, slots: list[Slot]) -> bool:
        return bool(self.wanted) and any(slot.is_in(self.wanted) for slot in slots)

    def is_light(self, batch: Batch, slots: list[Slot]) -> bool:
        is_asked = self.urgency(batch, slots).is_marked or self._is_wanted(slots)
        is_light = _share(slots) < LIGHT and not all(map(kinds.is_unnamed_gate, slots))
        is_light = is_light and not is_what_learns(slots)
        return is_light and batch.stage == Stage.DETAIL and not is_asked

    def worth(self, batch: Batch, slots: list[Slot], strain: float) -> float | None:
        """What opening them may add to this `strain`; None if they stay closed on any page."""
        is_small = self.outline.is_small or self._is_small_section(slots)
        if self.is_light(batch, slots) and not is_small:
            return None
        urgency, stage, share = self.urgency(batch, slots), batch.stage, _share(slots)
        if urgency.is_marked or self._is_wanted(slots):
            return math.inf
        if stage == Stage.SUBLAYER and all(map(kinds.holds_separate_paths, slots)):
            return _STACK_STRAIN  # One box would suggest that they meet.
        is_most = is_trunk(slots) or (stage == Stage.STACK and any(s.share > _MOST for s in slots))
        if urgency.is_forward and (stage == Stage.WAY_TO_STACKS or is_most):
            return math.inf
        if urgency.is_forward and stage == Stage.STACK and LIGHT_STACK <= share < HEAVY:
            return _HEAVY_STRAIN
        if urgency.is_forward and _is_news(slots):
            return _STACK_STRAIN
        if not urgency.is_forward or share < HEAVY:
            is_attention = urgency.is_forward and all(kinds.attends(slot.first) for slot in slots)
            return _TOLD_STRAIN if is_attention else _LIGHT_STRAIN
        if stage == Stage.DETAIL and all(map(kinds.is_told_by_its_label, slots)):
            return _TOLD_STRAIN
        has_word = stage == Stage.DETAIL and any(map(kinds.is_field_block, slots))
        is_story = stage == Stage.STACK or share > (_NEARLY_ALL if has_word else VITAL)
        spare = (_WITH_MIXER - strain) * (share > VITAL and all(map(kinds.mixes_tokens, slots)))
        return max(_STACK_STRAIN if is_story else _HEAVY_STRAIN, spare)

    def is_long(self, slots: list[Slot]) -> bool:
        return is_trunk(slots) and len(slots[0].children) > 2 * _SUBLAYER

    def _is_small_section(self, slots: list[Slot]) -> bool:
        """Whether it is a short part of the model's own, such as its embeddings, stem or pooler."""
        slot = slots[0]
        is_short = len(slot.children) <= _SUBLAYER and not kinds.is_field_block(slot)
        is_single = not any(slot.is_repeated for slot in slots) and len(slots) < MANY
        roles = {idiom.role for step in slot.steps if (idiom := idiom_of(step))}
        is_flat = not any(child.children for child in slot.children)
        is_telling = not roles.isdisjoint((Role.EMBEDDING, Role.CONV, Role.POOL))
        return is_single and is_short and is_flat and is_telling

    def is_told_enough(self, slots: list[Slot]) -> bool:
        is_light = _share(slots) < HEAVY or all(map(kinds.is_deep_mlp, slots))
        is_told = all(idiom_of(s.first) and kinds.is_told_by_its_label(s) for s in slots)
        return is_light and is_told and not self._is_wanted(slots)

    def prefers_inline(self, batch: Batch, slots: list[Slot]) -> bool:
        if batch.stage in (Stage.WAY_TO_STACKS, Stage.SUBLAYER) or self.is_gradient(slots[0]):
            return True
        if self.outline.is_small:
            return True
        if len(slots) >= MANY:
            return False
        if all(kinds.is_deep_mlp(slot) and not slot.is_repeated for slot in slots):
            return True  # A panel for two of them would have to say how they differ.
        are_in_stages = (s.parent and containers.joins_own_paths(s.parent) for s in slots)
        if batch.is_in_panel and slots[1:] and all(are_in_stages):
            return False  # A frame would part those panels.
        if batch.stage == Stage.STACK and _kinds_of_stack_beside(slots[0]) >= MANY:
            return False  # Like things are drawn alike, and not all would fit where they stand.
        if batch.stage == Stage.STACK:
            are_unlike = len({slot.key for slot in slots}) == len(slots)
            are_fans = all(slot.is_parallel for slot in slots)
            return (are_unlike or are_fans) and all(map(_is_short_stack, slots))
        slot = slots[0]
        if not slots[1:] and not batch.is_in_panel and kinds.is_step_of_loop(slot):
            return True  # In a panel, its state would be lines that come from nowhere.
        if slots[1:] or slot.is_repeated:
            return False
        return not kinds.is_field_block(slot) or slot.share > _MOST


def loss_if_closed(slot: Slot) -> float:
    """What a reader loses if nothing shows it inside, as a strain. A light box loses nothing."""
    if not slot.children or slot.share < LIGHT_STACK:
        return _STACK_STRAIN * (bool(slot.children) and _is_new_part([slot]))
    if slot.first.kind == Group.RANGE:
        return slot.share * _RANGE_LOSS
    if containers.stacks_in(slot) or containers.held_blocks(slot) or kinds.holds_adapter(slot):
        return slot.share * _BLOCKS_LOSS
    if slot.count == 1 and kinds.is_told_by_its_label(slot):
        return 0
    if kinds.is_gated_mlp(slot) or kinds.is_embedding(slot):
        return slot.share * _USUAL_LOSS
    return slot.share * (_NAMED_LOSS if kinds.is_field_block(slot) else _UNNAMED_LOSS)


def loss_if_apart(slot: Slot) -> float:
    """What a reader loses if a sublayer and its residual have a panel, apart from their block."""
    is_wrapper = slot.count == 1 and slot.is_repeated and len(slot.children) <= kinds.FEW_LAYERS
    is_wrapper = is_wrapper and kinds.has_residual_sum(slot)
    parts = (part for child in slot.children for part in (child, *child.children))
    return slot.share * _NAMED_LOSS * (is_wrapper and any(map(kinds.is_sublayer, parts)))


def loss_if_undrawn(blocks: list[Item], outline: Outline) -> float:
    """What a reader loses to the blocks of a box that have no panel, where its others have one."""
    return outline.share(blocks) * _UNNAMED_LOSS + _OTHER_LOSS * bool(blocks)


def _is_news(slots: list[Slot]) -> bool:
    """Whether they are what has been added to a pretrained model, however light they are."""
    return _is_new_part(slots) or any(map(kinds.holds_adapter, slots))


def _is_new_part(slots: list[Slot]) -> bool:
    return is_what_learns(slots) and not all(map(kinds.is_told_by_its_label, slots))


def _kinds_of_stack_beside(slot: Slot) -> int:
    siblings = slot.parent.children if slot.parent else ()
    stacks = (other for other in siblings if kinds.is_stack(other) and other.share >= HEAVY)
    return len({kinds.kind_of(stack.members[0]) for stack in stacks})


def _is_short_stack(slot: Slot) -> bool:
    if slot.first.kind == Group.STAGE:
        take_turns = any(child.first.kind == Group.REPEAT for child in slot.children)
        return len(slot.children) < MANY and not take_turns
    body = slot.children[0] if slot.has_weights_for_each_round and not slot.children[1:] else slot
    is_tangled = kinds.joins_sequences(body) or kinds.carries_streams(slot)
    is_tangled = is_tangled or kinds.forks_many_sources(slot)
    return len(body.children) <= _LONG_BLOCK and not is_tangled


def holds_short_blocks(stage: Slot) -> bool:
    """Whether its blocks would be drawn where they stand, once it is open."""
    return all(map(_is_short_stack, stage.children))


def is_trunk(slots: list[Slot]) -> bool:
    """Whether it is one block, used once, that is most of the model."""
    return len(slots) == 1 and not slots[0].is_repeated and slots[0].share > _MOST


def _share(slots: list[Slot]) -> float:
    return sum(slot.share for slot in slots)
