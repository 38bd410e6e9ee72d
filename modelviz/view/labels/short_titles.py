"""The title of an input or an output, and of any item where other boxes name it."""

import re

from modelviz.ir.facts import RETURNED_AS
from modelviz.ir.graph import NodeKind
from modelviz.passes.records import Item, Step, idiom_of
from modelviz.passes.vocabulary import (
    is_end,
)
from modelviz.view.edits.records import UNTOUCHED
from modelviz.view.labels.names import (
    is_named_by_deed,
)
from modelviz.view.labels.own_names import own_name
from modelviz.view.labels.phrases import (
    last_name,
)
from modelviz.view.outline import Outline
from modelviz.view.slots import Slot

LONG_END = 24
"""An input or an output with more characters than this is wider than the layer beside it."""


def short_title(item: Item, outline: Outline) -> str:
    idiom, touch = idiom_of(item), outline.wishes.edited.touches.get(item.id, UNTOUCHED)
    title = "" if idiom and is_named_by_deed(item) else _as_returned(item)
    title = title or (own_name(item) if idiom and idiom.then else "")
    return touch.name or title or (idiom.name if idiom else "…")


def _as_returned(item: Item) -> str:
    """Its title, with the variable of the model's `return` in the place of an `output.1`."""
    step = item.layer.nodes[0] if isinstance(item, Step) and item.layer and is_end(item) else item
    name = step.facts.get(RETURNED_AS) if isinstance(step, Step) else None
    return re.sub(r"^output\.\d+", name, item.title) if name else item.title


def end_title(slot: Slot) -> str:
    """A long name loses that of its container, if the rest tells it from the other ends."""
    title, siblings = slot.first.title, slot.parent.children if slot.parent else ()
    title = title if slot.outline.wishes.is_literal else _as_returned(slot.first)
    if slot.outline.wishes.is_literal:
        return title
    if title == "output.0" and sum(other.first.kind == NodeKind.OUTPUT for other in siblings) == 1:
        return "output"  # The rest of the tuple is None.
    if len(title) <= LONG_END:
        return title
    names = [last_name(other.first.title) for other in siblings if is_end(other.first)]
    return last_name(title) if names.count(last_name(title)) == 1 else title
