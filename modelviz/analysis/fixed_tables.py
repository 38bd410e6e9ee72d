"""Tells weights that were frozen from tables that were never meant to learn.

Some models keep sinusoidal positions in a parameter that asks for no gradient. No paper would call
such a model partly frozen. A table is a matrix that is only added to the activations, or multiplied
with them element by element; no product reads it, and no input picks its rows:

    x + positions[:length]       a table
    embedding[tokens]            a weight
"""

from collections.abc import Set

from modelviz.ir.graph import Graph, NodeKind
from modelviz.ir.traverse import reach, successors

_JOINS = frozenset({"add", "mul"})


def are_fixed_tables(graph: Graph, names: Set[str]) -> bool:
    """Whether all these weights are tables, while others are left that can learn."""
    nodes = {node.id: node for node in graph.all_nodes()} if names else {}
    params = [node for node in nodes.values() if node.kind == NodeKind.PARAM]
    tables = [node for node in params if not names.isdisjoint(node.weights)]
    if len(tables) == len(params) or not all(node.output().shape[1:] for node in tables):
        return False
    after = successors(graph.all_edges())
    inputs = (node.id for node in nodes.values() if node.kind == NodeKind.INPUT)
    varying = reach(inputs, after)
    before_inputs = {name: targets for name, targets in after.items() if name not in varying}
    readers = (nodes[name] for name in reach((node.id for node in tables), before_inputs))
    return all(op.title in _JOINS if op.id in varying else op.flops == 0 for op in readers)
