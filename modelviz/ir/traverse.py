"""Following the edges of a graph, and finding one's way in its tree."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TypeVar

from modelviz.ir.graph import Edge, Graph, Node, NodeKind

GraphT = TypeVar("GraphT", bound=Graph)
NodeT = TypeVar("NodeT", bound=Node)


def of_kind(nodes: Iterable[NodeT], *kinds: NodeKind) -> list[NodeT]:
    """Naming a member of an enum takes as long as a call, so a long loop does it only once."""
    return [node for node in nodes if node.kind in kinds]


def successors(edges: Iterable[Edge]) -> defaultdict[str, list[str]]:
    found = defaultdict(list)
    for edge in edges:
        found[edge.source].append(edge.target)
    return found


def predecessors(edges: Iterable[Edge]) -> defaultdict[str, list[str]]:
    found = defaultdict(list)
    for edge in edges:
        found[edge.target].append(edge.source)
    return found


def reach(starts: Iterable[str], neighbours: Mapping[str, list[str]]) -> set[str]:
    """The starts and all that can be reached from them."""
    seen = set(starts)
    todo = list(seen)
    for name in todo:
        for neighbour in neighbours.get(name, ()):
            if neighbour not in seen:
                seen.add(neighbour)
                todo.append(neighbour)
    return seen


def parent_map(graph: GraphT) -> dict[str, GraphT]:
    """The graph that directly holds each node and subgraph, by id."""
    parts = list(graph.walk())
    of_nodes = {node.id: part for part in parts for node in part.nodes}
    return of_nodes | {inner.id: part for part in parts for inner in part.subgraphs}


def ancestors(item: str, parents: Mapping[str, GraphT]) -> list[GraphT]:
    """The graphs around an item, innermost first."""
    found = []
    while parent := parents.get(item):
        found.append(parent)
        item = parent.id
    return found


def error_in(graph: Graph) -> str:
    """The message of the op in it that failed, if one did."""
    return next((node.error for node in graph.all_nodes() if node.error), "")
