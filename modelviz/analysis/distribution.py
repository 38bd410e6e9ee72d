"""How a whole trace lies on its devices, gathered from the `sharding` of its nodes."""

import math
from collections.abc import Iterator, Mapping

from msgspec import Struct

from modelviz.ir.graph import Graph, Node, NodeKind
from modelviz.wording import counted

REPLICATED = "replicated"


class Distribution(Struct, frozen=True):
    mesh: tuple[tuple[str, int], ...]
    """The name and size of each axis. Those of several meshes follow one another."""
    weights: Mapping[str, Node]
    """Every parameter, by name; but none if no parameter has a sharding."""
    collectives: Mapping[str, Node]
    """By id."""

    @property
    def has_devices(self) -> bool:
        """Whether more than one device takes part."""
        groups = (node.sharding.mesh for node in self.collectives.values() if node.sharding)
        sizes = [*(size for _, size in self.mesh), *(n for mesh in groups for n in mesh.values())]
        return any(size > 1 for size in sizes)

    @property
    def mesh_text(self) -> str:
        return ", ".join(f"{name} = {size}" for name, size in self.mesh)


def distribution_of(graph: Graph) -> Distribution | None:
    """Returns a trace's mesh, weights and collectives, or None if it says nothing of devices."""
    if not (placed := [node for node in graph.all_nodes() if node.sharding or node.collective]):
        return None
    meshes = sorted((node.sharding.mesh for node in placed if node.sharding), key=len, reverse=True)
    axes = dict.fromkeys(axis for mesh in meshes for axis in mesh.items() if axis[0])
    has_weights = any(node.kind == NodeKind.PARAM for node in placed)
    weights = {name: node for node in graph.all_nodes() if has_weights for name in node.weights}
    return Distribution(tuple(axes), weights, {n.id: n for n in placed if n.collective})


def placement_of(array: Node) -> str:
    return (array.sharding and array.sharding.placement) or REPLICATED


def device_bytes(array: Node) -> int:
    """Returns an array's bytes on the device that holds the most of it."""
    return ((array.sharding and array.sharding.shard) or array.output()).nbytes


def flops_on_one_device(op: Node) -> int:
    """Returns one device's part of an op's FLOPs, which the trace counts over all devices."""
    devices = math.prod(op.sharding.mesh.values()) if op.sharding else 1
    return (op.flops or 0) // max(devices, 1)


def group_text(collective: Node) -> str:
    """Names a collective's devices: "over model", or "over 8 devices" if the group has no name."""
    mesh = collective.sharding.mesh if collective.sharding else {}
    names = ", ".join(name or counted(size, "device") for name, size in mesh.items())
    return f"over {names}" * bool(names)


def collectives_in(graph: Graph, rounds: int = 1) -> Iterator[tuple[Node, int]]:
    """Yields each collective in the graph, with the number of times that it runs."""
    rounds *= graph.repeat
    yield from ((node, rounds) for node in graph.nodes if node.collective)
    for part in graph.subgraphs:
        yield from collectives_in(part, rounds)
