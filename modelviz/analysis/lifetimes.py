"""The blocks of memory that a traced call needs, and from which op to which each is needed.

Time counts the nodes in the order they ran. A value holds on to blocks: its own, or those of its
operands if it takes no memory. A block lifetimes until the last value that holds it is read:

    y = x @ w           a new block
    z = y.T             none; z holds the block of y
    out = z @ v         a new block; that of y ends here

Which ops take no memory depends on the framework, and is told by a subclass.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from operator import attrgetter

from modelviz.analysis.distribution import distribution_of
from modelviz.analysis.phases import Phases
from modelviz.analysis.shard_sizes import ShardSizes
from modelviz.ir.facts import VALUE
from modelviz.ir.graph import OP_KINDS, Edge, Graph, GraphKind, Node, NodeKind, Transform
from modelviz.ir.traverse import ancestors, parent_map

_GIVEN = (NodeKind.INPUT, NodeKind.PARAM, NodeKind.STATE, NodeKind.CONST)


@dataclass(eq=False, slots=True)
class Buffer:
    """One block of memory, with its bytes and the first and last time at which it is needed."""

    node: Node
    """The op that fills it, or the first node of an array that was given."""
    size: int
    start: int
    end: int
    is_given: bool = False
    """Whether it is there before the call and after it."""
    is_reserved: bool = False
    """Whether its memory is taken from the start of the call."""
    is_borrowed: bool = False
    """Whether it lies in memory that another has reserved or given up, and so adds none."""

    def overlaps(self, other: "Buffer") -> bool:
        return self.start <= other.end and other.start <= self.end


Held = tuple[Buffer, ...]


class Lifetimes:
    """Works out the buffers of a trace. If it is sharded, they are those of one device."""

    splits_activations = False
    """Whether the result of an op is sharded as its operands are."""

    def __init__(self, graph: Graph) -> None:
        edges = sorted(graph.all_edges(), key=attrgetter("operand"))
        self.phases, self.parents = Phases(graph, edges), parent_map(graph)
        self.by_id = {node.id: node for node in graph.all_nodes()}
        self.into: dict[str, list[Edge]] = defaultdict(list)
        self.out_of: dict[str, list[Edge]] = defaultdict(list)
        for edge in edges:
            self.into[edge.target].append(edge)
            self.out_of[edge.source].append(edge)
        self.nodes = sorted(self.by_id.values(), key=attrgetter("order"))
        self.times = {node.id: time for time, node in enumerate(self.nodes)}
        self._shards = self._shards_of(graph)
        self.buffers: list[Buffer] = []
        self.gathered: dict[int, int] = {}
        """By time: the bytes that other devices lend to the op that runs then."""
        self.held: dict[tuple[str, int], Held] = {}
        """By the id of a node and the number of its output."""
        self._spans = self._spans_of(graph)
        self._holders: dict[str, list[range]] = {}
        self._given: dict[Hashable, Held] = {}

    def follow(self) -> None:
        """Goes through the ops in order, and fills `buffers`, `held` and `gathered`."""
        ops = []
        for node in self.nodes:
            if node.kind in _GIVEN and not self.into[node.id]:
                self.held[node.id, 0] = self._given_array(node)
            else:
                ops.append(node)
        for op in self.running(ops):
            for edge in self.into[op.id]:
                self._read(edge, op)
            for port in range(len(op.outputs)):
                held = self.shared(op, port) if op.kind in OP_KINDS else self.operands(op)
                self.held[op.id, port] = self.new(op, port) if held is None else held
            if self._shards and (size := self._shards.gathered[op.id]):
                self.gathered[self.times[op.id]] = size
        for edge in (edge for op in ops for edge in self.into[op.id] if edge.loop):
            for buffer in self.held.get((edge.source, edge.port), ()):
                buffer.end = max(buffer.end, self._spans[edge.loop].stop - 1)

    def gradients(self) -> set[Buffer]:
        """The blocks that the backward pass hands on, or leaves unread in a size that was given."""
        backward, found = self.phases.backward, set[Buffer]()
        sizes = {buffer.size for buffer in self.buffers if buffer.is_given}
        for (name, port), held in self.held.items():
            if name in backward:
                readers = {edge.target for edge in self.out_of[name] if edge.port == port}
                if readers - backward or not readers:
                    found.update(b for b in held if readers or b.size in sizes)
        return {buffer for buffer in found if buffer.node.id in backward}

    def running(self, ops: list[Node]) -> list[Node]:
        """Returns the ops that are really carried out. A compiler may drop some."""
        return ops

    def shared(self, op: Node, port: int) -> Held | None:
        """The blocks that an output holds, or None if it needs one of its own."""
        return None

    def holds_operands(self, part: Graph) -> bool:
        """Whether what a subgraph reads from outside is needed until it ends."""
        return part.kind == GraphKind.TRANSFORM and part.type in (Transform.SCAN, Transform.WHILE)

    def operands(self, op: Node) -> Held:
        """Returns the blocks that the op's operands hold."""
        held = (self.held.get((edge.source, edge.port), ()) for edge in self.into[op.id])
        return tuple(dict.fromkeys(buffer for buffers in held for buffer in buffers))

    def new(self, op: Node, port: int) -> Held:
        """Adds a block for one output of an op, and returns it."""
        start = end = self.times[op.id]
        if op.title == "scan_output" and self.into[op.id]:  # It is filled round by round.
            source = self.into[op.id][0].source
            inner = (g for g in ancestors(source, self.parents) if end not in self._spans[g.id])
            start = min((self._spans[part.id].start for part in inner), default=start)
        self.buffers.append(Buffer(op, self._size(op, port), start, end))
        return (self.buffers[-1],)

    @property
    def is_sharded(self) -> bool:
        return self._shards is not None

    def _shards_of(self, graph: Graph) -> ShardSizes | None:
        if not ((distribution := distribution_of(graph)) and distribution.has_devices):
            return None
        mesh = (size for _, size in distribution.mesh if self.splits_activations)
        return ShardSizes(self.nodes, self.into, self.parents, self.phases, mesh)

    def _size(self, node: Node, port: int) -> int:
        return self._shards.bytes_of(node, port) if self._shards else node.output(port).nbytes

    def _given_array(self, node: Node) -> Held:
        """Returns the one block that all the nodes of an input, weight or constant share."""
        key: Hashable = (*node.weights,) or (node.title, node.outputs, node.facts.get(VALUE))
        if node.kind == NodeKind.INPUT:
            key = node.id
        if key not in self._given:
            self.buffers.append(Buffer(node, self._size(node, 0), 0, len(self.nodes), True))
            self._given[key] = (self.buffers[-1],)
        return self._given[key]

    def _read(self, edge: Edge, op: Node) -> None:
        """Keeps the blocks that an edge carries alive for as long as `op` needs them."""
        now, parent = self.times[op.id], self.parents[op.id]
        if op.kind in (NodeKind.OUTPUT, NodeKind.STATE):
            now = len(self.nodes)
        elif op.title == "scan_output":
            now -= 1
        is_choice = op.title == "select" and parent.type == Transform.COND
        for buffer in self.held.get((edge.source, edge.port), ()):
            if is_choice and buffer.start in self._spans[parent.id]:  # Only one branch has run.
                branches = (self._spans[branch.id] for branch in parent.subgraphs)
                end = next((span.stop - 1 for span in branches if buffer.start in span), now)
            else:
                outer = (s.stop - 1 for s in self._holders_around(parent) if buffer.start < s.start)
                end = max(now, next(outer, now))
            buffer.end = max(buffer.end, end)

    def _holders_around(self, parent: Graph) -> list[range]:
        """The spans of the subgraphs that hold their operands, outermost first."""
        if parent.id not in self._holders:
            parts = reversed([parent, *ancestors(parent.id, self.parents)])
            self._holders[parent.id] = [self._spans[g.id] for g in parts if self.holds_operands(g)]
        return self._holders[parent.id]

    def _spans_of(self, graph: Graph) -> dict[str, range]:
        """Returns the times during which each subgraph runs, by id."""
        spans: dict[str, range] = {}

        def ends(part: Graph) -> Iterator[int]:
            yield from (self.times[node.id] for node in part.nodes if node.kind not in _GIVEN)
            for inner in filter(None, (spans[inner.id] for inner in part.subgraphs)):
                yield from (inner.start, inner.stop - 1)

        for part in reversed(list(graph.walk())):
            times = list(ends(part))
            spans[part.id] = range(min(times, default=0), max(times, default=-1) + 1)
        return spans
