"""Which weights do not learn.

A weight is frozen if the trace says so, if a train step updates others but not it, or if it
reaches a result only by paths that carry no gradient:

    head(stop_gradient(body(x)))        body is frozen
    x - stop_gradient(max(x))           nothing is: as in softmax, another path carries one
    stop_gradient(head(body(x)))        nothing is: with no gradient at all, this is inference

A custom gradient rule is taken to pass a gradient from each of its results to all its operands.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from modelviz.analysis.phases import WRITTEN, Phases
from modelviz.gc_pause import paused_collector
from modelviz.ir.facts import FROZEN, NO_GRAD, OPTIMIZER
from modelviz.ir.graph import Edge, Graph, Node, NodeKind
from modelviz.ir.traverse import of_kind, predecessors, reach

_STOPS = frozenset({"stop_gradient", "detach", "item", "tolist", "numpy"})
_PICKS = frozenset({"argmax", "argmin", "argsort", "max", "min", "sort", "topk", "top_k"})
"""Their indices carry no gradient. A cast or a comparison may, under a rule of the model's own."""
_STOPS_AND_PICKS = _STOPS | _PICKS
_SOFTMAXES = ("softmax", "log_softmax")
"""These stop the gradient of the maximum alone, and so freeze nothing."""


@paused_collector()
def frozen_in(graph: Graph) -> frozenset[str]:
    """The names of the weights that training leaves as they are."""
    nodes = {node.id: node for node in graph.all_nodes()}
    params = of_kind(nodes.values(), NodeKind.PARAM)
    declared = _names(node for node in params if FROZEN in node.facts)
    free = [node for node in params if FROZEN not in node.facts]
    if not free or any(node.error for node in nodes.values()):
        return frozenset(declared)
    edges = list(graph.all_edges())
    phases = Phases(graph, edges)
    found = declared | _without_gradient(free, nodes, edges, phases, graph.gradient_rules)
    has_optimizer = phases.backward and any(OPTIMIZER in node.facts for node in nodes.values())
    # The trace knows what an optimizer writes. But Optax may leave it to others to add its updates.
    knows_updates = has_optimizer and (declared or graph.made_with.startswith("torch"))
    if phases.backward and not knows_updates:
        found |= _not_updated(free, nodes, edges, phases)
    return frozenset(found)


def _stops(op: Node, port: int) -> bool:
    """Whether no gradient goes back from this output into the op."""
    is_index = op.title in _PICKS and op.output(port).is_discrete
    return is_index or NO_GRAD in op.facts or (op.title in _STOPS and op.kind == NodeKind.OP)


def _without_gradient(
    params: list[Node],
    nodes: dict[str, Node],
    edges: list[Edge],
    phases: Phases,
    rules: dict[str, list[str]],
) -> set[str]:
    """Returns the names of the weights that reach the loss or a result, but get no gradient."""
    suspects = (op for op in nodes.values() if op.title in _STOPS_AND_PICKS or NO_GRAD in op.facts)
    if all(op.call in _SOFTMAXES and NO_GRAD not in op.facts for op in suspects):
        return set()
    passing = [edge for edge in edges if not _stops(nodes[edge.source], edge.port)]
    if len(passing) == len(edges):
        return set()
    every, carrying = predecessors(edges), predecessors(passing)
    for edge in (edge for edge in edges if edge.source in rules):
        operands = (nodes[name] for name in rules[edge.source] if name in nodes)
        carrying[edge.target] += [op.id for op in operands if not _stops(op, 0)]
        if edge.source in rules[edge.source]:
            carrying[edge.target] += reach([edge.source], every)
    for edge, weight in _rewritten(nodes, edges):
        carrying[edge.target].append(weight)
    if phases.backward:
        results = _losses(nodes, carrying, phases)
    else:
        outputs = of_kind(nodes.values(), NodeKind.OUTPUT)
        results = [node.id for node in outputs if not node.output().is_discrete]

    def behind(before: dict[str, list[str]]) -> set[str]:
        reached = reach(results, before)
        return _names(node for node in params if node.id in reached)

    learning = behind(carrying)
    return behind(every) - learning if learning and learning != _names(params) else set()


def _rewritten(nodes: dict[str, Node], edges: list[Edge]) -> Iterator[tuple[Edge, str]]:
    """The edges that may carry a weight that was changed in place, each with that weight's id.

    After `with no_grad(): w.clamp_(-1, 1)` or `w.data = w.half()`, it learns as before. No trace
    says which ops work in place, so any counts that keeps the shape of its first operand.
    """
    writes = {op.id for op in nodes.values() if NO_GRAD in op.facts or op.title == "set_data"}
    if not writes:
        return
    weights = {name: name for name, node in nodes.items() if node.kind == NodeKind.PARAM}
    for edge in sorted((e for e in edges if e.operand == 0), key=lambda e: nodes[e.target].order):
        shapes = nodes[edge.source].output(edge.port).shape, nodes[edge.target].output().shape
        if edge.source in weights and shapes[0] == shapes[1]:
            weights[edge.target] = weights[edge.source]
    for edge in edges:
        if edge.source in weights and edge.source in writes:
            yield edge, weights[edge.source]


def _losses(nodes: dict[str, Node], before: dict[str, list[str]], phases: Phases) -> list[str]:
    """Returns the ids of the scalars that end a forward pass. No trace says which is the loss."""
    ops = [nodes[name] for name in phases.early if nodes[name].title not in _STOPS]
    read = {source for op in ops for source in before.get(op.id, ())}
    ends = (op for op in ops if op.id not in read and NO_GRAD not in op.facts)
    return [op.id for op in ends if not (op.output().shape or op.output().is_discrete)]


def _not_updated(
    params: list[Node], nodes: dict[str, Node], edges: list[Edge], phases: Phases
) -> set[str]:
    """Returns the names of the weights that an update written by hand leaves alone.

    An update is elementwise ops that join a weight and a gradient, and whose result is returned or
    written in place. Unless a matrix is among those weights, it may as well be a bias that is added
    to a force, and nothing is returned.
    """
    before = defaultdict(list)
    for edge in edges:
        op, rank = nodes[edge.target], len(nodes[edge.source].output(edge.port).shape)
        is_alike = op.flops == 0 and any(len(spec.shape) == rank for spec in op.outputs)
        if is_alike and op.id not in phases.backward and OPTIMIZER not in op.facts:
            before[op.id].append(edge.source)
    late = map(nodes.__getitem__, phases.update)
    behind = reach((n.id for n in late if n.kind in WRITTEN or NO_GRAD in n.facts), before)
    updated = [node for node in params if node.id in behind]
    if not any(node.output().shape[1:] for node in updated):
        return set()
    return _names(params) - _names(updated)


def _names(params: Iterable[Node]) -> set[str]:
    return {name for node in params for name in node.weights}
