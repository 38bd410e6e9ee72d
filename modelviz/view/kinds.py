"""What kind of thing a slot is, as far as that decides how an author would draw it."""

from modelviz.ir.graph import GraphKind
from modelviz.passes.records import Block, Item, Role, idiom_of
from modelviz.passes.vocabulary import stem
from modelviz.view.slots import Slot

FEW_LAYERS = 3
"""A chain of so few layers takes less room where it stands than in a panel."""


def kind_of(item: Item) -> str:
    """Blocks of one kind are drawn alike, though their patterns differ."""
    if not isinstance(item, Block):
        return ""
    return item.type or (item.idiom and item.idiom.name) or stem(item.title) or item.id


def is_stack(slot: Slot) -> bool:
    """Whether it is several blocks of one kind, as the layers of a transformer are."""
    return slot.count > 1 and isinstance(slot.members[0], Block)


def stacks_in(slot: Slot) -> list[Slot]:
    """The outermost stacks in it, or itself. A stage of stacks counts as those."""
    if slot.copies > 1 and is_stack(slot):
        return [slot]
    inner = [stack for child in slot.children for stack in stacks_in(child)]
    if not is_stack(slot):
        return inner
    deeper = [stack for stack in inner if stack not in slot.children or not _is_own(stack)]
    return inner if _holds_most(deeper, slot) else [slot]


def _is_own(child: Slot) -> bool:
    """Whether a stack in a stage is a run of that stage's own members."""
    return not child.wrappers or len(child.wrappers[0]) == len(child.members)


def holds_stacks(slot: Slot) -> bool:
    """Whether it only leads to stacks, as a tower or a stage with its downsampling does."""
    stacks = stacks_in(slot)
    return stacks != [slot] and _holds_most(stacks, slot) and not _adds(slot)


def _adds(slot: Slot) -> bool:
    """Whether it is a residual block itself, around whatever it holds."""
    has_sum = any(child.first.title == "add" for child in slot.children)
    return has_sum and slot.outline.has_residual(slot.first) and len(slot.uses) > 1


def _holds_most(parts: list[Slot], whole: Slot) -> bool:
    return sum(part.share for part in parts) > whole.share / 3


def is_field_block(slot: Slot) -> bool:
    """Whether the field has a word for it that says what it holds, such as attention or MLP."""
    inner = (idiom_of(child.first) for child in slot.children if not child.children)
    return bool(idiom_of(slot.first)) or any(i and i.role == Role.ATTENTION for i in inner)


def is_short_chain(slot: Slot) -> bool:
    return len(slot.children) <= FEW_LAYERS and not is_field_block(slot)


def is_control_flow(slot: Slot) -> bool:
    return slot.first.kind == GraphKind.TRANSFORM
