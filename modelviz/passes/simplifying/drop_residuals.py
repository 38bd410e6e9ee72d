"""Gives the forward pass of a train step the ops that it has without a gradient.

JAX computes some of a gradient on the way forward, such as the `x > 0` of a ReLU, and keeps values
from within a library's function. With those, a network would differ from its frozen copy.
"""

from collections import defaultdict
from dataclasses import replace
from operator import attrgetter

from modelviz.ir.graph import Edge, Graph, NodeKind
from modelviz.ir.traverse import successors
from modelviz.passes.simplifying.merge_expressions import bridged
from modelviz.passes.vocabulary import is_backward, is_call


def without_residuals(graph: Graph) -> Graph:
    """The ops of its calls that only the backward pass reads go, and their operands' edges lead to
    that pass. What it reads from within an expression then leaves by that expression's result."""
    late = {op.id for part in graph.walk() if is_backward(part) for op in part.all_nodes()}
    if not late or not graph.made_with.startswith("jax"):
        return graph
    edges, nodes = [*graph.all_edges()], {node.id: node for node in graph.all_nodes()}
    in_calls = {op.id for part in graph.walk() if is_call(part) for op in part.all_nodes()}
    gone = _residuals(graph, edges, late) & in_calls
    after, results = successors(e for e in edges if e.target not in gone), {}
    for part in graph.walk():
        for op in sorted(part.nodes, key=attrgetter("order")):
            if op.call_id and op.id in in_calls and not late.issuperset(after[op.id]):
                results[part.id, op.call_id] = op.id
    last = {
        op.id: results.get((part.id, op.call_id), op.id)
        for part in graph.walk()
        for op in part.nodes
        if op.id not in late
    }

    def from_result(edge: Edge) -> Edge:
        source = last.get(edge.source, edge.source) if edge.target in late else edge.source
        return (
            edge if source == edge.source else Edge(source, edge.target, 0, edge.loop, edge.operand)
        )

    kept = {name: name for name in nodes if name not in gone}
    near = [edge for edge in edges if edge.source in gone or edge.target in gone]
    past = bridged(near, kept, {name: node.order for name, node in nodes.items()})
    others = (edge for edge in edges if edge.source in kept and edge.target in kept)
    return replace(_without(graph, gone), edges=[*map(from_result, (*others, *past))])


def _residuals(graph: Graph, edges: list[Edge], late: set[str]) -> set[str]:
    """The ops that no forward op needs, of the expressions whose result some forward op reads."""
    readers, found = successors(edges), set(late)
    expressions = defaultdict(list)
    for op in sorted(graph.all_nodes(), key=attrgetter("order"), reverse=True):
        if op.kind == NodeKind.OP and op.call_id and op.id not in late:
            expressions[op.call_id].append(op)
    for ops in expressions.values():
        own = {op.id for op in ops}
        if any(r not in found and r not in own for name in own for r in readers[name]):
            for op in (op for op in ops if op.flops == 0 and found.issuperset(readers[op.id])):
                found.add(op.id)
    return found - late


def _without(part: Graph, gone: set[str]) -> Graph:
    nodes = [node for node in part.nodes if node.id not in gone]
    inner = (_without(subgraph, gone) for subgraph in part.subgraphs)
    return replace(
        part, nodes=nodes, subgraphs=[g for g in inner if g.nodes or g.subgraphs], edges=[]
    )
