"""Gives the forward pass of a train step the ops that it has without a gradient.

JAX computes some of a gradient on the way forward, such as the `x > 0` of a ReLU, and keeps values
from within a library's function. With those, a network would differ from its frozen copy.
"""

from collections import defaultdict
from dataclasses import replace
from operator import attrgetter

from modelviz.ir.graph import Edge, Graph, Node, NodeKind
from modelviz.ir.traverse import predecessors, successors
from modelviz.passes.vocabulary import backward_nodes, is_call


def without_residuals(graph: Graph) -> tuple[Graph, dict[str, list[str]]]:
    """A copy without the ops of its expressions that no forward op needs. All that the backward
    pass reads of an expression leaves by its result. By that result's id, it also gives the ids of
    the ops that went, for its step to cover."""
    late = backward_nodes(graph)
    if not late or not graph.made_with.startswith("jax"):
        return graph, {}
    edges = [*graph.all_edges()]
    readers, sources, aside = successors(edges), predecessors(edges), set(late)
    results: dict[str, str] = {}
    dropped: dict[str, list[str]] = {}
    for ops in _expressions(graph, late):
        own = {op.id for op in ops}
        handed = (
            op.id for op in ops if any(r not in aside and r not in own for r in readers[op.id])
        )
        if not (result := next(handed, "")):  # As the loss, where only its gradient is asked for.
            continue
        idle: set[str] = set()
        for op in (op for op in ops if op.flops == 0):
            if all(reader in aside or reader in idle for reader in readers[op.id]):
                idle.add(op.id)
        read = {source for name in own - idle for source in sources[name]} | own
        if all(read.issuperset(sources[name]) for name in idle):  # Else an edge would be lost.
            aside |= idle
            dropped[result] = sorted(idle)
            results |= dict.fromkeys(own, result)

    def from_result(edge: Edge) -> Edge:
        source = results.get(edge.source, edge.source) if edge.target in late else edge.source
        return (
            edge if source == edge.source else Edge(source, edge.target, 0, edge.loop, edge.operand)
        )

    gone = aside - late
    kept = (from_result(edge) for edge in edges if edge.target not in gone)
    return replace(_without(graph, gone), edges=[*kept]), dropped


def _expressions(graph: Graph, late: set[str]) -> list[list[Node]]:
    """The ops of each expression in a call of the forward pass. The last comes first, in both."""
    inside = {op.id: op for part in graph.walk() if is_call(part) for op in part.all_nodes()}
    found = defaultdict(list)
    for op in sorted(inside.values(), key=attrgetter("order"), reverse=True):
        if op.kind == NodeKind.OP and op.call_id and op.id not in late:
            found[op.call_id].append(op)
    return [*found.values()]


def _without(part: Graph, gone: set[str]) -> Graph:
    nodes = [node for node in part.nodes if node.id not in gone]
    inner = (_without(subgraph, gone) for subgraph in part.subgraphs)
    return replace(
        part, nodes=nodes, subgraphs=[g for g in inner if g.nodes or g.subgraphs], edges=[]
    )
