"""Following edges, and rebuilding a graph: what the view steps share."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from modelviz.ir.graph import Edge, Graph, Node

Item = Node | Graph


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
    while todo:
        for neighbour in neighbours.get(todo.pop(), ()):
            if neighbour not in seen:
                seen.add(neighbour)
                todo.append(neighbour)
    return seen


def homes(graph: Graph) -> dict[str, Graph]:
    """The graph that directly holds each node and subgraph, by id."""
    return {item.id: part for part in graph.walk() for item in part.items()}


def around(item: str, home: Mapping[str, Graph]) -> list[Graph]:
    """The graphs around an item, innermost first."""
    chain = []
    while item in home:
        chain.append(home[item])
        item = chain[-1].id
    return chain


def error_in(graph: Graph) -> str:
    """The message of the op in it that failed, if one did."""
    return next((node.error for node in graph.all_nodes() if node.error), "")


def holding(graph: Graph, items: Iterable[Item]) -> Graph:
    """A graph like this one, with other items and no edges."""
    items = list(items)
    nodes = [item for item in items if isinstance(item, Node)]
    subgraphs = [item for item in items if isinstance(item, Graph)]
    return replace(graph, nodes=nodes, subgraphs=subgraphs, edges=[])


def rebuilt(
    graph: Graph, step: Callable[[Graph], Graph], edges: Iterable[Edge] | None = None
) -> Graph:
    """Applies `step` to each graph, innermost first. In a view, the root holds every edge."""
    done: dict[str, Graph] = {}
    for part in reversed(list(graph.walk())):
        subgraphs = [done.pop(subgraph.id) for subgraph in part.subgraphs]
        done[part.id] = step(replace(part, subgraphs=subgraphs, edges=[]))
    return replace(done[graph.id], edges=list(graph.all_edges() if edges is None else edges))


def wrapped(items: list[Item], title: str, kind: str, type: str = "") -> Graph:
    """A new subgraph around neighbours."""
    name = f"{type or kind}-{items[0].id}-{items[-1].id}"
    graph = Graph(title, id=name, kind=kind, type=type, order=items[0].order)
    return holding(replace(graph, members=tuple(item.id for item in items)), items)


def ranks(graph: Graph) -> dict[str, int]:
    """Each node's row in a layered layout; a node with no source sits just above its first user."""
    nodes = sorted(graph.all_nodes(), key=lambda node: node.order)
    edges = [edge for edge in graph.all_edges() if not edge.loop]
    before, after = predecessors(edges), successors(edges)
    waiting = {node.id: len(before[node.id]) for node in nodes}
    rank: dict[str, int] = {}
    for first in nodes:
        todo = [first.id] if not waiting[first.id] else []
        _descend(todo, rank, waiting, before, after)
    for node in nodes:  # Closed boxes can feed each other; the earlier one then goes above.
        _descend([node.id], rank, waiting, before, after)
    for node in nodes:
        if not before[node.id] and after[node.id]:
            rank[node.id] = min(rank[target] for target in after[node.id]) - 1
    return rank


def _descend(
    todo: list[str],
    rank: dict[str, int],
    waiting: dict[str, int],
    before: Mapping[str, list[str]],
    after: Mapping[str, list[str]],
) -> None:
    while todo:
        node = todo.pop()
        if node in rank:
            continue
        rank[node] = 1 + max((rank.get(source, -1) for source in before[node]), default=-1)
        for target in after[node]:
            waiting[target] -= 1
            if not waiting[target]:
                todo.append(target)
