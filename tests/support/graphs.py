"""Questions that tests ask of a graph."""

from collections import Counter, defaultdict


def modules(graph):
    return [g for g in graph.walk() if g.kind == "module"]


def calls(graph):
    return Counter(module.type for module in modules(graph))


def titles(graph, kind="op"):
    return [node.title for node in graph.all_nodes() if node.kind == kind]


def named(graph, name):
    """The ids of the inputs, outputs and subgraph contents that have this title."""
    inner = {n.id for g in graph.walk() if g.title == name for n in g.all_nodes()}
    ends = {n.id for n in graph.all_nodes() if n.kind in ("input", "output") and n.title == name}
    assert inner | ends, f"nothing is named {name}"
    return inner | ends


def downstream(graph, start):
    successors = defaultdict(set)
    for edge in graph.all_edges():
        successors[edge.source].add(edge.target)
    seen, todo = set(), list(start)
    while todo:
        fresh = successors[todo.pop()] - seen
        seen |= fresh
        todo += fresh
    return seen


def flows(graph, first, second):
    return bool(downstream(graph, named(graph, first)) & named(graph, second))
