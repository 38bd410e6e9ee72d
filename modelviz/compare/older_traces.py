"""Lets a trace that lacks facts be compared with a newer one, by leaving out what is new.

A trace with no `made_with` has no facts and no subgraphs for plain functions, and knows
parameters only by the name of their argument. Without this step, each would be a change.
"""

from collections.abc import Collection, Hashable
from dataclasses import replace

from modelviz.ir.graph import HELD, Graph, GraphKind, Node, NodeKind
from modelviz.ir.measure import params_of
from modelviz.passes.regroup import rebuilt

_LEAVES = (NodeKind.PARAM, NodeKind.STATE, NodeKind.CONST, NodeKind.INPUT)


def as_recorded_in(newer: Graph, older: Graph) -> Graph:
    """The newer trace, as the release that made the older one would have recorded it."""
    inputs = {node.title for node in older.nodes if node.kind == NodeKind.INPUT}
    constants = {node.outputs for node in older.all_nodes() if node.kind == NodeKind.CONST}
    names = {node.title for node in older.all_nodes()}
    titles = {(part.path, part.method): part.title for part in older.walk()}

    def older_form(node: Node) -> Node:
        node = replace(node, call_id=node.call_id.partition(".")[0])
        if node.kind == NodeKind.PARAM and node.title in inputs:
            return replace(node, kind=NodeKind.INPUT, weights={}, order=0)
        if node.kind == NodeKind.PARAM and not older.params and node.outputs in constants:
            return replace(node, kind=NodeKind.CONST, weights={})
        return node

    def without_facts(node: Node) -> Node:
        is_renamed = node.kind == NodeKind.CONST and node.title not in names
        return replace(node, facts={}, title="constant" if is_renamed else node.title)

    unseen = {n.id for n in newer.nodes if HELD in n.facts and n.title not in names}
    edges = [edge for edge in newer.edges if edge.target not in unseen]
    newer = replace(newer, nodes=[n for n in newer.nodes if n.id not in unseen], edges=edges)

    def older_part(part: Graph) -> Graph:
        title = titles.get((part.path, part.method), "")
        title = title if part.title.endswith(f".{title}") else part.title  # A list in a list.
        return replace(part, title=title, nodes=[*map(older_form, part.nodes)])

    graph = rebuilt(newer, older_part)
    graph = without_functions(graph, function_names(newer) - function_names(older))
    graph = rebuilt(graph, lambda part: replace(part, nodes=[*map(without_facts, part.nodes)]))
    return replace(graph, params=params_of(graph), made_with="")


def function_names(graph: Graph) -> set[str]:
    """The names of the plain functions that have a subgraph."""
    return {part.type for part in graph.walk() if _is_plain_function(part)}


def _is_plain_function(graph: Graph) -> bool:
    return graph.kind == GraphKind.FUNCTION and graph.type == graph.title and not graph.method


def without_functions(graph: Graph, names: Collection[str]) -> Graph:
    """The trace with the content of each call of these functions in the place of the call."""
    written = {edge.target for edge in graph.all_edges()}
    inputs: dict[str, Node] = {}
    same: dict[str, str] = {}  # A weight has a node in each subgraph, and now needs only one.

    def step(part: Graph) -> Graph:
        nodes, subgraphs = list(part.nodes), []
        for inner in part.subgraphs:
            if _is_plain_function(inner) and inner.type in names:
                nodes += inner.nodes
                subgraphs += inner.subgraphs
            else:
                subgraphs.append(inner)
        kept: dict[Hashable, Node] = {}
        for node in sorted(nodes, key=lambda node: node.order):
            key: Hashable = node.id
            if node.kind in _LEAVES and node.id not in written:
                key = node.title, node.outputs, *node.weights, *node.facts.values()
            if node.kind == NodeKind.INPUT:
                same[node.id] = inputs.setdefault(node.title, node).id
            elif kept.setdefault(key, node) is not node:
                same[node.id] = kept[key].id
        return replace(part, nodes=list(kept.values()), subgraphs=subgraphs)

    def final(name: str) -> str:
        while same.get(name, name) != name:
            name = same[name]
        return name

    root = rebuilt(graph, step)
    place = {node.title: i for i, node in enumerate(graph.nodes)}
    first = sorted(inputs.values(), key=lambda node: place.get(node.title, -1))
    edges = [replace(edge, source=final(edge.source)) for edge in root.edges]
    return replace(root, nodes=first + root.nodes, edges=edges)
