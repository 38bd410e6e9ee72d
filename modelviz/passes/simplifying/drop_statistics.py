"""Leaves out the running statistics that one call of a batch norm hands to the next."""

from collections import defaultdict

from modelviz.ir.graph import Edge, Graph, NodeKind


def without_statistics(graph: Graph) -> list[Edge]:
    """The trace's edges. In training, a norm only updates those, and its result is the same
    whatever they are. Their edges would join the two calls of a Siamese network at every layer."""
    edges, nodes = list(graph.all_edges()), {node.id: node for node in graph.all_nodes()}
    norms = {
        k
        for k, node in nodes.items()
        if "norm" in node.title and node.facts.get("training") == "True"
    }
    states = defaultdict(set)
    for edge in edges if norms else ():
        if edge.target in norms and nodes[edge.source].kind == NodeKind.STATE:
            states[edge.target].add(nodes[edge.source].title)
    return [
        edge
        for edge in edges
        if not (edge.operand > 0 and edge.source in states and edge.target in states)
        or states[edge.source].isdisjoint(states[edge.target])
    ]
