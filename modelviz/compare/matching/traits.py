"""What an item is recognised by in another version of the model, and how alike two items are."""

import re
from collections.abc import Hashable
from functools import lru_cache
from typing import NamedTuple

from modelviz.compare.version import Version, is_model_itself
from modelviz.ir.graph import OP_KINDS, GraphKind, NodeKind
from modelviz.passes.records import Block, Item, Step
from modelviz.passes.vocabulary import role_of, stem

_role_of, _stem = lru_cache(4096)(role_of), lru_cache(4096)(stem)


OP, CALL = "op", "call"
"""The `Traits.kind` of any op or constant, and of any call of a module or a function."""


class Traits(NamedTuple):
    """The clues by which one item is recognised."""

    kind: str
    """Only items of one kind can be the same item."""
    name: str
    """Empty for an op, unless its parameters name it."""
    stem: str = ""
    """The name without its number."""
    type: str = ""
    """A class, or an op's name."""
    role: str = ""
    structure: int = -1
    """Equal for items that are made of the same ops, at whatever size."""
    signature: int = -1
    """Equal if their settings and the sizes of their parameters are the same too."""
    outputs: tuple[str, ...] = ()


Codes = dict[Hashable, int]
"""Gives each distinct value a small number. Both versions use the same one."""


def code(codes: Codes, *value: Hashable) -> int:
    """Returns the number of a value, which gets the next free one if it is new."""
    return codes.setdefault(value, len(codes))


def traits_in(version: Version, codes: Codes) -> dict[str, Traits]:
    """Returns the traits of every item in a version, by id."""
    found: dict[str, Traits] = {}
    for part in reversed(list(version.graph.walk())):
        items: list[Item] = [*part.nodes, part]
        for item in items:
            inner = [found[child.id] for child in item.items()] if isinstance(item, Block) else []
            kind, name, type = _identity(item)
            structure = code(
                codes, kind, "" if inner else type, *sorted(i.structure for i in inner)
            )
            facts = (*version.settings(item).items(), *item.weights.values())
            signature = code(
                codes, structure, type, facts, *sorted(child.signature for child in inner)
            )
            role = _role_of(type) or ""
            found[item.id] = Traits(
                kind, name, _stem(name), type, role, structure, signature, item.outputs
            )
    return found


def _identity(item: Item) -> tuple[str, str, str]:
    """Returns the item's `kind`, `name` and `type`, as `Traits` has them."""
    if isinstance(item, Step):
        if item.kind in (*OP_KINDS, NodeKind.CONST):
            return OP, next(iter(item.weights), ""), item.title
        return item.kind, item.title, ""
    if is_model_itself(item):
        return "model", item.method or "model", ""
    if item.kind == GraphKind.TRANSFORM:
        return item.type, item.title if item.type == "branch" else "", item.type
    return CALL, f"{item.title} {item.method}".strip(), item.type or item.title


def is_automatic(name: str, type: str) -> bool:
    """Whether the framework made the name up: `3`, `Dense_3`, or Haiku's `linear` for the first."""
    name_letters, type_letters = (re.sub(r"[\W\d_]", "", text).lower() for text in (name, type))
    return name_letters in ("", type_letters)


def likeness(old: Traits, new: Traits) -> float:
    """Scores how alike two items are, from 0 for those that cannot be one item.

    The class counts most, then the ops and the sizes, and then the shape and the name. A number in
    a name only breaks ties, since frameworks renumber their layers.
    """
    if old.kind != new.kind:
        return 0
    if old.type == new.type:
        score = 2.0
    elif old.structure == new.structure or (old.role and old.role == new.role):
        score = 1.0
    else:
        return 0
    score += (old.structure == new.structure) + (old.signature == new.signature)
    score += 0.5 * (old.outputs == new.outputs)
    return score + 0.5 * (old.stem == new.stem) + 0.05 * (old.name == new.name)
