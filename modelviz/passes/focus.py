"""One part of a model, with an input or output for what enters and leaves it."""

from msgspec.structs import replace

from modelviz.ir.graph import Edge, NodeKind
from modelviz.ir.measure import params_of
from modelviz.ir.traverse import ancestors, parent_map
from modelviz.passes.records import Block, Item, Step


def focus(graph: Block, part: Block) -> Block:
    """`part` holds nodes of `graph`. Each neighbour of it becomes one input or output node."""
    nodes, parent = {node.id: node for node in graph.all_nodes()}, parent_map(graph)
    inside = {node.id for node in part.all_nodes()}
    frames = {frame.id for frame in part.walk()}
    enclosing = {outer.id for first in part.items()[:1] for outer in ancestors(first.id, parent)}
    ends: dict[str, Step] = {}
    ports: dict[tuple[str, str, int], int] = {}
    edges: dict[Edge, None] = {}

    def end(kind: NodeKind, outer: str, carried: Edge) -> tuple[str, int]:
        apart = [g for g in ancestors(outer, parent) if g.id not in enclosing and g is not graph]
        neighbour: Item = apart[-1] if apart else nodes[outer]
        name = f"{kind}-{neighbour.id}"
        order = -1 if kind == NodeKind.INPUT else 1 << 62
        node = ends.setdefault(name, Step(name, neighbour.title, kind, order=order))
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
            name, port = end(NodeKind.INPUT, edge.source, edge)
            edges[replace(edge, source=name, port=port, loop="")] = None
        elif leaves:
            edges[replace(edge, target=end(NodeKind.OUTPUT, edge.target, edge)[0], loop="")] = None
    shown = part
    for outer in (outer for first in part.items()[:1] for outer in ancestors(first.id, parent)):
        if isinstance(outer, Block) and outer.is_stack and outer.id not in frames:
            shown = replace(outer, nodes=[], subgraphs=[shown])  # Its weights are of all rounds.
    root = Block(part.path or part.title, [*ends.values()], [*edges], [shown], id=graph.id)
    return replace(root, params=params_of(part), remark=graph.remark, dimensions=graph.dimensions)
