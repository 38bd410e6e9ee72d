"""Gives a model under `pmap` one copy of its weights, each in the layer that reads it.

    w f32[8,3,5] → squeeze → matmul        w f32[3,5] → matmul

The trace has the stacks as they were given. They are replicas if each device gets one entry of
them, and one of an input; and if nothing reads a stack whole.
"""

from collections import defaultdict

from msgspec.structs import replace

from modelviz.ir.facts import MAPPED
from modelviz.ir.graph import Edge, Graph, Node, NodeKind, Sharding
from modelviz.ir.measure import params_of
from modelviz.ir.specs import Spec
from modelviz.ir.traverse import parent_map


def without_replicas(graph: Graph) -> Graph:
    """The graph itself, if it has none."""
    mapped = [node for node in graph.all_nodes() if MAPPED in node.facts]
    stacks = [node for node in mapped if node.kind in (NodeKind.PARAM, NodeKind.STATE)]
    if not stacks or not any(node.kind == NodeKind.INPUT for node in mapped):
        return graph
    nodes, leaving = {node.id: node for node in graph.all_nodes()}, defaultdict(list)
    for edge in graph.all_edges():
        leaving[edge.source].append(edge)
    readers = {edge.target for stack in stacks for edge in leaving[stack.id]}
    squeezes = {name for name in readers if nodes[name].title == "squeeze"}
    if squeezes and squeezes != readers:  # An older JAX has none.
        return graph
    parents, gone = parent_map(graph), squeezes | {stack.id for stack in stacks}
    copies: dict[str, dict[str, Node]] = defaultdict(dict)
    edges = [edge for edge in graph.all_edges() if gone.isdisjoint((edge.source, edge.target))]
    for stack in stacks:
        uses: list[Edge] = leaving[stack.id]
        uses = [use for edge in uses for use in leaving[edge.target]] if squeezes else uses
        for use in uses:
            reader, home = nodes[use.target], parents[use.target].id
            own = copies[home].setdefault(stack.id, _one_of(stack, home, reader.order - 1))
            edges.append(replace(use, source=own.id))
        if not uses:
            copies[graph.id][stack.id] = _one_of(stack, graph.id, stack.order)

    def rebuilt(part: Graph) -> Graph:
        kept = [*copies[part.id].values(), *(node for node in part.nodes if node.id not in gone)]
        new = replace(part, nodes=kept, subgraphs=[*map(rebuilt, part.subgraphs)], edges=[])
        return replace(new, params=params_of(new))

    return replace(rebuilt(graph), edges=edges)


def _one_of(stack: Node, home: str, order: int) -> Node:
    spec = Spec(stack.output().shape[1:], stack.output().dtype)
    return replace(
        stack,
        id=f"{stack.id}-{home}",
        order=order,
        outputs=(spec,),
        weights=dict.fromkeys(stack.weights, spec.size),
        sharding=stack.sharding and Sharding(stack.sharding.mesh, "", spec),
    )
