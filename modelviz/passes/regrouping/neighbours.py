"""How the items of a block are wired to each other, and which of them it is built of."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from modelviz.ir.graph import Edge
from modelviz.passes.records import Block, Item, Step
from modelviz.passes.vocabulary import is_method

SPATIAL = 2
"""This axis is one of an image's own, whether the channels come first or last."""


class Wire(NamedTuple):
    start: int
    """A place among the items."""
    end: int
    """0 if it leads out of them."""
    size: int
    """The resolution of the image that its start gives, or 0."""


class Wiring(NamedTuple):
    steps: dict[str, Step]
    leaving: dict[str, list[Edge]]

    def among(self, items: list[Item]) -> Iterator[Wire]:
        inner = ([item] if isinstance(item, Step) else item.all_nodes() for item in items)
        places = {step.id: place for place, own in enumerate(inner) for step in own}
        for edge in (edge for name in places for edge in self.leaving[name] if not edge.loop):
            start, end = places[edge.source], places.get(edge.target, 0)
            shape = (items[start].outputs or [self.steps[edge.source].output(edge.port)])[0].shape
            if start != end:
                yield Wire(start, end, shape[SPATIAL] if shape[SPATIAL:] else 0)


def main_blocks(items: list[Item]) -> set[str]:
    """The ids of those that have several layers, and whose class is called more than once. The
    steps of a decoder, which are calls of one method, are none."""
    blocks = [item for item in items if isinstance(item, Block) and not is_method(item)]
    classes = Counter(block.type for block in blocks)
    return {block.id for block in blocks if classes[block.type] > 1 and is_deep(block)}


def convolves(item: Item) -> bool:
    return isinstance(item, Block) and any(s.title.startswith("conv") for s in item.all_nodes())


def is_deep(block: Block) -> bool:
    return sum(bool(step.flops) for step in block.all_nodes()) > 1
