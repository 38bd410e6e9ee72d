"""What the code calls one item: by its module, its function or its weights."""

import re
from collections.abc import Collection

from modelviz.ir.graph import GraphKind, NodeKind
from modelviz.ir.measure import flops_of, params_of, weights_of
from modelviz.passes.idioms.attention_facts import TALKING
from modelviz.passes.idioms.branches import BRANCHES
from modelviz.passes.idioms.lora import is_adapted
from modelviz.passes.records import Block, Group, Item, Role, Sharing, block_of
from modelviz.passes.vocabulary import role_of, stem
from modelviz.view.labels.phrases import last_name

_BARE_WEIGHTS = ("w", "W", "b", "weight", "kernel", "bias", "scale")
_NAMED_BY_WEIGHTS = (Role.LINEAR, Role.CONV, Role.EMBEDDING, Role.ACTIVATION)


def in_common(names: set[str]) -> str:
    """The one name, or what all are without their last numbers, or without any."""
    if len(names) == 1:
        return next(iter(names))
    for found in ({re.sub(r"[\W_]*\d+$", "", name) for name in names}, {*map(stem, names)}):
        if len(found) == 1:
            return next(iter(found))
    return ""


def own_name(item: Item) -> str:
    block = block_of(item)
    if block is None:
        return "" if item.sharing == Sharing.TIED else name_by_weights(item.weights)
    if block.kind == GraphKind.MODULE and block.title[:1].isalpha() and block.title != "default":
        return block.title
    is_function = block.kind == GraphKind.FUNCTION and not block.method
    if is_function and block.idiom and is_adapted(block.idiom):
        return name_by_weights(weights_of(max(block.items(), key=params_of))) or block.title
    if block is not item and (key := _helper_key(block)):
        return key
    if block.idiom and block.idiom.name == BRANCHES:  # Their join may be a layer with a name.
        last = block.items()[-1]
        return last.title * (last.kind == GraphKind.MODULE)
    if block.kind == Group.IDIOM:
        is_named = block is not item and block.idiom and block.idiom.role in _NAMED_BY_WEIGHTS
        inner = [part for part in block.items() if is_named or isinstance(part, Block)]
        inner = [part for part in inner if not (inner[1:] or block.nodes) or not _is_minor(part)]
        if block.idiom and block.idiom.role == Role.ATTENTION:  # Not after a helper, as for a cap.
            mixes = any(fact.name == TALKING and fact.value for fact in block.idiom.facts)
            inner = [part for part in inner if flops_of(part).known and not mixes]
        if is_named and block.idiom and any(f.name == "experts" for f in block.idiom.facts):
            inner = [part for part in inner if isinstance(part, Block) and part.title]
            return own_name(max(inner, key=params_of)) if inner else "experts"
        tokens = [part for part in inner if part.kind == NodeKind.PARAM]
        if tokens[1:] and block.idiom and block.idiom.role == Role.EMBEDDING:
            return ", ".join(filter(None, map(own_name, tokens)))
        heaviest = sorted(inner, key=params_of, reverse=True) if block is not item else []
        return next(filter(None, map(_name_of_part, heaviest)), "")
    if block.kind == Group.STAGE:
        return in_common({inner.title for inner in block.items()})
    if block.kind == Group.REPEAT:  # Only the weights name its copies, as in `layers.3.wq`.
        weights = (name for step in block.all_nodes() for name in step.weights)
        modules = [inner for inner in block.subgraphs if inner.kind == GraphKind.MODULE]
        if len(modules) == 1 and weights_of(modules[0]) == weights_of(block):
            return modules[0].title
        entries = {"".join(re.findall(r"(\w+\.\d+)\.", name)[-1:]): None for name in weights}
        is_by_lists = len({*map(stem, entries)}) == len(entries) > 1 and all(entries)
        names = ", ".join(map(stem, entries)) if is_by_lists else next(iter(entries), "")
        layers = filter(None, map(block_of, block.items()))
        paths = [b.path for layer in layers for b in layer.walk() if b.kind == GraphKind.MODULE]
        is_own = not paths or any(path.endswith(tuple(entries)) for path in paths)
        return names * (not modules and is_own)
    if block.is_stack and not any(inner.kind == GraphKind.MODULE for inner in block.walk()):
        holders = {tuple(name.split(".")[1:-1][:1]) for name in weights_of(block)}
        return "".join(holders.pop() if len(holders) == 1 else ()) or block.title
    if block.title == "default" and (holder := re.search(r"(\w+)\.default$", block.path)):
        return holder[1]  # The dict of modules that it lies in, as in `lora_A.default`.
    return re.sub(r"^(\d+\.)+(?=\d+$)", "", block.title)


def _name_of_part(part: Item) -> str:
    """A part of a chain may be a group itself, as a convolution with its padding is."""
    is_group = isinstance(part, Block) and part.kind == Group.IDIOM and part.subgraphs
    inner = max(part.subgraphs, key=params_of) if is_group and isinstance(part, Block) else part
    return _helper_key(inner) or own_name(inner)


def _helper_key(layer: Item) -> str:
    """The key of its weights, if it is a call of a function that serves many, such as `dense`."""
    if not isinstance(layer, Block) or layer.kind != GraphKind.FUNCTION or layer.method:
        return ""
    is_helper = layer.idiom and layer.idiom.role in (Role.LINEAR, Role.CONV)
    return name_by_weights(weights_of(layer)) if is_helper else ""


def _is_minor(part: Item) -> bool:
    """Whether it is too small a part to name a layer, as the softmax of an attention is."""
    block = block_of(part)
    role = block and (role_of(block.type) or (block.idiom and block.idiom.role))
    return role in (Role.ACTIVATION, Role.RANDOM)


def name_by_weights(weights: Collection[str]) -> str:
    """Where no module names a layer, its weight does, or else the key above its weights."""
    if not weights:
        return ""
    names = [last_name(name) for name in weights]
    if names[0] not in _BARE_WEIGHTS:
        return ", ".join(names)
    holders = {name.rpartition(".")[0] for name in weights}
    keys = holders.pop().split(".") if len(holders) == 1 else []
    return keys[-1] if keys[1:] and not keys[-1].isdigit() else ""
