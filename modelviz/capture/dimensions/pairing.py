"""Pairs the arrays in two traces of one model that were made with different input sizes.

The traces are mostly alike, but not quite: a loop over tokens is longer in one, and JAX leaves out
or adds a broadcast where a size is 1. So what ran in each call is aligned as two texts would be.
"""

from collections.abc import Hashable, Iterator
from difflib import SequenceMatcher
from itertools import groupby

from modelviz.ir.graph import Graph, Node, NodeKind
from modelviz.ir.specs import Spec

Item = Node | Graph
Place = tuple[str, int | str]
"""The id of a node or graph, and the number of one of its outputs or the name of an input."""


def _specs_of(item: Item) -> dict[int | str, Spec]:
    return dict(enumerate(item.outputs)) | (item.inputs if isinstance(item, Graph) else {})


def counterparts(graph: Graph, other: Graph) -> dict[Place, tuple[int, ...]]:
    """For each array of `graph` that `other` has too, its shape there."""
    shapes = {}
    todo: list[tuple[Item, Item]] = [(graph, other)]
    while todo:
        mine, theirs = todo.pop()
        their_specs = _specs_of(theirs)
        for key, spec in _specs_of(mine).items():
            if key in their_specs and len(their_specs[key].shape) == len(spec.shape):
                shapes[mine.id, key] = their_specs[key].shape
        if isinstance(mine, Graph) and isinstance(theirs, Graph):
            todo += _pairs(_expressions(mine), _expressions(theirs))
    return shapes


def _expressions(graph: Graph) -> list[list[Item]]:
    """What ran in a graph, with the ops of one library call, such as a matmul, taken together."""
    items = graph.items()
    ops = [item for item in items if isinstance(item, Graph) or item.kind == NodeKind.OP]
    rest: list[Item] = [
        item for item in items if isinstance(item, Node) and item.kind != NodeKind.OP
    ]
    calls = groupby(ops, lambda item: (isinstance(item, Node) and item.call_id) or item.id)
    return [*([item] for item in rest), *(list(call) for _, call in calls)]


def _pairs(mine: list[list[Item]], theirs: list[list[Item]]) -> Iterator[tuple[Item, Item]]:
    keys, their_keys = [_key(ops[-1]) for ops in mine], [_key(ops[-1]) for ops in theirs]
    blocks = [(0, 0, len(keys))]
    if keys != their_keys:
        blocks = list(SequenceMatcher(None, keys, their_keys, autojunk=False).get_matching_blocks())
    for start, their_start, count in blocks:
        for ops, their_ops in zip(mine[start : start + count], theirs[their_start:], strict=False):
            is_alike = [op.title for op in ops] == [op.title for op in their_ops]
            yield from zip(ops, their_ops, strict=True) if is_alike else [(ops[-1], their_ops[-1])]


def _key(item: Item) -> Hashable:
    if isinstance(item, Graph):
        return item.path, item.type, item.method, item.source
    return item.kind, item.call or item.title, item.source
