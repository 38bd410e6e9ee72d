"""Finds the running statistics that a JAX function returns along with its other results.

Other frameworks write those in place, where they have no line. The default figure gives them none
here either, or every batch norm would have one to the output. That output tells of them in words.
"""

import re

from modelviz.ir.graph import Edge, Graph, Node, NodeKind

STATISTIC = "statistic"
"""The fact of a figure's output that has lost its line so."""
_IN_HAIKU_OR_FLAX = r"(mean|var)(_ema)?([\W_](average|hidden|counter))?"
_IN_EQUINOX = r"(batch|ema)_(counter|first_time_index|state_index\.[01])"
names_statistic = re.compile(rf"(.*[\W_])?({_IN_HAIKU_OR_FLAX}|{_IN_EQUINOX})").fullmatch
"""Whether a framework would keep a batch norm's under this name."""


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
    stacking = {  # A pmap gives each result an axis for its devices.
        edge.target: edge
        for edge in edges
        if edge.source in written and nodes[edge.target].title == "broadcast_in_dim"
    }
    for edge in (edge for edge in edges if nodes[edge.target].kind != NodeKind.OUTPUT):
        stacking.pop(edge.source, None)
    found = [edge for edge in returned if edge.source in written or edge.source in stacking]
    return frozenset([*found, *stacking.values()] if len(found) < len(returned) else ())
