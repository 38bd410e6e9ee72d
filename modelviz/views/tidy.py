"""The last touches to a picture: local stubs, forks at the tops of frames, no idle frames."""

from collections import defaultdict
from dataclasses import replace

from modelviz.ir.graph import Graph, Node
from modelviz.ir.measure import params_of
from modelviz.ir.specs import Spec
from modelviz.ir.traverse import around, holding, homes, ranks, rebuilt
from modelviz.passes.vocabulary import is_backward, is_end, is_layer
from modelviz.views.junctions import with_junctions

_FAR, _MANY = 3, 3


def tidy(graph: Graph) -> Graph:
    return with_junctions(_with_stubs(_unwrapped(rebuilt(graph, _without_idle_methods))))


def _without_idle_methods(graph: Graph) -> Graph:
    """A helper method that comes down to one plain op needs no frame."""

    def is_idle(part: Graph) -> bool:
        is_helper = (
            part.kind == "function" and bool(part.method) and not (part.copies or part.change)
        )
        return is_helper and [item.kind for item in part.items()] == ["op"] and not params_of(part)

    graph.nodes = graph.nodes + [part.nodes[0] for part in graph.subgraphs if is_idle(part)]
    graph.subgraphs = [part for part in graph.subgraphs if not is_idle(part)]
    return graph


def _unwrapped(graph: Graph) -> Graph:
    """A frame around everything says no more than the title does. One around nearly everything
    goes too if further inputs and outputs would have to stand beside it."""
    while len(graph.subgraphs) == 1:
        [only] = graph.subgraphs
        ends = sum(map(is_end, graph.nodes))
        parts = len(only.subgraphs) + sum(not is_layer(n.inner) for n in only.nodes if n.inner)
        is_all = ends == len(graph.nodes)
        is_nearly_all = ends > 2 and len(graph.nodes) - ends < 3 and parts > 1
        if only.kind != "module" or only.copies or only.notes or not (is_all or is_nearly_all):
            break
        inner = holding(graph, [*graph.nodes, *only.items()])
        kind = graph.type or only.type * is_all
        graph = replace(inner, edges=graph.edges, weights=graph.weights | only.weights, type=kind)
    return graph


def _with_stubs(graph: Graph) -> Graph:
    """A constant stands beside each box that reads it; so does a tensor that feeds many afar."""
    nodes, home, rank = {n.id: n for n in graph.all_nodes()}, homes(graph), ranks(graph)
    fed = {edge.target for edge in graph.edges}
    far = defaultdict(set)
    for edge in graph.edges:
        is_join = nodes[edge.target].title in ("add", "concat") or is_end(nodes[edge.target])
        is_join = is_join or any(map(is_backward, around(edge.target, home)))
        if not edge.loop and not is_join and rank[edge.target] - rank[edge.source] >= _FAR:
            far[edge.source].add(edge.target)
    constants = {n.id for n in nodes.values() if n.kind in ("const", "state")} - fed
    stubs: dict[str, dict[str, Node]] = defaultdict(dict)
    edges = []
    for edge in graph.edges:
        source, target = nodes[edge.source], nodes[edge.target]
        if source.id in constants or (len(far[source.id]) >= _MANY and target.id in far[source.id]):
            name = f"stub-{source.id}-{target.id}"
            stubs[home[target.id].id][name] = _stub(name, source, target, edge.port)
            edge = replace(edge, source=name, port=0, loop="")
        edges.append(edge)
    replaced = constants & {edge.source for edge in graph.edges}

    def step(part: Graph) -> Graph:
        part.nodes = [n for n in part.nodes if n.id not in replaced] + [*stubs[part.id].values()]
        part.subgraphs = [sub for sub in part.subgraphs if sub.nodes or sub.subgraphs]
        return part

    return rebuilt(graph, step, dict.fromkeys(edges)) if stubs else graph


def _stub(name: str, source: Node, target: Node, port: int) -> Node:
    title, outputs = source.title, source.outputs[port : port + 1]
    if source.kind == "const" and target.inner:  # The argument's name says more than `tril` does.
        names = [key for key, spec in target.inner.inputs.items() if _alike(spec, outputs)]
        title = names[0] if len(names) == 1 and len(target.inner.inputs) > 1 else title
    stub = Node(name, title, "stub", outputs, target.order - 1, source.source, covers=source.covers)
    return replace(stub, change=source.change)


def _alike(spec: Spec, outputs: tuple[Spec, ...]) -> bool:
    return any((spec.short_dtype, spec.size) == (s.short_dtype, s.size) for s in outputs)
