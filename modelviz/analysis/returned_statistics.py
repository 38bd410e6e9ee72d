"""Finds the running statistics that a train step returns along with its new weights.

Other frameworks write those in place, where they have no line. The default figure gives them none
here either, or every batch norm would have one to the output.
"""

import re

from modelviz.ir.facts import OPTIMIZER
from modelviz.ir.graph import Edge, Graph, NodeKind

_STATISTIC = re.compile(r"(.*[\W_])?(mean|var)(_ema)?([\W_](average|hidden|counter))?")


def returned_statistics(graph: Graph) -> frozenset[Edge]:
    """The edges from each such written state to the output."""
    nodes = {node.id: node for node in graph.all_nodes()}
    if not any(OPTIMIZER in node.facts for node in nodes.values()):
        return frozenset()
    edges = list(graph.all_edges())
    states = (nodes[edge.target] for edge in edges if nodes[edge.target].kind == NodeKind.STATE)
    written = {state.id for state in states if _STATISTIC.fullmatch(state.title)}
    outputs = (edge for edge in edges if nodes[edge.target].kind == NodeKind.OUTPUT)
    members = {edge: tuple(nodes[edge.target].title.split(".")[:2]) for edge in outputs}
    updated = {name for edge, name in members.items() if OPTIMIZER in nodes[edge.source].facts}
    return frozenset(e for e, name in members.items() if e.source in written and name in updated)
