"""Leaves out the running statistics that one call of a batch norm hands to the next."""

from collections import defaultdict

from modelviz.analysis.running_statistics import handed_on_statistics
from modelviz.ir.graph import Edge, Graph, NodeKind


def without_statistics(graph: Graph) -> list[Edge]:
    """The trace's edges, but for those that carry running statistics between calls in training.

    There a norm only updates its statistics, and its result is the same whatever they are. Their
    edges would join the two calls of a Siamese network at every layer. They stay if anything else
    reads those statistics.
    """
    in_jax = handed_on_statistics(graph)
    edges = [e for e in graph.all_edges() if e not in in_jax] if in_jax else list(graph.all_edges())
    calls = (node for node in graph.all_nodes() if node.title == "batch_norm")
    if not (norms := {node.id for node in calls if node.facts.get("training") == "True"}):
        return edges
    names = {node.id: node.title for node in graph.all_nodes() if node.kind == NodeKind.STATE}
    states: dict[str, set[str]] = defaultdict(set)
    used: set[str] = set()
    for edge in (edge for edge in edges if edge.source in names):
        (states[edge.target] if edge.target in norms else used).add(names[edge.source])

    def is_idle(edge: Edge) -> bool:
        is_between = edge.operand > 0 and edge.source in states and edge.target in states
        common = states[edge.source] & states[edge.target] if is_between else set()
        return bool(common) and used.isdisjoint(common)

    return [edge for edge in edges if not is_idle(edge)]
