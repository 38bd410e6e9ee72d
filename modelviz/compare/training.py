"""The changes to how a model is trained: its optimizer, and which weights are frozen."""

from collections import defaultdict
from collections.abc import Iterator

from modelviz.compare.detail import Detail, What, differing
from modelviz.compare.matching.alignment import Alignment
from modelviz.compare.version import Version, is_model_itself
from modelviz.ir.facts import OPTIMIZER, PART, STORED
from modelviz.ir.graph import GraphKind, NodeKind, Transform
from modelviz.ir.measure import weights_of
from modelviz.passes.records import Block, Item
from modelviz.passes.vocabulary import is_transform

_FACTS_OF_OPS = ("left", "right", "axis", PART, "operands", STORED)


def optimizer_details(old: Version, new: Version) -> list[Detail]:
    """Returns the changes to the optimizer's name and settings, over all its parameter groups."""
    before, after = _optimizer(old), _optimizer(new)
    if not (before and after):
        return []
    is_other = before[OPTIMIZER] != after[OPTIMIZER]
    return [
        detail
        for name in sorted(before.keys() | after.keys(), key=lambda n: (n != OPTIMIZER, n))
        if not is_other or name in (OPTIMIZER, "learning rate", "weight decay")
        for detail in differing(name, *(", ".join(sorted(side[name])) for side in (before, after)))
    ]


def _optimizer(version: Version) -> dict[str, set[str]]:
    """Returns the values of each of the optimizer's settings, by name.

    PyTorch's are all on the ops that write a weight, and Optax's each on its own op.
    """
    found = defaultdict(set)
    for op in version.traced.values():
        if OPTIMIZER in op.facts:
            for name, text in op.facts.items():
                is_named = name in (OPTIMIZER, "weight decay", "momentum")
                if is_named or ("learning rate" in op.facts and name not in _FACTS_OF_OPS):
                    found[name].add(text)
    return found


def is_of_training(version: Version, item: Item, is_freezing: bool) -> bool:
    """Whether an item is the optimizer's work or state or, after a freeze, the gradients'."""
    if is_freezing and is_transform(item, Transform.BACKWARD, Transform.UPDATE):
        return True
    steps = list(item.all_nodes()) if isinstance(item, Block) else [item]
    if item.kind == NodeKind.OUTPUT:
        steps = [version.nodes[name] for name in version.reads[item.id]]
    is_update = is_transform(version.parents[item.id], Transform.UPDATE)
    return bool(steps) and all(
        OPTIMIZER in s.facts or s.title == "backward" or (is_update and s.kind == NodeKind.PARAM)
        for s in steps
    )


def freezing(alignment: Alignment) -> Iterator[tuple[Item, Detail]]:
    """The largest items of the new model whose weights were all frozen, or all set free."""
    old, new = alignment.old, alignment.new
    todo = new.graph.items()[::-1] if old.frozen or new.frozen else []
    reported: set[str] = set()
    while todo:
        item = todo.pop()
        weights = weights_of(item)
        if item.id in alignment.old_ids and not reported.issuperset(weights):
            earlier = weights_of(old.items[alignment.old_ids[item.id]])
            before, after = len(earlier.keys() & old.frozen), len(weights.keys() & new.frozen)
            is_all = (before, after) in ((0, len(weights)), (len(earlier), 0))
            is_named = item.kind != GraphKind.TRANSFORM and not is_model_itself(item)
            is_leaf = item.id in alignment.whole_layers or not isinstance(item, Block)
            if before != after and ((is_all and is_named) or is_leaf):
                reported.update(weights)
                states = ("trainable", "frozen") if after > before else ("frozen", "trainable")
                yield item, Detail(What.WEIGHTS, *states)
            elif isinstance(item, Block):
                todo += item.items()[::-1]
