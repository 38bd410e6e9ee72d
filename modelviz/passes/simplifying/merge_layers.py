"""Makes one node of two ops that a reader takes for one."""

from collections import Counter, defaultdict

from modelviz.ir.graph import Edge, NodeKind
from modelviz.ir.traverse import parent_map
from modelviz.passes.records import Block, Step
from modelviz.passes.regroup import copied, rebuilt
from modelviz.passes.simplifying.merge_expressions import merged_facts
from modelviz.passes.vocabulary import RESHAPES

_BIASED = {"matmul": "linear", "dot": "linear", "conv": "conv"}
"""What each op is called with its bias."""


def join_pairs(graph: Block) -> Block:
    """A reshape after a reshape or transpose is one reshape; a bias belongs to its matmul."""
    nodes, parent = {node.id: node for node in graph.all_nodes()}, parent_map(graph)
    sources = Counter(edge.target for edge in graph.edges)
    leaving = defaultdict(list)
    for edge in graph.edges:
        leaving[edge.source].append(edge)
    into: dict[str, str] = {}
    firsts = [node for node in nodes.values() if node.title in RESHAPES or node.title in _BIASED]
    for node in sorted(firsts, key=lambda node: -node.order):
        if len(leaving[node.id]) != 1 or leaving[node.id][0].loop:
            continue
        target = leaving[node.id][0].target
        user = nodes[into.get(target, target)]
        is_next = parent[user.id] is parent[node.id] and user.order > node.order
        if is_next and sources[target] == 1 and (title := _joint_title(node, user)):
            into[node.id] = user.id
            joint = copied(node)
            joint.id, joint.title, joint.order, joint.outputs = (
                user.id,
                title,
                user.order,
                user.outputs,
            )
            joint.covers, joint.weights = node.covers + user.covers, node.weights | user.weights
            joint.facts = merged_facts([node, user])
            nodes[user.id] = joint

    def step(part: Block) -> Block:
        part.nodes = [nodes[node.id] for node in part.nodes if node.id not in into]
        return part

    edges = (
        Edge(edge.source, into[edge.target], edge.port, edge.loop, edge.operand)
        if edge.target in into
        else edge
        for edge in graph.edges
        if edge.source not in into
    )
    return rebuilt(graph, step, dict.fromkeys(edges)) if into else graph


def _joint_title(first: Step, second: Step) -> str:
    if first.kind != NodeKind.OP or second.kind != NodeKind.OP or first.error or second.error:
        return ""
    if first.title in RESHAPES and second.title in RESHAPES:
        return "reshape"
    if first.weights and second.weights and second.title == "add":
        return _BIASED.get(first.title, "")
    return ""
