"""Lets an older trace be compared with a newer one, by leaving out what is new.

Nothing tells a trace that is too old to note `no_grad` or `donated` from that of a model without
them, so those facts are never compared.

A trace with no `made_with` has no facts, no subgraphs for plain functions and no inputs or
outputs in plain objects, and knows parameters only by the name of their argument. Without this
step, each would be a change. For code from `exec` or `python -c`, it also does not tell where one
expression ends and the next begins.
"""

from collections.abc import Collection, Hashable
from dataclasses import replace
from operator import attrgetter

from modelviz.compare.one_op_backward import close_backward_passes, needs_one_op
from modelviz.ir.facts import DONATED, HELD, MAPPED, NO_GRAD, RETURNED_AS
from modelviz.ir.graph import OP_KINDS, Graph, GraphKind, Node, NodeKind
from modelviz.ir.measure import params_of
from modelviz.ir.traverse import parent_map
from modelviz.passes.vocabulary import is_backward

_LEAVES = (NodeKind.PARAM, NodeKind.STATE, NodeKind.CONST, NodeKind.INPUT)
_NEVER_COMPARED = frozenset({NO_GRAD, DONATED, MAPPED, RETURNED_AS})
_EXEC_SOURCE = "<string>:"
"""How the source of an op starts if its code has no file."""


def comparable(old: Graph, new: Graph) -> tuple[Graph, Graph]:
    """Both traces, each without what the other's release of modelviz did not record."""
    closes = needs_one_op(old, new)
    old, new = _without_gradients(old, closes), _without_gradients(new, closes)
    if new.made_with and not old.made_with:
        old, new = _on_equal_terms(old, new)
    elif old.made_with and not new.made_with:
        new, old = _on_equal_terms(new, old)
    return old, new


def _on_equal_terms(older: Graph, newer: Graph) -> tuple[Graph, Graph]:
    """Returns a trace that has no `made_with` and one that has, in the form of the first."""
    newer = _as_recorded_in(newer, older)
    if any(node.source.startswith(_EXEC_SOURCE) for node in newer.all_nodes()):
        return _grouped_by_library_call(older), _grouped_by_library_call(newer)
    return older, newer


def _grouped_by_library_call(trace: Graph) -> Graph:
    """Returns a copy whose expressions follow from its ops alone, whatever was recorded.

    Neighbouring ops of one library function, such as softmax, are one expression until its first
    op comes again. Any other op is an expression by itself. So is each op of a backward pass,
    where an older trace names the wrong function.
    """
    graph = _copied(trace)
    graph.edges = list(trace.all_edges())
    for op in (op for part in filter(is_backward, graph.walk()) for op in part.all_nodes()):
        op.call = ""
    for part in graph.walk():
        first = None
        for op in sorted((n for n in part.nodes if n.kind in OP_KINDS), key=attrgetter("order")):
            if not (first and op.call and op.call == first.call and op.title != first.title):
                first = op
            op.call_id = first.id
    return graph


def _without_gradients(trace: Graph, closes_backward: bool) -> Graph:
    if not closes_backward and not any(_NEVER_COMPARED & n.facts.keys() for n in trace.all_nodes()):
        return trace
    graph = _copied(trace)
    graph.edges = list(trace.all_edges())
    for node in graph.all_nodes():
        node.facts = {k: text for k, text in node.facts.items() if k not in _NEVER_COMPARED}
    if closes_backward:
        close_backward_passes(graph)
    return graph


def _as_recorded_in(newer: Graph, older: Graph) -> Graph:
    """The newer trace, as the release that made the older one would have recorded it."""
    inputs = {node.title for node in older.nodes if node.kind == NodeKind.INPUT}
    constants = {node.outputs for node in older.all_nodes() if node.kind == NodeKind.CONST}
    names = {node.title for node in older.all_nodes()}
    titles = {(part.path, part.method): part.title for part in older.walk()}
    graph = _copied(newer)
    graph.edges, graph.made_with = list(newer.all_edges()), ""
    _without_held_ends(graph, inputs, names)
    for part in graph.walk():
        title = titles.get((part.path, part.method), "")
        part.title = title if part.title.endswith(f".{title}") else part.title  # A list in a list.
        for node in part.nodes:
            node.call_id = node.call_id.partition(".")[0]
            if node.kind == NodeKind.PARAM and node.title in inputs:
                node.kind, node.weights, node.order = NodeKind.INPUT, {}, 0
            elif node.kind == NodeKind.PARAM and not older.params and node.outputs in constants:
                node.kind, node.weights = NodeKind.CONST, {}
    _without_functions(graph, _function_names(newer) - _function_names(older))
    for node in graph.all_nodes():
        is_renamed = node.kind == NodeKind.CONST and node.title not in names
        node.facts, node.title = {}, "constant" if is_renamed else node.title
    graph.params = params_of(graph)
    return graph


def _copied(graph: Graph) -> Graph:
    nodes, subgraphs = [*map(replace, graph.nodes)], [*map(_copied, graph.subgraphs)]
    return replace(graph, nodes=nodes, subgraphs=subgraphs, edges=[])


def _without_held_ends(root: Graph, inputs: Collection[str], names: Collection[str]) -> None:
    """Rewrites the inputs and outputs in plain objects as an older trace has them.

    There, such an input is a constant in each graph that reads it, and such an output is missing.
    """
    held = {
        node.id: node
        for node in root.nodes
        if HELD in node.facts
        and node.title not in (inputs if node.kind == NodeKind.INPUT else names)
    }
    root.nodes = [node for node in root.nodes if node.id not in held]
    root.edges = [edge for edge in root.edges if edge.target not in held]
    parents, orders = parent_map(root), {node.id: node.order for node in root.all_nodes()}
    for place, edge in enumerate(root.edges):
        if edge.source in held:
            parent = parents[edge.target]
            twin = replace(held[edge.source], id=f"{edge.source}-{parent.id}", kind=NodeKind.CONST)
            if twin.id not in orders:
                twin.order = orders[twin.id] = orders[edge.target] - 1
                parent.nodes.append(twin)
            root.edges[place] = replace(edge, source=twin.id)


def _function_names(graph: Graph) -> set[str]:
    """The names of the plain functions that have a subgraph."""
    return {part.type for part in graph.walk() if _is_plain_function(part)}


def _is_plain_function(graph: Graph) -> bool:
    return graph.kind == GraphKind.FUNCTION and graph.type == graph.title and not graph.method


def _without_functions(root: Graph, names: Collection[str]) -> None:
    """Puts the content of each call of these functions in the place of the call."""
    written = {edge.target for edge in root.edges}
    place = {node.title: i for i, node in enumerate(root.nodes)}
    inputs: dict[str, Node] = {}
    same: dict[str, str] = {}  # A weight has a node in each subgraph, and now needs only one.
    for part in reversed(list(root.walk())):
        for inner in [g for g in part.subgraphs if _is_plain_function(g) and g.type in names]:
            part.nodes += inner.nodes
            part.subgraphs = [g for g in part.subgraphs if g is not inner] + inner.subgraphs
        kept: dict[Hashable, Node] = {}
        for node in sorted(part.nodes, key=lambda node: node.order):
            key: Hashable = node.id
            if node.kind in _LEAVES and node.id not in written:
                key = node.title, node.outputs, *node.weights, *node.facts.values()
            if node.kind == NodeKind.INPUT:
                same[node.id] = inputs.setdefault(node.title, node).id
            elif kept.setdefault(key, node) is not node:
                same[node.id] = kept[key].id
        part.nodes = list(kept.values())

    def final(name: str) -> str:
        while same.get(name, name) != name:
            name = same[name]
        return name

    root.nodes[:0] = sorted(inputs.values(), key=lambda node: place.get(node.title, -1))
    root.edges = [replace(edge, source=final(edge.source)) for edge in root.edges]
