"""One part of a model, with stubs for what enters and leaves it."""

from dataclasses import replace

from modelviz.ir.graph import Edge, Graph, Node
from modelviz.ir.measure import params_of
from modelviz.ir.traverse import Item, around, homes


def focus(graph: Graph, part: Graph) -> Graph:
    """`part` holds nodes of `graph`. Each neighbour of it becomes one input or output node."""
    nodes, home = {node.id: node for node in graph.all_nodes()}, homes(graph)
    inside = {node.id for node in part.all_nodes()}
    frames = {frame.id for frame in part.walk()}
    enclosing = {outer.id for first in part.items()[:1] for outer in around(first.id, home)}
    stubs: dict[str, Node] = {}
    ports: dict[tuple[str, str, int], int] = {}
    edges: dict[Edge, None] = {}

    def stub(kind: str, outer: str, carried: Edge) -> tuple[str, int]:
        apart = [g for g in around(outer, home) if g.id not in enclosing and g is not graph]
        neighbour: Item = apart[-1] if apart else nodes[outer]
        name = f"{kind}-{neighbour.id}"
        order = -1 if kind == "input" else 1 << 62
        node = stubs.setdefault(name, Node(name, neighbour.title, kind, order=order))
        node.covers = tuple(dict.fromkeys(node.covers + nodes[outer].covers))
        key = name, carried.source, carried.port
        if key not in ports:
            ports[key] = len(node.outputs)
            node.outputs += (nodes[carried.source].output(carried.port),)
        return name, ports[key]

    for edge in graph.edges:
        enters, leaves = edge.target in inside, edge.source in inside
        if enters and leaves:  # A loop around the part now loops around the whole picture.
            is_outer = edge.loop and edge.loop not in frames
            edges[replace(edge, loop=graph.id) if is_outer else edge] = None
        elif enters:
            name, port = stub("input", edge.source, edge)
            edges[replace(edge, source=name, port=port, loop="")] = None
        elif leaves:
            edges[replace(edge, target=stub("output", edge.target, edge)[0], loop="")] = None
    root = Graph(part.path or part.title, [*stubs.values()], [*edges], [part], id=graph.id)
    return replace(root, params=params_of(part), remark=graph.remark, change=graph.change)
