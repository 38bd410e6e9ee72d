"""How much of each array of a sharded call lies on one device.

A trace has the shards of the arrays that were given. A gradient, or an optimizer's state, is split
as the weight of its shape is. Under JAX, a result is also split along each axis that it takes over
from a split operand, much as XLA would have it, and each axis of the mesh serves an op only once:

    x[8/2, 64] @ w[64, 256/4]       gives [8/2, 256/4]
    x[8/2, 64] @ w[64/2, 256]       gives [8/2, 256], since the batch has taken that axis

In the second case the product needs all of `w`, which is gathered for as long as it runs.
Axes are matched by size and position, so this is an estimate.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations

from modelviz.analysis.distribution import device_bytes
from modelviz.analysis.phases import Phases
from modelviz.ir.facts import OPTIMIZER
from modelviz.ir.graph import Edge, Graph, Node, NodeKind
from modelviz.ir.specs import Spec
from modelviz.ir.traverse import ancestors

Shape = tuple[int, ...]
Split = tuple[int, ...]
"""For each axis of an array, into how many parts."""
_MOST_MESH_AXES = 8
"""More than any mesh in use has. It bounds the search for those that split one axis together."""


class ShardSizes:
    def __init__(
        self,
        nodes: Sequence[Node],
        into: Mapping[str, list[Edge]],
        parents: Mapping[str, Graph],
        phases: Phases,
        mesh: Iterable[int],
    ) -> None:
        """Works out how each result is split, given the `nodes` in the order they ran.

        `into` has the edges into each node, and `mesh` the size of each axis. With no `mesh`, no
        split passes through an op.
        """
        self._by_id, self._into, self._parents = {node.id: node for node in nodes}, into, parents
        self._mesh = [size for size in mesh if size > 1][:_MOST_MESH_AXES]
        self.gathered: Counter[str] = Counter()
        """By op: the bytes of the operands that it cannot read as they are split."""
        self._splits = {(node.id, 0): _given(node) for node in nodes if _given(node)}
        weights = (node for node in nodes if node.kind == NodeKind.PARAM and _given(node))
        of_weights = {node.output().shape: _given(node) for node in weights}
        of_weights = {shape[::-1]: own[::-1] for shape, own in of_weights.items()} | of_weights
        self._varying = {node.id for node in nodes if node.kind == NodeKind.INPUT}
        for op in (node for node in nodes if into.get(node.id) or OPTIMIZER in node.facts):
            if any(edge.source in self._varying for edge in into.get(op.id, ())):
                self._varying.add(op.id)
            is_late = op.id in phases.backward or op.id in phases.update or OPTIMIZER in op.facts
            for port, spec in enumerate(op.outputs):
                if is_late and spec.shape in of_weights:
                    self._splits[op.id, port] = of_weights[spec.shape]
                elif not op.sharding:  # Within a shard_map, shapes are a shard's.
                    self._splits[op.id, port] = self._taken_over(op, spec.shape)

    def bytes_of(self, node: Node, port: int) -> int:
        if not port and _given(node):
            return device_bytes(node)
        return -(-node.output(port).nbytes // math.prod(self._splits.get((node.id, port), ())))

    def _taken_over(self, op: Node, shape: Shape) -> Split:
        """Returns the split that a result takes from the operands, and notes what is gathered."""
        free, taken = list(self._mesh), dict[int | None, int]()  # None is an axis that is summed.
        edges = self._into.get(op.id, ())
        for edge in sorted(edges, key=lambda edge: edge.source not in self._varying):
            (given, split), kept = self._operand(edge), 1
            for axis, parts in ((axis, parts) for axis, parts in enumerate(split) if parts > 1):
                place = _place_of(op, edge.operand, given.shape, axis, shape)
                is_open = place is None or not (place in taken or shape[place] % parts)
                if taken.get(place) == parts or (is_open and _take(free, parts)):
                    taken[place], kept = parts, kept * parts
            if op.flops and kept < math.prod(split):
                self.gathered[op.id] += given.nbytes // kept
        return tuple(taken.get(axis, 1) for axis in range(len(shape)))

    def _operand(self, edge: Edge) -> tuple[Spec, Split]:
        """Returns the spec and split of what an edge carries: one slice, if a scan stacks it."""
        source = self._by_id[edge.source]
        given, split = source.output(edge.port), self._splits.get((edge.source, edge.port), ())
        for part in ancestors(edge.target, self._parents) if source.weights else ():
            if part.repeat > 1 and given.shape[1:] and given.shape[0] == part.repeat:
                return Spec(given.shape[1:], given.dtype), split[1:]
        return given, split


def _given(node: Node) -> Split:
    """Returns the split that the trace records for a node, which is empty if it has none."""
    if not (node.sharding and node.sharding.shard):
        return ()
    pairs = zip(node.output().shape, node.sharding.shard.shape, strict=False)
    return tuple(-(-whole // part) if whole and part else 1 for whole, part in pairs)


def _take(free: list[int], parts: int) -> bool:
    """Removes axes of the mesh that together have so many devices, if it has such."""
    choices = (some for count in range(len(free)) for some in combinations(free, count + 1))
    taken = next((some for some in choices if math.prod(some) == parts), ())
    for size in taken:
        free.remove(size)
    return bool(taken)


def _place_of(op: Node, operand: int, given: Shape, axis: int, shape: Shape) -> int | None:
    """Which axis of the result an axis of an operand becomes, if any."""
    if op.title == "reshape":
        before = math.prod(given[:axis])
        starts = (n for n, size in enumerate(shape) if size > 1 and math.prod(shape[:n]) == before)
        return next(starts, None)
    from_end = axis + len(shape) - len(given)
    order = [axis, from_end, *range(len(shape))]
    if op.title == "dot_general":
        summed = re.findall(r"\(([\d,]*)\)", op.settings.get("axis", ""))[operand : operand + 1]
        if str(axis) in "".join(summed).split(","):
            return None
        order = [from_end, *order] if operand and axis else order
    return next((n for n in order if 0 <= n < len(shape) and shape[n] == given[axis]), None)
