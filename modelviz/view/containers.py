"""Which stacks and blocks a slot holds, and whether it is only there to hold them."""

from collections import Counter

from modelviz.ir.graph import GraphKind
from modelviz.ir.measure import weights_of
from modelviz.passes.matching.op_names import JOINS
from modelviz.passes.records import Block, Group, Item
from modelviz.passes.vocabulary import is_method, is_sum
from modelviz.view.kinds import (
    attends,
    has_residual_sum,
    is_field_block,
    is_short_chain,
    is_stack,
    kind_of,
)
from modelviz.view.labels.names import class_of
from modelviz.view.outline import Outline
from modelviz.view.slots import Slot

_MANY_SHORT = 4
"""Up to so many short chains are a block's own layers. More are blocks that it holds."""
_MUCH_USED = 3
"""So many calls of one class, each drawn open, would fill the overview with one structure."""
_CORE = 0.75
"""A block with this share of the module around it is what that module is there for."""


def taken_copies(row: list[Item], outline: Outline) -> list[bool]:
    """For each of these neighbours, whether something after them all reads it."""
    stop, readers = outline.span(row[-1]).stop, outline.repeats.readers
    return [any(r >= stop for n in outline.span(copy) for r in readers[n]) for copy in row]


def stacks_in(slot: Slot) -> list[Slot]:
    """The outermost stacks in it, or itself. A stage of stacks counts as those, unless its
    blocks give one shape and each holds only a pair."""
    if slot.is_parallel and slot.first.kind == Group.REPEAT:
        return []  # Only the module around such branches has a name for them.
    if (slot.copies > 1 or slot.has_weights_for_each_round) and is_stack(slot):
        return [slot]
    inner = [stack for child in slot.children for stack in stacks_in(child)]
    if not is_stack(slot):
        return inner
    deeper = [stack for stack in inner if stack not in slot.children or not _is_own(stack)]
    is_level = len({member.outputs[:1] for member in slot.members[: slot.count]}) == 1
    is_of_pairs = is_level and all(stack.count == 2 for stack in deeper)
    return inner if _holds_most(deeper, slot) and not is_of_pairs else [slot]


def _is_own(child: Slot) -> bool:
    """Whether a stack in a stage is a run of that stage's own members."""
    return not child.wrappers or len(child.wrappers[0]) == len(child.members)


def holds_stacks(slot: Slot) -> bool:
    """Whether it only leads to stacks, as a tower or a stage with its downsampling does."""
    stacks = stacks_in(slot)
    return stacks != [slot] and _holds_most(stacks, slot) and not _is_block(slot)


def repeats_stacks(slot: Slot) -> bool:
    """Whether it is copies of a row of a stack's blocks, as where every third one is read. A panel
    of it would only refer to theirs."""
    inner = slot.children if slot.first.kind == Group.REPEAT else []
    return (
        len({*map(class_of, inner)}) == 1 and bool(class_of(inner[0])) and any(map(is_stack, inner))
    )


def holds_towers(slot: Slot) -> bool:
    """Whether it is a method that calls modules around stacks, each of a class of its own. Their
    names say more than the method's."""
    if not (isinstance(slot.first, Block) and is_method(slot.first) and slot.children[1:]):
        return False
    towers = (c for c in slot.children if c.first.kind == GraphKind.MODULE and holds_stacks(c))
    classes = [kind_of(stacks_in(tower)[0].members[0]) for tower in towers]
    return 0 < len(classes) == len(set(classes))


def held_blocks(slot: Slot) -> list[Slot]:
    """The blocks that a mere container is made of: its stacks, or blocks that take turns in it."""
    if is_stack(slot) or is_field_block(slot) or joins_own_paths(slot):
        return []
    held = slot.children
    has_sum = has_residual_sum(slot) or (
        any(is_sum(c.first) for c in held) and not holds_stacks(slot)
    )
    if has_sum and slot.first.kind != Group.LEVEL:  # A level's sum is the residual of one block.
        return []
    if holds_stacks(slot):
        stacked = {*map(class_of, stacks_in(slot))} - {""}
        others = [c for c in slot.children if not (stacks_in(c) or _strays(c, [], stacked))]
        counts = Counter(map(class_of, others))
        held = stacks_in(slot) + [child for child in others if counts[class_of(child)] > 1]
    rows = [one for one in held if one.first.kind == Group.REPEAT and not _is_of_sublayers(one)]
    held = [s for one in held for s in (one.children if one in rows else [one])]
    held += _strays(slot, held, {class_of(one) for one in held} - {""})
    held = [one for one in held if (class_of(one) or _is_of_sublayers(one)) and one.children]
    short = [one for one in held if is_short_chain(one) and one.first.kind != Group.STAGE]
    short = [one for one in short if not any(map(attends, one.steps))]
    if sum(one.count for one in short) <= _MANY_SHORT:
        held = [one for one in held if one not in short]
    classes = Counter(class_of(one) for one in held if not is_field_block(one))
    is_repeated = max(classes.values(), default=0) > 1 or holds_stacks(slot)
    return [*map(_core, held)] if is_repeated and _holds_most(held, slot) else []


def _is_of_sublayers(slot: Slot) -> bool:
    """Whether each of its copies is a block that no module holds: wrappers of one class, around
    an attention and around something else."""
    if slot.first.kind != Group.REPEAT or slot.is_parallel:
        return False
    attending = {any(map(attends, child.steps)) for child in slot.children}
    classes = {*map(class_of, slot.children)}
    return len(attending) == 2 and len(classes) == 1 and all(classes)


def joins_skips(container: Slot) -> bool:
    """Whether it concatenates several of its inputs outside its blocks, as in a U-Net."""
    outline, span = container.outline, container.outline.span(container.first)
    inner = {step.id for held in held_blocks(container) for step in held.steps}
    joins = (n for n in span if (step := outline.steps[n]).title in JOINS and step.id not in inner)
    return len({s for n in joins for s, _ in outline.entering[n] if s not in span}) > 1


def _strays(slot: Slot, held: list[Slot], classes: set[str]) -> list[Slot]:
    """The blocks of these classes in it that lie outside its stacks, as an odd first one does."""
    others = (child for child in slot.children if child not in held)
    return [
        stray
        for child in others
        for stray in ([child] if class_of(child) in classes else _strays(child, held, classes))
    ]


def _core(slot: Slot) -> Slot:
    """The transformer block that it only projects into and out of, or else itself."""
    blocks = [child for child in slot.children if child.children and slot.count == 1]
    is_core = len(blocks) == 1 and blocks[0].share > _CORE * slot.share and class_of(blocks[0])
    return (
        blocks[0]
        if is_core and has_residual_sum(blocks[0]) and any(map(attends, slot.steps))
        else slot
    )


def has_unseen_wrapper(panel: Slot) -> bool:
    """Whether the box that refers to a panel passes over a module around its first use, of a class
    that is used again."""
    held = held_blocks(panel.parent) if panel.parent else []
    around = (one.parent for one in held if one.first.id == panel.first.id)
    wrappers = (one for one in around if one and one is not panel.parent and _core(one) is not one)
    return any(panel.outline.calls_by_class[class_of(one)] > 1 for one in wrappers)


def _is_block(slot: Slot) -> bool:
    """Whether it is a block itself, around whatever it holds, as a residual one is."""
    is_much_used = slot.outline.calls_by_class[class_of(slot)] >= _MUCH_USED
    if is_much_used and class_of(slot) and slot.children and is_sum(slot.children[-1].first):
        return True
    return (has_residual_sum(slot) and len(slot.uses) > 1) or joins_own_paths(slot)


def joins_own_paths(slot: Slot) -> bool:
    """Whether it is of a much used class that leads a path past its blocks, and concatenates it
    with theirs between layers of its own, as a cross-stage partial block does."""
    first, outline = slot.first, slot.outline
    if not isinstance(first, Block) or outline.calls_by_class[first.type] < _MUCH_USED:
        return False
    steps = [child.first for child in slot.children if not child.children]
    span = outline.span(first)
    joins = [outline.span(step).start for step in steps if step.title in JOINS]
    is_own = len(joins) == 1 and all(source in span for source, _ in outline.entering[joins[0]])
    return is_own and sum(bool(weights_of(step)) for step in steps) > 1


def _holds_most(parts: list[Slot], whole: Slot) -> bool:
    return sum(part.share for part in parts) > whole.share / 3
