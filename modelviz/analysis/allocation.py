"""Which ops need memory of their own: in PyTorch as it runs eagerly, and in JAX under `jit`."""

from collections import Counter
from itertools import pairwise

from modelviz.analysis.lifetimes import Buffer, Held, Lifetimes
from modelviz.ir.facts import DONATED, NO_GRAD, OPTIMIZER
from modelviz.ir.graph import Edge, Graph, GraphKind, Node, NodeKind
from modelviz.ir.traverse import ancestors, predecessors, reach


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_REORDERING = _names(
    """transpose permute t T mT H mH movedim moveaxis swapaxes swapdims adjoint expand expand_as
    broadcast_to unfold diagonal as_strided"""
)
"""Views whose elements are no longer in order, so that a reshape must copy them."""
_VIEWS = _REORDERING | _names(
    """view view_as unsafe_view squeeze unsqueeze unflatten getitem slice select narrow split chunk
    unbind split_with_sizes tensor_split unsafe_split detach alias data real imag requires_grad
    view_as_real view_as_complex seed_gradient"""
)
_RESHAPES = _names("reshape reshape_as flatten ravel contiguous")
_CASTS = _names("to type type_as float half bfloat16 double long int bool cpu cuda as_tensor")
_WRITES = _names("setitem copy fill zero index_put")
_UPDATES = _names("add sub mul div lerp addcmul addcdiv clamp")
"""On a weight or on an optimizer's state, and with gradients off, these work in place."""

_ELEMENTWISE = _names(
    """abs acos add add_any and asin atan atan2 cbrt ceil clamp convert_element_type copy cos cosh
    div eq erf erf_inv erfc exp exp2 expm1 floor ge gt integer_pow is_finite le log log1p logistic
    lt max min mul ne neg not or pow reduce_precision rem round rsqrt select_n shift_left
    shift_right_arithmetic shift_right_logical sign sin sinh sqrt square sub tan tanh xor
    bitcast_convert_type"""
)
_FREE = _names("broadcast_in_dim iota slice dynamic_slice split unstack rev pad transpose")
"""They only compute indices, so XLA does them again within each reader that can."""
_FUSED = _ELEMENTWISE | _FREE | _names("concatenate gather")
_SAME_MEMORY = _names(
    """reshape squeeze stop_gradient identity name exit sharding_constraint reshard device_put
    optimization_barrier"""
)
_FOLDED = ("transpose", "dot_general")
"""An op, and a reader that does its work at no cost."""
_OVERWRITING = ("dynamic_update_slice", "scatter", "carry")
_MOST_BORROWERS = 2000
"""Smaller arrays than so many others do not matter. It bounds the search."""


class Eager(Lifetimes):
    """Models PyTorch's memory.

    An array is freed once nothing refers to it, and a caller refers to its arguments until the call
    returns.
    """

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self._out_of_order: set[str] = set()
        """The views that a reshape must copy."""
        inner = {self.parents[name].id for name in self.phases.backward}
        self._around_backward = inner | {g.id for i in inner for g in ancestors(i, self.parents)}
        for name, edges in list(self.into.items()):
            later = (edge for last, edge in pairwise(edges) if not self._has_written(edge, last))
            self.into[name] = [*edges[:1], *later]

    def follow(self) -> None:
        super().follow()
        for buffer in self.gradients():  # Each weight holds its own, whether or not it is read.
            buffer.end = len(self.nodes)

    def holds_operands(self, part: Graph) -> bool:
        if part.kind == GraphKind.TRANSFORM:
            return super().holds_operands(part)
        return part.id not in self._around_backward

    def shared(self, op: Node, port: int) -> Held | None:
        if not (edges := self.into[op.id]):
            return None
        first = edges[port if "foreach" in op.title and port < len(edges) else 0]
        given, own = self.by_id[first.source].output(first.port), op.output(port)
        held = self.held.get((first.source, first.port), ())
        is_out_of_order = first.source in self._out_of_order
        if op.title in _VIEWS:
            indices = (self.by_id[edge.source].output(edge.port) for edge in edges[1:])
            if op.title == "getitem" and any(index.is_discrete for index in indices):
                return None
            is_part = len(op.outputs) > 1 and own.shape[:1] == given.shape[:1]
            if is_out_of_order or is_part or op.title in _REORDERING:
                self._out_of_order.add(op.id)
            return self.operands(op)
        if op.title in _RESHAPES:
            return None if is_out_of_order else held
        if own != given:
            return None
        is_idle = op.title in _CASTS or ("dropout" in op.title and op.kind != NodeKind.RANDOM)
        if is_idle and is_out_of_order:
            self._out_of_order.add(op.id)
        return held if is_idle or op.title in _WRITES or self._updates(op, held) else None

    def new(self, op: Node, port: int) -> Held:
        [buffer] = super().new(op, port)
        if OPTIMIZER in op.facts and (not self.into[op.id] or op.title == "clone"):
            # The first step makes the optimizer's state. All later ones have it throughout.
            buffer.start, buffer.end, buffer.is_given = 0, len(self.nodes), True
        return (buffer,)

    def _has_written(self, edge: Edge, last: Edge) -> bool:
        """Whether an edge only says that its op has changed the buffer that `last` comes from, as
        a batch norm does its running mean. The op's result is then not read."""
        state = self.by_id[last.source]
        given = (self.by_id[inner.source] for inner in self.into.get(edge.source, ()))
        return state.kind == NodeKind.STATE and any(node.title == state.title for node in given)

    def _updates(self, op: Node, held: Held) -> bool:
        """Whether the op is an update that writes a weight or an optimizer's state in place."""
        is_off = OPTIMIZER in op.facts or (NO_GRAD in op.facts and op.id in self.phases.update)
        is_kept = any(buffer.is_given for buffer in held)
        return is_off and is_kept and op.title.removeprefix("foreach_") in _UPDATES


class Compiled(Lifetimes):
    """Models JAX's memory under `jit`.

    XLA drops what no result needs, fuses elementwise ops into their readers, and writes over an
    operand that is not needed again.
    """

    splits_activations = True

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        ends = [n.id for n in self.nodes if n.kind in (NodeKind.OUTPUT, NodeKind.STATE)]
        self._needed = reach(ends, predecessors(graph.all_edges()))
        self._readers: dict[str, set[str]] = {}
        """By op: the ops with memory of their own, into which it would be fused."""
        self._fused: set[str] = set()
        for op in reversed(self.nodes):
            if op.id in self._needed:
                self._fuse(op)

    def running(self, ops: list[Node]) -> list[Node]:
        return [op for op in ops if op.id in self._needed]

    def shared(self, op: Node, port: int) -> Held | None:
        if op.id in self._fused or op.title in _SAME_MEMORY:
            return self.operands(op)
        return None

    def follow(self) -> None:
        super().follow()
        self._overwrite_operands()
        self._reserve_results()

    def _overwrite_operands(self) -> None:
        """Lets an elementwise op take the memory of an operand of its size that it reads last."""
        for buffer in self.buffers:
            op = buffer.node
            if op.title in _ELEMENTWISE or op.title.startswith(_OVERWRITING):
                spent = (
                    b for b in self.operands(op) if (b.end, b.size) == (buffer.start, buffer.size)
                )
                if old := next(spent, None):
                    old.end -= 1

    def _reserve_results(self) -> None:
        """Results get their memory before the first op runs. Until one is computed, its memory
        serves other arrays, one at a time, the largest first."""
        own = sorted((b for b in self.buffers if not b.is_given), key=lambda b: -b.size)
        results = [buffer for buffer in own if buffer.end == len(self.nodes)]
        results = self._not_in_donated(results)
        borrowers: dict[Buffer, list[Buffer]] = {result: [] for result in results}
        for buffer in own[:_MOST_BORROWERS]:
            for result in results:
                if result.size < buffer.size:
                    break
                if buffer.end < result.start and not any(map(buffer.overlaps, borrowers[result])):
                    borrowers[result].append(buffer)
                    buffer.is_borrowed = True
                    break
        for result in results:
            result.is_reserved = True

    def _not_in_donated(self, results: list[Buffer]) -> list[Buffer]:
        """Puts results in donated arguments of their size, and returns the others."""
        donors = Counter(b.size for b in self.buffers if b.is_given and DONATED in b.node.facts)
        for result in results:
            result.is_borrowed = donors[result.size] > 0
            donors[result.size] -= 1
        return [result for result in results if not result.is_borrowed]

    def _fuse(self, op: Node) -> None:
        """Decides whether an op is fused into its readers, which must have been decided already."""
        readers: set[str] = set()
        can_fuse = True
        for edge in self.out_of[op.id]:
            reader = self.by_id[edge.target]
            if reader.id not in self._needed:
                continue
            is_passing = reader.id in self._fused or reader.title in _SAME_MEMORY
            readers |= self._readers.get(reader.id, {reader.id}) if is_passing else {reader.id}
            can_fuse &= not edge.loop and self._loops_around(op) == self._loops_around(reader)
        titles = {self.by_id[name].title for name in readers}
        is_output = any(self.by_id[name].kind != NodeKind.OP for name in readers)
        takes = all(
            title in _FUSED or title.startswith("reduce_") or (op.title, title) == _FOLDED
            for title in titles
        )
        self._readers[op.id] = readers
        is_cheap = op.title in (_FUSED if len(readers) == 1 else _FREE)
        if is_cheap and op.kind == NodeKind.OP and can_fuse and takes and not is_output:
            self._fused.add(op.id)

    def _loops_around(self, op: Node) -> list[range]:
        return self._holders_around(self.parents[op.id])
