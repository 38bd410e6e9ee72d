"""Recognises what a stretch of added or removed items is."""

from modelviz.compare.version import Version
from modelviz.ir.traverse import ancestors
from modelviz.passes.records import Item, Step
from modelviz.passes.vocabulary import is_backward, is_end

_LONGEST_PERIOD = 600
"""It bounds the search, and no block in use comes near it."""


def is_op(item: Item) -> bool:
    return isinstance(item, Step) and not is_end(item)


def period_of(sorts: list[str]) -> int:
    """The length of the unit that repeats at least twice, or else the whole length."""
    for period in range(1, min(len(sorts) // 2, _LONGEST_PERIOD) + 1):
        if all(sorts[i] == sorts[i - period] for i in range(period, len(sorts))):
            return period
    return len(sorts)


def is_residual(version: Version, item: Item) -> bool:
    """Whether it adds a value to what some layers made from that value."""
    sources = [version.nodes[name] for name in version.reads[item.id]]
    is_gradient = any(map(is_backward, ancestors(item.id, version.parents)))
    if item.title != "add" or len(sources) != 2 or is_gradient:
        return False
    skip, branch = sorted(sources, key=lambda node: node.order)
    seen, todo = {branch.id}, [branch.id]
    while todo:
        fresh = version.reads[todo.pop()] - seen
        seen |= fresh
        todo += [name for name in fresh if version.nodes[name].order > skip.order]
    return skip.id in seen and any(version.nodes[name].weights for name in seen - {skip.id})
