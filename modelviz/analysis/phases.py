"""Which part of a train step each traced node belongs to.

The figure's phases, in `passes/simplifying/mark_phases.py`, regroup steps for a reader, and set the
loss apart. These keep every traced node, as memory and gradients need.
"""

from modelviz.ir.graph import OP_KINDS, Edge, Graph, GraphKind, NodeKind, Transform
from modelviz.ir.traverse import reach, successors

WRITTEN = (NodeKind.OUTPUT, NodeKind.STATE)
"""Where the result of an update goes: it is returned, or stored."""
_WHOLE_PASSES = (Transform.BACKWARD, "grad")


class Phases:
    """Has the ids of the `forward`, `backward` and `update` nodes, if a gradient is taken."""

    def __init__(self, graph: Graph, edges: list[Edge]) -> None:
        ops = [node for node in graph.all_nodes() if node.kind in OP_KINDS]
        transforms = (part for part in graph.walk() if part.kind == GraphKind.TRANSFORM)
        inside = (
            n for part in transforms if part.type == Transform.BACKWARD for n in part.all_nodes()
        )
        whole = [op for op in ops if op.title in _WHOLE_PASSES]
        self.is_opaque = bool(whole)
        """Whether a backward pass is one op, which tells nothing of what happens in it."""
        self.backward = {node.id for node in (*inside, *whole) if node.kind in OP_KINDS}
        late = reach(self.backward, successors(edges)) if self.backward else set()
        self.update = late - self.backward
        """All that follows from a gradient."""
        end = max((op.order for op in ops if op.id in self.backward), default=0)
        self.early = {op.id for op in ops if op.order < end} - self.backward
        """The forward ops, and any update and further forward pass between two gradients."""
        self.forward = self.early - late
