"""Puts a `Graph` together, piece by piece, for any framework."""

import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

from msgspec.structs import replace

from modelviz.ir.graph import Edge, Graph, Node, NodeKind


class Port(NamedTuple):
    """One output of a node."""

    node: Node
    number: int = 0


class Builder:
    """Hands out sequential ids, and files each edge in the innermost graph around its ends."""

    def __init__(self, title: str) -> None:
        self.root = Graph(title)
        self._count = itertools.count(1)
        self._parents: dict[str, Graph] = {}
        self._depths = {self.root.id: 0}

    def subgraph(self, parent: Graph, like: Graph) -> Graph:
        """Adds an empty subgraph that is described as `like` is."""
        order = next(self._count)
        graph = replace(like, nodes=[], edges=[], subgraphs=[], id=f"g{order}", order=order)
        parent.subgraphs.append(graph)
        self._parents[graph.id] = parent
        self._depths[graph.id] = self._depths[parent.id] + 1
        return graph

    def node(self, graph: Graph, title: str, sources: Iterable[Port] = (), **fields: Any) -> Node:
        order = next(self._count)
        node = Node(f"n{order}", title, order=order, **fields)
        node.kind = NodeKind(node.kind)
        graph.nodes.append(node)
        self._parents[node.id] = graph
        for operand, source in enumerate(sources):
            self.link(source, node, operand)
        return node

    def link(self, source: Port, target: Node, operand: int, loop: str = "") -> None:
        first, second = self._parents[source.node.id], self._parents[target.id]
        while first is not second:
            if self._depths[first.id] < self._depths[second.id]:
                first, second = second, first
            first = self._parents[first.id]
        first.edges.append(Edge(source.node.id, target.id, source.number, loop, operand))

    def finish(self) -> Graph:
        """Counts each graph's parameters and returns the root."""
        weights: dict[str, dict[str, int]] = {}
        for graph in reversed(list(self.root.walk())):
            found = weights[graph.id] = {}
            for node in graph.nodes:
                found |= node.weights
            for subgraph in graph.subgraphs:
                found |= weights.pop(subgraph.id)
            graph.params = sum(found.values())
        return self.root
