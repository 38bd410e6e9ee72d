"""Makes one op of each PyTorch backward pass, which is how earlier releases of modelviz saved it.

That form also serves between two releases of PyTorch, which may use other kernels for a gradient.
"""

from dataclasses import replace
from operator import attrgetter

from modelviz.ir.facts import SAVED, results_of
from modelviz.ir.graph import OP_KINDS, Edge, Graph, Node, NodeKind, Transform
from modelviz.passes.vocabulary import is_backward

_TITLES = ("backward", "grad")
_LEAVES = (NodeKind.PARAM, NodeKind.INPUT)


def needs_one_op(old: Graph, new: Graph) -> bool:
    """Whether the backward passes of two traces cannot be compared op by op."""
    opened = ["torch" in g.made_with and any(map(is_backward, g.walk())) for g in (old, new)]
    if all(opened):
        return old.made_with != new.made_with
    return any(opened) and any(_is_pass(node) for g in (old, new) for node in g.all_nodes())


def close_backward_passes(graph: Graph) -> None:
    """Replaces each backward pass by one op, in a copy of a trace with all its edges in the root.

    The op reads what is differentiated, and has an output for each gradient that something reads.
    """
    nodes = {node.id: node for node in graph.all_nodes()}
    pass_ops: dict[str, Node] = {node.id: node for node in nodes.values() if _is_pass(node)}
    for part in graph.walk():
        for inner in filter(is_backward, part.subgraphs):
            members = sorted(inner.all_nodes(), key=attrgetter("order"))
            seed = next((node for node in members if node.kind == NodeKind.OP), members[0])
            flops = [node.flops for node in members]
            total = None if None in flops else sum(filter(None, flops))
            part.nodes.append(replace(seed, flops=total))
            pass_ops |= dict.fromkeys((node.id for node in members), part.nodes[-1])
        part.subgraphs = [inner for inner in part.subgraphs if not is_backward(inner)]

    ports: dict[str, dict[tuple[str, int], int]] = {op.id: {} for op in pass_ops.values()}
    edges: list[Edge] = []
    for edge in sorted(graph.edges, key=lambda edge: (nodes[edge.target].order, edge.operand)):
        if edge.target in pass_ops and (
            edge.target not in ports or nodes[edge.source].kind in _LEAVES
        ):
            continue
        if op := pass_ops.get(edge.source):
            port = ports[op.id].setdefault((edge.source, edge.port), len(ports[op.id]))
            edge = replace(edge, source=op.id, port=port)
        edges.append(edge)
    outputs = {op: tuple(nodes[n].output(port) for n, port in read) for op, read in ports.items()}
    for op in pass_ops.values():
        op.title, op.kind, op.outputs = Transform.BACKWARD.value, NodeKind.OP, outputs[op.id]

    for node in nodes.values():
        node.outputs = results_of(node)
        node.facts = {name: text for name, text in node.facts.items() if name != SAVED}

    unread = {edge.source for edge in graph.edges} - {edge.source for edge in edges}
    graph.edges = edges
    kept = {name for n in graph.all_nodes() if n.id not in unread for name in n.weights}
    for part in graph.walk():  # The weights that `backward(inputs=...)` was said to read.
        part.nodes = [n for n in part.nodes if n.id not in unread or not n.weights.keys() & kept]


def _is_pass(node: Node) -> bool:
    return node.kind in OP_KINDS and node.title in _TITLES and not node.error
