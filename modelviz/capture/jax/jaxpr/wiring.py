"""Adds nodes to a trace, with an edge from wherever each operand's value now comes from."""

from collections.abc import Sequence
from typing import Any

from modelviz.capture.builder import Builder
from modelviz.capture.jax.jaxpr.facts import literal_facts
from modelviz.capture.jax.jaxpr.values import Value
from modelviz.ir.graph import Graph, Node


class Wiring:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.written: dict[int, tuple[Value, Value]] = {}
        """By the id of a mutable array's first value: that value and its latest."""

    def node(self, graph: Graph, title: str, operands: Sequence[Value], **fields: Any) -> Node:
        """Adds a node. An operand that is a single number becomes a fact instead of an edge."""
        node = self.builder.node(graph, title, **fields)
        node.facts |= literal_facts([value.number for value in operands])
        for operand, value in enumerate(operands):
            self.link(value, node, graph, operand)
        return node

    def link(self, value: Value, node: Node, graph: Graph, operand: int, loop: str = "") -> None:
        """Adds an edge. One from a leaf waits until it is known where the leaf's node goes."""
        value = self.latest(value)
        if value.port:
            self.builder.link(value.port, node, operand, loop)
        elif value.leaf:
            value.leaf.uses.append((graph, value.cast, node, operand))

    def latest(self, value: Value) -> Value:
        """What was last written to a mutable array. Any other value is returned as it is."""
        return self.written.get(id(value), (None, value))[1]
