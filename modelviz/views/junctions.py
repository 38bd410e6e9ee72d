"""Dots at the tops of frames, so that residuals and loops stay inside them."""

from collections import defaultdict
from dataclasses import replace

from modelviz.ir.graph import Edge, Graph, Node
from modelviz.ir.traverse import around, homes, rebuilt
from modelviz.passes.vocabulary import is_backward


def with_junctions(graph: Graph) -> Graph:
    """What enters a frame for several of its boxes, or comes round again, passes through a dot."""
    edges, home = list(graph.edges), homes(graph)
    dots: dict[str, list[Node]] = defaultdict(list)
    for frame in graph.walk():
        inside = {node.id for node in frame.all_nodes()}
        if _implies_its_loop(frame, inside, edges):
            edges = [replace(e, implied=True) if e.loop == frame.id else e for e in edges]
        is_gradient = any(map(is_backward, (frame, *around(frame.id, home))))
        for entry in _entries(frame, inside, edges):
            drawn = [edge for edge in entry if not edge.implied]
            forks = len({_child(frame, edge.target, home) for edge in entry}) > 1
            if any(edge.loop == frame.id for edge in drawn):
                entry = entry if forks else _with_one_source(entry, frame)
                if not forks and all(edge.loop == frame.id for edge in entry):
                    continue  # Nothing joins the loop, so it goes straight to its box.
            elif not (drawn and forks) or is_gradient:
                continue
            dot = Node(f"dot-{frame.id}-{len(dots[frame.id])}", "", "junction", order=frame.order)
            dots[frame.id].append(dot)
            home[dot.id] = frame
            old = set(entry)
            edges = [edge for edge in edges if edge not in old] + _through(dot, entry)

    def step(part: Graph) -> Graph:
        part.nodes = dots[part.id] + part.nodes
        return part

    return rebuilt(graph, step, edges)


def _implies_its_loop(frame: Graph, inside: set[str], edges: list[Edge]) -> bool:
    """Whether ×N says it all: one value goes from copy to copy, and it is the one that leaves."""
    loops = {
        e.source for e in edges if e.loop == frame.id and (e.change != "removed" or frame.change)
    }
    leaving = {e.source for e in edges if e.source in inside and e.target not in inside}
    is_copies = bool(frame.copies) and "shared" not in frame.notes
    entered = {e.target for e in edges if e.source not in inside}
    is_begun = all(e.target in entered for e in edges if e.loop == frame.id)
    return is_copies and len(loops) == 1 and loops <= leaving and is_begun


def _entries(frame: Graph, inside: set[str], edges: list[Edge]) -> list[list[Edge]]:
    """The edges into a frame or round it, gathered by the boxes that their sources feed."""
    readers: dict[tuple[str, bool], list[Edge]] = defaultdict(list)
    for edge in edges:
        is_loop = edge.loop == frame.id
        if edge.target in inside and (is_loop or edge.source not in inside):
            readers[edge.source, is_loop].append(edge)
    entries: dict[frozenset[tuple[str, str]], list[Edge]] = defaultdict(list)
    for group in readers.values():
        is_mixed = _is_mixed(group)
        entries[frozenset((edge.target, edge.change * is_mixed) for edge in group)] += group
    return list(entries.values())


def _with_one_source(entry: list[Edge], frame: Graph) -> list[Edge]:
    """A dot above one box has room for the loop and one line. The others go straight to the box."""
    first = next((edge.source for edge in entry if edge.loop != frame.id), None)
    return [edge for edge in entry if edge.loop == frame.id or edge.source == first]


def _through(dot: Node, entry: list[Edge]) -> list[Edge]:
    """In a diff, a change that all of a source's edges have shows on its way to the dot."""
    is_mixed = _is_mixed([edge for edge in entry if edge.source == entry[0].source])
    edges = [replace(e, target=dot.id, change=e.change * (not is_mixed)) for e in entry]
    for target in dict.fromkeys(edge.target for edge in entry):
        into = [edge for edge in entry if edge.target == target]
        edges.append(Edge(dot.id, target, change="" if _is_mixed(into) else into[0].change))
    return list(dict.fromkeys(edges))


def _is_mixed(edges: list[Edge]) -> bool:
    return len({edge.change for edge in edges}) > 1


def _child(frame: Graph, node: str, home: dict[str, Graph]) -> str:
    """The item of `frame` that holds the node."""
    chain = [node, *(outer.id for outer in around(node, home))]
    return chain[chain.index(frame.id) - 1]
