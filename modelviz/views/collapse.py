"""Closes subgraphs into boxes."""

from collections import defaultdict
from collections.abc import Set
from dataclasses import replace

from modelviz.ir.graph import Edge, Graph, Node
from modelviz.ir.traverse import Item, error_in, holding


def collapse(graph: Graph, opened: Set[str]) -> Graph:
    """Each subgraph that is not in `opened` becomes a box, whose outputs are what leaves it.

    An open range needs no frame, so its items join its parent's.
    """
    boxes: dict[str, Node] = {}
    frames = {graph.id}

    def contents(part: Graph) -> list[Item]:
        items: list[Item] = [*part.nodes]
        for subgraph in part.subgraphs:
            if subgraph.id not in opened:
                items.append(box := _box(subgraph))
                boxes.update((node.id, box) for node in subgraph.all_nodes())
            elif subgraph.kind == "range":
                items += contents(subgraph)
            else:
                frames.add(subgraph.id)
                items.append(holding(subgraph, contents(subgraph)))
        return items

    result = holding(graph, contents(graph))
    nodes = {node.id: node for node in graph.all_nodes()}
    ports: dict[str, dict[tuple[str, int], int]] = defaultdict(dict)
    edges: dict[Edge, None] = {}
    for edge in graph.edges:
        source, target = boxes.get(edge.source), boxes.get(edge.target)
        if source is not None and source is target and edge.loop not in frames:
            continue
        port = edge.port
        if source:
            taken = ports[source.id]
            if (edge.source, port) not in taken:
                source.outputs += (nodes[edge.source].output(port),)
            port = taken.setdefault((edge.source, port), len(taken))
        ends = source.id if source else edge.source, target.id if target else edge.target
        edges[replace(edge, source=ends[0], target=ends[1], port=port)] = None
    result.edges = list(edges)
    return result


def _box(graph: Graph) -> Node:
    nodes = list(graph.all_nodes())
    changes = [part.change for part in graph.walk()] + [node.change for node in nodes]
    return Node(
        graph.id,
        graph.title,
        "box",
        order=graph.order,
        source=graph.source,
        settings=graph.settings,
        error=error_in(graph),
        covers=tuple(covered for node in nodes for covered in node.covers),
        notes=graph.notes,
        change=graph.change or ("changed" if any(changes) else ""),
        inner=graph,
    )
