"""Leaves out the running statistics that one call of a batch norm hands to the next."""

from collections import Counter, defaultdict
from itertools import islice

from modelviz.analysis.returned_statistics import is_statistic
from modelviz.ir.graph import Edge, Graph, NodeKind
from modelviz.ir.traverse import of_kind, successors

_LONGEST_UPDATE = 16
"""In ops: a moving average, and the correction of its start at zero."""


def without_statistics(graph: Graph) -> list[Edge]:
    """The trace's edges, but for those that carry running statistics between calls in training.

    There a norm only updates its statistics, and its result is the same whatever they are. Their
    edges would join the two calls of a Siamese network at every layer. They stay if anything else
    reads those statistics.
    """
    edges = _without_updates(graph, list(graph.all_edges()))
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


def _without_updates(graph: Graph, edges: list[Edge]) -> list[Edge]:
    """Where a norm is written out, as in JAX: without the edges from a statistic that several calls
    write to the ops that only make its next value. The first call is then like the others."""
    states = {node.id: node.title for node in graph.all_nodes() if is_statistic(node)}
    writes = Counter(states[edge.target] for edge in edges if edge.target in states)
    if not (sources := {name for name, title in states.items() if writes[title] > 1}):
        return edges
    after = successors(edges)
    outputs = {node.id for node in of_kind(graph.all_nodes(), NodeKind.OUTPUT)}

    def only_updates(start: str) -> bool:
        todo = [start]
        for name in islice(todo, _LONGEST_UPDATE):
            todo += (r for r in after[name] if r not in states and r not in todo)
        return len(todo) <= _LONGEST_UPDATE and outputs.isdisjoint(todo)

    return [e for e in edges if e.loop or e.source not in sources or not only_updates(e.target)]
