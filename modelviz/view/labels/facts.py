"""The facts and the role of a slot: those of its idiom, or of what it holds."""

from collections import Counter

from modelviz.passes.records import Block, Fact, Idiom, Item, Role, idiom_of
from modelviz.passes.vocabulary import role_of
from modelviz.view.containers import held_blocks
from modelviz.view.labels.phrases import joined
from modelviz.view.outline import Outline
from modelviz.view.slots import Slot


def own_facts(slot: Slot) -> dict[str, list[Fact]]:
    """By name, a fact for each member. A block around one attention has that one's facts."""
    idioms = [idiom_of(member) or _attention_in(member, slot.outline) for member in slot.members]
    found: dict[str, list[Fact]] = {}
    for idiom in idioms:
        for fact in idiom.facts if idiom else ():
            found.setdefault(fact.name, []).append(fact)
    return {name: facts for name, facts in found.items() if len(facts) == len(idioms)}


def channels_text(slot: Slot) -> str:
    return f"{width} channels" if (width := _channels(slot)) else ""


def _channels(slot: Slot) -> int | str | None:
    """The width that a block of convolutions ends with, if all its members have the same."""
    widths: set[int | str | None] = set()
    for member in slot.members:
        if not isinstance(member, Block) or role_of_block(member, slot.outline) != Role.CONV:
            return None
        facts = (fact for idiom in _idioms_in(member, slot.outline)[::-1] for fact in idiom.facts)
        width = next((fact.value for fact in facts if fact.name == "width"), None)
        shapes = [spec.shape for spec in member.outputs]
        is_kept = shapes and all(width in (*shape[1:2], *shape[-1:]) for shape in shapes)
        widths.add(width if is_kept and width != 1 else None)
    return widths.pop() if len(widths) == 1 else None


def size_text(slot: Slot) -> str:
    """As in "32×32", if a container's blocks of convolutions all give images of one size."""
    sizes = set()
    for held in held_blocks(slot):
        width, outputs = _channels(held), held.members[0].outputs
        if width and outputs and len(axes := outputs[0].axes) == 4:
            sizes.add(axes[2:] if outputs[0].shape[1] == width else axes[1:3])
    return "×".join(sizes.pop()) if len(sizes) == 1 else ""


def with_resampling(text: str, slot: Slot) -> str:
    """As in "32×32, then down 2×", if one layer of a container changes the resolution, and no
    block does. `text` describes those blocks."""
    own, *held = (
        [*filter(None, map(_resampling, _idioms_in(part.first, slot.outline)))]
        for part in (slot, *held_blocks(slot))
    )
    if len(own) != 1 or any(held):
        return text
    outline = slot.outline
    idioms = ((n, idiom_of(outline.steps[n])) for n in outline.span(slot.first))
    [place] = (number for number, idiom in idioms if idiom and _resampling(idiom))
    starts = [outline.span(block.first).start for block in held_blocks(slot)]
    if min(starts) < place < max(starts):
        return joined(text, own[0])
    return ", then ".join(filter(None, (own[0], text) if place < min(starts) else (text, own[0])))


def _resampling(idiom: Idiom) -> str:
    facts = {fact.name: fact.value for fact in idiom.facts}
    factor = facts.get("factor") or facts.get("stride", 1)
    if idiom.role not in (Role.CONV, Role.POOL) or not isinstance(factor, int) or factor == 1:
        return ""
    return f"{'up' if idiom.name.startswith(('upsample', 'ConvTranspose')) else 'down'} {factor}×"


def other_mixers(slot: Slot) -> list[str]:
    """As in "7× selective scan", for a block whose facts are only those of its one attention."""
    if not _attention_in(slot.members[0], slot.outline):
        return []
    idioms = _idioms_in(slot.members[0], slot.outline)
    counts = Counter(idiom.name for idiom in idioms if idiom.role == Role.RECURRENT)
    return [f"{count}× {name}".removeprefix("1× ") for name, count in counts.items()]


def _attention_in(item: Item, outline: Outline) -> Idiom | None:
    found = [idiom for idiom in _idioms_in(item, outline) if idiom.role == Role.ATTENTION]
    found = [idiom for idiom in found if any(fact.name == "heads" for fact in idiom.facts)] or found
    return found[0] if len(found) == 1 else None


def _idioms_in(item: Item, outline: Outline) -> list[Idiom]:
    span = outline.span(item)
    return [*filter(None, map(idiom_of, outline.steps[span.start : span.stop]))]


def role_of_block(block: Block, outline: Outline) -> Role:
    """That of the layers which make it up. A block with attention and more is a mere module."""
    if block.idiom:
        return block.idiom.role
    roles = Counter(idiom.role for idiom in _idioms_in(block, outline))
    if roles[Role.ATTENTION]:
        is_plain = roles[Role.ATTENTION] == 1 and not outline.has_residual(block)
        has_mlp = any(part.idiom and part.idiom.name.endswith("MLP") for part in block.walk())
        return Role.ATTENTION if is_plain and not (roles[Role.CONV] or has_mlp) else Role.MODULE
    main = max((Role.CONV, Role.RECURRENT, Role.EMBEDDING), key=roles.__getitem__)
    if roles[main] and roles[main] >= roles[Role.LINEAR]:
        return main
    return role_of(block.type) or Role.MODULE
