"""What a box says that stands for neighbours which the page has no room for."""

from modelviz.ir.graph import NodeKind
from modelviz.ir.measure import weights_of
from modelviz.passes.records import Block, Group, Item, Role, block_of, idiom_of
from modelviz.passes.vocabulary import (
    is_end,
    is_method,
    span_text,
)
from modelviz.view.labels.phrases import (
    contents_text,
    joined,
)
from modelviz.view.labels.short_titles import short_title
from modelviz.view.labels.sizes import size_notes
from modelviz.view.outline import Outline
from modelviz.view.records import Box, Form
from modelviz.view.slots import Slot

LIGHT_RANGE, _FEW_NAMES = 0.05, 6
"""A range at an end of the model, below this share and with so few layers, lists them by name."""


def range_box(slot: Slot, block: Block) -> Box:
    items = [item for item in slot.outline.items(block) if not slot.outline.is_hidden(item)]
    if all(map(is_end, items)):
        names = ", ".join(short_title(item, slot.outline) for item in items)
        return Box(slot.id, f"{len(items)} more {items[0].kind}s", (names,), Role.DATA, Form.END)
    blocks: list[Item] = [item for item in items if isinstance(item, Block) and item.title]
    named = blocks if blocks[1:] else _layers_in(slot) or items
    first, last = (short_title(item, slot.outline) for item in (named[0], named[-1]))
    title = span_text(first, last) if named[1:] else f"{first} …"
    if len(heavy := [*filter(weights_of, items)]) == 1 and heavy[0].title.isalpha():
        title = heavy[0].title  # The rest only lead to it and from it.
    contents = contents_text(block, slot.outline.is_hidden)
    if slot.share < LIGHT_RANGE and named[1:] and _layers_in(slot)[1:] and _end_beside(slot):
        title = f"{_end_beside(slot)} layers"
    if listed := listed_layers(slot):
        name, *others = dict.fromkeys(_listed_title(item, slot.outline) for item in listed)
        title, contents = (title, ", ".join([name, *others])) if others else (name, "")
    lines = joined(*size_notes(slot)), contents
    return Box(slot.id, title, lines, Role.MODULE, Form.CLOSED, is_named=True)


def _listed_title(item: Item, outline: Outline) -> str:
    """A method that only calls one layer says less than the word for that does."""
    block = block_of(item)
    idiom = idiom_of(outline.steps[outline.span(item).start])
    is_mere_call = block and is_method(block) and len(outline.span(item)) == 1
    return idiom.name if idiom and is_mere_call else short_title(item, outline)


def listed_layers(slot: Slot) -> list[Item]:
    """Those of a short, light range at an end of the model. Any other slot lists none."""
    is_light = slot.first.kind == Group.RANGE and slot.share < LIGHT_RANGE
    layers = _layers_in(slot) if is_light and _end_beside(slot) else []
    return layers if 1 < len(layers) <= _FEW_NAMES else []


def _layers_in(slot: Slot) -> list[Item]:
    assert isinstance(slot.first, Block)
    items = (item for item in slot.outline.items(slot.first) if not slot.outline.is_hidden(item))
    return [i for i in items if (isinstance(i, Block) and i.title) or idiom_of(i) or i.weights]


def _end_beside(slot: Slot) -> str:
    """The kind of end, if a range reads only inputs, or only outputs read it."""
    outline, span = slot.outline, slot.outline.span(slot.first)
    for kind, edges in ((NodeKind.INPUT, outline.entering), (NodeKind.OUTPUT, outline.leaving)):
        ends = {outline.steps[end].kind for n in span for end, _ in edges[n] if end not in span}
        if ends == {kind}:
            return kind
    return ""
