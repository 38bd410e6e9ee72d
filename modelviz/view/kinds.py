"""What kind of thing a slot is, as far as that decides how an author would draw it."""

from collections import defaultdict

from modelviz.ir.graph import GraphKind
from modelviz.ir.measure import weights_of
from modelviz.ir.traverse import reach
from modelviz.passes.idioms.attention_block import CROSS_ATTENTION, SELF_ATTENTION
from modelviz.passes.idioms.conv import chain_parts
from modelviz.passes.idioms.lora import adapters_in, is_adapted
from modelviz.passes.idioms.mlp import GATED_MLP
from modelviz.passes.matching.op_names import JOINS
from modelviz.passes.records import Block, Group, Item, Role, Step, idiom_of
from modelviz.passes.vocabulary import stem
from modelviz.view.labels.names import class_of, name_of
from modelviz.view.outline import Outline
from modelviz.view.slots import Slot

FEW_LAYERS = 3
"""A chain of so few layers takes less room where it stands than in a panel."""
_FEW_PARTS = 8
"""A module of more is a section of the model, and no mere holder of its embeddings."""
_MANY_SOURCES = 3
"""Lines from so many boxes to each of several layers cannot be laid without crossings."""


def kind_of(item: Item) -> str:
    """Blocks of one kind are drawn alike, though their patterns differ."""
    if not isinstance(item, Block):
        return ""
    if item.kind == Group.REPEAT:
        return " ".join(map(kind_of, item.subgraphs)) or item.id
    own = item.type * (item.type != "Sequential")
    return own or (item.idiom and item.idiom.name) or stem(item.title) or item.id


def activation_after(item: Item) -> str:
    """The name of the activation in a chain such as Conv · BN · ReLU, if it is one."""
    layer = item.layer if isinstance(item, Step) else None
    if not (layer and layer.idiom and layer.idiom.then):
        return ""
    parts = filter(None, map(idiom_of, chain_parts(layer)))
    names = {part.name for part in parts if part.role == Role.ACTIVATION}
    return next((name for name in layer.idiom.then if name in names), "")


def is_stack(slot: Slot) -> bool:
    """Whether it is several blocks of one kind, as the layers of a transformer are."""
    is_many = slot.count > 1 or slot.has_weights_for_each_round
    return is_many and isinstance(slot.members[0], Block)


def attends(item: Item) -> bool:
    idiom = idiom_of(item)
    return idiom is not None and idiom.role == Role.ATTENTION


def mixes_tokens(slot: Slot) -> bool:
    """Whether it is an attention, or a recurrence with its projections in the place of one."""
    roles = (idiom.role for step in slot.steps if (idiom := idiom_of(step)))
    return attends(slot.first) or (Role.RECURRENT in roles and not has_residual_sum(slot))


def attends_both_ways(items: list[Item], outline: Outline) -> bool:
    """Whether some are cross-attentions of two inputs, and all others self-attentions of one.
    A mask or a bias does not count."""

    def inputs(item: Item) -> int:
        span = outline.span(item)
        readers = (n for n in span if len(span) == 1 or not attends(outline.steps[n]))
        given = {(s, e.port) for n in readers for s, e in outline.entering[n] if s not in span}
        return sum(not outline.steps[source].output(port).is_discrete for source, port in given)

    found = {(idiom.name, inputs(item)) if (idiom := idiom_of(item)) else None for item in items}
    return found == {(SELF_ATTENTION, 1), (CROSS_ATTENTION, 2)}


def has_residual_sum(slot: Slot) -> bool:
    """Whether one of its own parts adds what entered it to what it has computed."""
    has_sum = any(child.first.title == "add" for child in slot.children)
    return has_sum and slot.outline.has_residual(slot.first)


def _has_join(slot: Slot) -> bool:
    return any(child.first.title in JOINS for child in slot.children)


def is_field_block(slot: Slot) -> bool:
    """Whether the field has a word for it that says what it holds, such as attention or MLP."""
    layers = (child.first for child in slot.children if not child.children)
    return bool(idiom_of(slot.first)) or any(map(attends, layers))


def is_sublayer(slot: Slot) -> bool:
    """Whether it is an attention, an MLP or the like, open to view or in one piece."""
    return is_field_block(slot) if slot.children else attends(slot.first)


def only_norms_a_sublayer(slot: Slot) -> bool:
    """Whether it is a nameless wrapper in a block, of a norm and an attention or an MLP. Its class
    would hide theirs."""
    if len(slot.children) != 2 or slot.count > 1 or not slot.is_repeated or idiom_of(slot.first):
        return False
    norms = [c for c in slot.children if (i := idiom_of(c.first)) and i.role == Role.NORM]
    is_pair = len(norms) == 1 and any(is_sublayer(c) for c in slot.children if c not in norms)
    return is_pair and not name_of(slot)


def is_told_by_its_label(slot: Slot) -> bool:
    """Whether opening it would add little, as for a plain MLP. A router is worth seeing, and so is
    what a norm makes its scale of."""
    idioms = (idiom_of(child.first) for child in slot.children)
    count = sum(not idiom or idiom.role not in (Role.NORM, Role.RANDOM) for idiom in idioms)
    if not (own := idiom_of(slot.first)):
        return count == 1
    is_more = own.role == Role.NORM or any(fact.name == "top" for fact in own.facts)
    is_more |= attends(slot.first) and any(child.children for child in slot.children)
    return count <= FEW_LAYERS and not is_more


def holds_adapter(slot: Slot) -> bool:
    """Whether it has a low-rank adapter, or is a layer with one. That is the model's news."""
    block, idiom = slot.first, idiom_of(slot.first)
    return isinstance(block, Block) and bool(adapters_in(block) or (idiom and is_adapted(idiom)))


def is_gated_mlp(slot: Slot) -> bool:
    return bool((idiom := idiom_of(slot.first)) and idiom.name == GATED_MLP)


def is_embedding(slot: Slot) -> bool:
    """Whether its only weights are tables and norms."""
    roles = {idiom and idiom.role for idiom in (idiom_of(s) for s in slot.steps if s.weights)}
    return roles - {Role.NORM} == {Role.EMBEDDING}


def is_deep_mlp(slot: Slot) -> bool:
    """Whether it is an MLP whose label lists the width of each of its layers."""
    idiom = idiom_of(slot.first)
    return bool(idiom and not idiom.is_layer and any(f.name == "widths" for f in idiom.facts))


def is_unnamed_gate(slot: Slot) -> bool:
    """Whether it is a gate in a repeated block that the field has no word for, such as CBAM's
    channel attention. It may weigh nothing, and yet be what the paper is about."""
    outline, span = slot.outline, slot.outline.span(slot.first)
    if not (slot.is_repeated and class_of(slot) and weights_of(slot.first)) or idiom_of(slot.first):
        return False
    readers = {reader for n in span for reader, _ in outline.leaving[n] if reader not in span}
    last = [outline.steps[n] for n in (span[-1], *readers)]
    return (
        any(step.title == "mul" and not step.weights for step in last) and len(span) >= FEW_LAYERS
    )


def is_rest_of_block(slot: Slot) -> bool:
    """Whether it is a plain MLP in a block that is otherwise mere layers, and no transformer's."""
    if attends(slot.first):
        return False
    if not (slot.parent and idiom_of(slot.first) and is_told_by_its_label(slot)):
        return False
    block = slot.parent
    is_flat = not any(other.children for other in block.children if other is not slot)
    while block.parent and not is_stack(block):
        block = block.parent
    return is_flat and not any(map(attends, block.steps))


def is_body(slot: Slot) -> bool:
    """Whether the block around it adds only a few layers, so that one panel should show both."""
    block = slot.parent
    if not block or slot.count > 1 or len(block.children) > FEW_LAYERS + 1:
        return False
    is_only = all(is_short_chain(s) or not s.children for s in block.children if s is not slot)
    is_within = block.parent is not None and block in block.parent.children  # Else it is the panel.
    is_told = is_field_block(slot) and (is_within or not any(map(attends, slot.steps)))
    return is_only and not is_told and slot.share > block.share / 2


def is_step_of_loop(slot: Slot) -> bool:
    """Whether it is all that a loop over time does, and has a recurrent layer."""
    loop = slot.parent
    if not loop or loop.rounds == 1 or loop.has_weights_for_each_round or loop.children[1:]:
        return False
    return any(idiom and idiom.role == Role.RECURRENT for idiom in map(idiom_of, slot.steps))


def is_short_chain(slot: Slot) -> bool:
    return len(slot.children) <= FEW_LAYERS and not is_field_block(slot)


def is_joining_unit(slot: Slot) -> bool:
    """Whether it is of a class that concatenates paths, and its block has another of that class."""
    kind, siblings = class_of(slot), slot.parent.children if slot.parent else ()
    return _has_join(slot) and bool(kind) and sum(class_of(other) == kind for other in siblings) > 1


def is_sequence(slot: Slot) -> bool:
    """Whether it is a mere list of layers, with no class or idiom to name a panel by."""
    return slot.first.kind == GraphKind.MODULE and not (class_of(slot) or is_field_block(slot))


def joins_sequences(slot: Slot) -> bool:
    """Whether it concatenates branches that are lists of layers, as an Inception module does."""
    return _has_join(slot) and sum(bool(c.children) and is_sequence(c) for c in slot.children) > 1


def carries_streams(slot: Slot) -> bool:
    """Whether each of its copies hands arrays to the next, and not all of the last's are read.
    Open where it stands, it would need a dashed line for each."""
    outline, row = slot.outline, slot.rows[0]
    if not row[1:] or weights_of(row[0]) == weights_of(row[1]):
        return False
    readers, (first, second, last) = outline.repeats.readers, map(outline.span, (*row[:2], row[-1]))
    carried = [n - first.start for n in first if any(reader in second for reader in readers[n])]
    return not all(readers[last.start + n] for n in carried)


def forks_many_sources(slot: Slot) -> bool:
    """Whether it is a fan in which several layers read each branch's source, and those sources are
    different neighbours. Open where it stands, it would need a line for each pair."""
    if not (slot.is_parallel and slot.parent):
        return False
    outline, span = slot.outline, slot.outline.span(slot.first)
    readers = {n for n in span for source, _ in outline.entering[n] if source not in span}
    spans = map(outline.span, slot.uses)
    sources = {s for own in spans for n in own for s, _ in outline.entering[n] if s not in own}
    others = (other for other in slot.parent.children if other is not slot)
    givers = sum(any(sources.intersection(outline.span(use)) for use in o.uses) for o in others)
    return len(readers) > 1 and givers >= _MANY_SOURCES


def holds_separate_paths(slot: Slot) -> bool:
    """Whether it is a short module with two paths of layers that share no input and never meet."""
    if slot.is_repeated or not 1 < len(slot.children) <= _FEW_PARTS:
        return False
    outline, span = slot.outline, slot.outline.span(slot.first)
    steps, near = outline.steps, defaultdict(list)
    pairs = [(source, number) for number in span for source, _ in outline.entering[number]]
    for first, second in (*pairs, *(pair[::-1] for pair in pairs)):
        near[steps[first].id].append(steps[second].id)
    layers = [steps[number].id for number in span if steps[number].weights]
    sources = {source for source, _ in pairs if source not in span}
    paths = (reach([steps[source].id], near) for source in sources if len(sources) > 1)
    return len({min(path) for path in paths if not path.isdisjoint(layers)}) > 1


def is_loop_of_one_layer(slot: Slot) -> bool:
    """As a recurrent layer is, of which a frame would say no more than a box."""
    is_loop = slot.rounds > 1 and len(slot.children) == 1
    return is_loop and not slot.children[0].children and bool(idiom_of(slot.children[0].first))


def is_control_flow(slot: Slot) -> bool:
    """A scan over a stack of layers is none: it is how those layers are written."""
    return slot.first.kind == GraphKind.TRANSFORM and not slot.has_weights_for_each_round
