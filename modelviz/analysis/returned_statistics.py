"""Finds the running statistics that a JAX function returns along with its other results.

Other frameworks write those in place, where they have no line. The default figure gives them none
here either, or every batch norm would have one to the output. That output tells of them in words.
"""

import re

from modelviz.ir.graph import Edge, Graph, Node, NodeKind

names_statistic = re.compile(
    r"(.*[\W_])?(mean|var)(_ema)?([\W_](average|hidden|counter))?"
).fullmatch
"""Whether Haiku or Flax would keep a batch norm's under this name."""


def is_statistic(node: Node) -> bool:
    return node.kind == NodeKind.STATE and bool(names_statistic(node.title))


def returned_statistics(graph: Graph) -> frozenset[Edge]:
    """The edges from each such written state to the output, unless there is no other result."""
    nodes = {node.id: node for node in graph.all_nodes()}
    if not any(map(is_statistic, nodes.values())):
        return frozenset()
    edges = list(graph.all_edges())
    written = {edge.target for edge in edges if is_statistic(nodes[edge.target])}
    returned = [edge for edge in edges if nodes[edge.target].kind == NodeKind.OUTPUT]
    found = [e for e in returned if e.source in written and names_statistic(nodes[e.target].title)]
    return frozenset(found if len(found) < len(returned) else ())
