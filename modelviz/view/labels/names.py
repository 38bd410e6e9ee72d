"""What a slot is called: its author's name for it, if that says anything."""

import re

from modelviz.passes.records import Block, Group, Item, Role, Step, idiom_of
from modelviz.passes.vocabulary import is_call, stem
from modelviz.view.labels.phrases import last_name
from modelviz.view.slots import Slot

_IDLE = re.compile(r"[\W_\d]*|default|func|fn|f|module|base_layer|<lambda>", re.IGNORECASE)
"""Names that a container or a wrapper gives, not an author."""
_PLAIN = {
    Role.CONV: r"(conv(olution)?|transpose|layers?|\d_?d|[\W_\d])*",
    Role.NORM: r".*norm.*|(ln|bn|gn)([\W_\d].*)?",
    Role.ACTIVATION: r".*(act|elu|ilu|swish|sigmoid|tanh|nonlinear).*",
    Role.POOL: r".*(pool|sampl).*",
    Role.RANDOM: r".*drop.*",
}
"""Names that say no more than the layer's own words do."""


def name_of(slot: Slot) -> str:
    """The outermost telling name of it or its wrappers. Copies lose their number."""
    is_literal = slot.outline.wishes.is_literal
    idiom = idiom_of(slot.first)
    plain = _PLAIN.get(idiom.role, "") if idiom and idiom.is_layer and not is_literal else ""
    for uses in (*slot.wrappers, slot.uses):
        names = {_own_name(use) for use in uses}
        names = names if len(names) == 1 else set(map(stem, names))
        if len(names) == 1 and (name := names.pop()):
            is_listed = (
                uses is not slot.uses and len(slot.uses) > len(uses) and is_call_of(slot.first)
            )
            if is_listed and not re.search(r"\d", name):  # A module that is only a list of blocks.
                continue
            if is_literal or not (_IDLE.fullmatch(name) or re.fullmatch(plain, name, re.I)):
                return name
    return ""


def is_call_of(item: Item) -> bool:
    return isinstance(item, Block) and is_call(item)


def class_of(slot: Slot) -> str:
    """The class of the outermost module that it is, unless that is a mere container."""
    for uses in (*(w for w in slot.wrappers if len(w) == len(slot.members)), slot.members):
        block = uses[0] if isinstance(uses[0], Block) else uses[0].layer
        is_container = uses is not slot.members and block and block.type == "Sequential"
        if block and is_call(block) and not is_container:
            return block.type
    return ""


def _own_name(item: Item) -> str:
    block = item.layer if isinstance(item, Step) else item
    if block is None:
        return name_by_weights(item)
    if block.kind == Group.IDIOM:
        named = (_own_name(inner) for inner in block.items())
        return next(filter(None, named), "") if block is not item else ""
    if block.kind == Group.STAGE:
        names = {stem(inner.title) for inner in block.items()}
        return names.pop() if len(names) == 1 else ""
    return re.sub(r"^(\d+\.)+(?=\d+$)", "", block.title)


def name_by_weights(item: Item) -> str:
    """Where no module names a layer, the key above its weights does, or else the weight itself."""
    holders = {name.rpartition(".")[0] for name in item.weights}
    keys = holders.pop().split(".") if len(holders) == 1 else []
    names = [last_name(name) for name in item.weights]
    is_bare = not names or names[0] in ("w", "W", "b", "weight", "kernel", "bias", "scale")
    if is_bare:
        return keys[-1] if keys[1:] and not keys[-1].isdigit() else ""
    return ", ".join(names)
