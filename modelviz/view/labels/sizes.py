"""What a box says of its parameters, and of sharing them."""

import re
from math import prod

from modelviz.ir.graph import NodeKind
from modelviz.ir.measure import count_text, weights_of
from modelviz.passes.idioms.weight_decay import WEIGHT_DECAY
from modelviz.passes.records import Block, Item, Role, Sharing, Step, block_of, idiom_of
from modelviz.passes.regroup import depth_first
from modelviz.view.labels.names import is_numbered, name_of
from modelviz.view.slots import Slot

_FEWEST = 2
"""A lone number, such as a temperature, is not worth a count."""
_TRIFLE = 1000
"""A count below this has no k or M, and would read as a width. A model of millions omits it."""


def size_notes(slot: Slot, has_count: bool = True) -> list[str]:
    """Such as `218M each`, `shared`, `tied to embed` and `in parallel`."""
    chain = (uses[0] for uses in (*slot.wrappers, slot.uses))
    sharer = next((item for item in chain if item.sharing), None)
    parallel = ["in parallel"] * slot.is_parallel
    if (idiom := idiom_of(slot.first)) and idiom.name == WEIGHT_DECAY:
        return [f"of {count_text(slot.outline.params(slot.first))} weights"]
    if sharer and sharer.sharing == Sharing.TIED and _has_part(slot):
        sharer = None
    if sharer and sharer.sharing == Sharing.TIED:
        owner = _renamed(sharer.tied_to, slot)
        if is_numbered(owner) and not slot.outline.is_small and not slot.outline.wishes.is_literal:
            owner = "the embedding" * owner.startswith("Embed")  # No box has the made-up name.
        return [f"tied to {owner}" if owner not in ("", name_of(slot)) else "tied", *parallel]
    if not sharer and _borrows(slot):
        return ["tied"]
    block = block_of(slot.first)
    has_count = has_count and slot.outline.wishes.prints.params
    counts = _counts(slot) if has_count and not (block and slot.outline.is_phase(block)) else []
    counts += _unused(slot) if counts else []
    return [*dict.fromkeys([*counts, *_shared(slot, sharer)]), *parallel]


def _unused(slot: Slot) -> list[str]:
    """As in "592k not used", if no op reads a third of a single module's weights."""
    block, outline = slot.first, slot.outline
    if slot.uses[1:] or not isinstance(block, Block) or not slot.level or outline.marked:
        return []
    idle = {name: size for part in block.walk() for name, size in part.weights.items()}
    read = {name for step in outline.steps for name in step.weights} if idle else set()
    count = sum(size for name, size in idle.items() if name not in read)
    return [f"{count_text(count)} not used"] * (3 * count >= outline.params(block) > 0)


def _borrows(slot: Slot) -> bool:
    """Whether it is one more box for a table that an earlier box has, as shared positions are."""
    first, outline = slot.first, slot.outline
    is_table = first.kind == NodeKind.PARAM or (
        (idiom := idiom_of(first)) and idiom.role == Role.EMBEDDING
    )
    if slot.is_repeated or isinstance(first, Block) or not (is_table and first.weights):
        return False
    around = slot.parent
    while around and not around.first.sharing:
        around = around.parent
    if around:  # Its frame says that all in it is shared.
        return False
    earlier = outline.steps[: outline.span(first).start]
    return any(step.weights.keys() == first.weights.keys() for step in earlier)


def _shared(slot: Slot, sharer: Item | None) -> list[str]:
    uses = next((uses for uses in (*slot.wrappers, slot.uses) if uses[0] is sharer), [])
    return ["shared" if all(use.sharing for use in uses) else "the first is shared"] * bool(uses)


def _renamed(title: str, slot: Slot) -> str:
    """What the figure calls the layer of this name."""
    touches = slot.outline.wishes.edited.touches
    blocks = (block for block in slot.outline.given.walk() if block.id in touches)
    names = (
        touches[block.id].name for block in blocks if block.title == title and not block.sharing
    )
    return next(filter(None, names), title) if touches else title


def ties_within(block: Block) -> list[str]:
    """What a closed box must tell of the layers in it that use another's weights."""
    tied = (item for item in depth_first(block.items()) if item.sharing == Sharing.TIED)
    return ["tied weights"] * any(tied)


def _has_part(slot: Slot) -> bool:
    """Whether a neighbour takes another slice of the same weights."""
    first, others = slot.first, (other.first for other in (slot.parent or slot).children)
    if isinstance(first, Block) or not (first.part and first.weights):
        return False
    given = (
        slot.outline.steps[n] for n, _ in slot.outline.entering[slot.outline.span(first).start]
    )
    rows = prod(first.output().shape[:-1])
    if any(ids.output().is_discrete and ids.output().size > rows for ids in given):
        return False  # The part is of those.
    return any(
        isinstance(o, Step) and o.weights == first.weights and o.part != first.part for o in others
    )


def _counts(slot: Slot) -> list[str]:
    """Nothing if the uses of its panel differ in size."""
    rows = slot.rows
    sizes = {tuple(map(slot.outline.params_each, row)) for row in rows}
    each = sizes.pop()
    if sizes or max(each) < _FEWEST:
        return []
    if slot.has_weights_for_each_round:
        return [f"{count_text(each[0])} each"]
    if slot.copies == 1 and _has_part(slot):
        return [f"part of {count_text(each[0])}"]
    if slot.copies == 1:
        outline = slot.outline
        is_large = outline.params(outline.root) > _TRIFLE**2 and not outline.wishes.is_literal
        return (
            []
            if is_large and each[0] < _TRIFLE
            else [
                count_text(each[0]) + " params" * (each[0] < _TRIFLE) + " in all" * (slot.count > 1)
            ]
        )
    total = sum({name: size for use in rows[0] for name, size in weights_of(use).items()}.values())
    if total == sum(map(slot.outline.params, rows[0])) and len(set(each)) == 1:
        return [f"{count_text(each[0])} each"]
    if total == each[0]:
        return [count_text(total), "shared"]
    return [f"{count_text(total)} in all", *["partly shared"] * _share_entries(rows[0], slot)]


def _share_entries(row: list[Item], slot: Slot) -> bool:
    """Whether two of these read the same numbers. Each may take its own entry of one array."""
    outline, reads = slot.outline, []
    for use in row:
        steps = (outline.steps[number] for number in outline.span(use))
        reads.append({(name, _entry(step.part)) for step in steps for name in step.weights})
    return len(set().union(*reads)) < sum(map(len, reads))


def _entry(part: str) -> str:
    """Nothing for a range, which may overlap another."""
    return part * bool(re.fullmatch(r"(\[\d+\])+", part))
