"""Leaves out running statistics that are only handed on to a norm's next call, or returned."""

from collections import defaultdict

from modelviz.ir.facts import OPTIMIZER
from modelviz.ir.graph import Edge, Graph, NodeKind


def without_statistics(graph: Graph) -> list[Edge]:
    """The trace's edges, but for those that carry nothing but running statistics in training."""
    return _not_returned(graph, _not_between_calls(graph))


def _not_returned(graph: Graph, edges: list[Edge]) -> list[Edge]:
    """Without those by which a train step returns its written state along with its new weights.

    Other frameworks write such state in place, and it has no line there either.
    """
    nodes = {node.id: node for node in graph.all_nodes()}
    if not any(OPTIMIZER in node.facts for node in nodes.values()):
        return edges
    written = {edge.target for edge in edges if nodes[edge.target].kind == NodeKind.STATE}
    outputs = (edge for edge in edges if nodes[edge.target].kind == NodeKind.OUTPUT)
    members = {edge: tuple(nodes[edge.target].title.split(".")[:2]) for edge in outputs}
    updated = {name for edge, name in members.items() if OPTIMIZER in nodes[edge.source].facts}
    gone = {e for e, name in members.items() if e.source in written and name in updated}
    return [edge for edge in edges if edge not in gone]


def _not_between_calls(graph: Graph) -> list[Edge]:
    """Without those from one call of a batch norm to the next.

    There a norm only updates its statistics, and its result is the same whatever they are. Their
    edges would join the two calls of a Siamese network at every layer. They stay if anything else
    reads those statistics.
    """
    edges = list(graph.all_edges())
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
