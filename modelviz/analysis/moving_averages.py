"""Finds the weights that are moved towards others, as in a momentum encoder or a target network.

    key.data = 0.99 * key.data + 0.01 * query.data          key is a moving average of query
    return new, 0.99 * target + 0.01 * new                  target is one of what `new` updates

Each op on nothing but weights is followed as a sum of those weights, each with a factor.
"""

import copy
import math
from collections import defaultdict
from collections.abc import Mapping, Set
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from modelviz.analysis.phases import WRITTEN, Phases
from modelviz.ir.facts import STORED
from modelviz.ir.graph import Edge, Graph, Node, NodeKind
from modelviz.ir.measure import weights_of
from modelviz.ir.traverse import parent_map, predecessors, reach, successors

_Sum = dict[str, float]
"""By the name of a weight, its factor."""
_KEEPING = ("set_data", "copy", "detach", "data", "clone", "to")


class MovingAverages(Struct, frozen=True):
    sources: Mapping[str, str]
    """By the name of a weight, that of the one which it follows."""
    graph: Graph
    """The trace without those updates, unless they are returned, or some weights are read by
    nothing else."""


def moving_averages(graph: Graph, frozen: Set[str]) -> MovingAverages:
    """A blend counts if it is of a frozen weight and another, and is returned or stored in the
    frozen one."""
    none = MovingAverages({}, graph)
    if not frozen:
        return none
    nodes, edges = {node.id: node for node in graph.all_nodes()}, list(graph.all_edges())
    late, after, parents = Phases(graph, edges).update, successors(edges), parent_map(graph)
    sums = _sums(nodes, edges, late)
    pairs = {name: pair for name, own in sums.items() if (pair := _averaged(own, frozen))}
    stored = {pair for name, pair in pairs.items() if nodes[name].facts.get(STORED) == pair[0]}
    if late and stored:
        return MovingAverages(dict(stored), graph)
    if late and pairs and all(nodes[r].kind in WRITTEN for name in pairs for r in after[name]):
        returned = {name for name in sums if any(nodes[r].kind in WRITTEN for r in after[name])}
        trained = {weight for name in (returned & late) - pairs.keys() for weight in sums[name]}
        # If the step returns no other form of the trained weight, the blend is its new value.
        averages = (pair for name, pair in pairs.items() if name in returned and pair[1] in trained)
        return MovingAverages(dict(averages), graph)

    def takes_its_place(name: str) -> bool:
        owner = pairs[name][0].rpartition(".")[0]
        readers = (nodes[reader] for reader in after[name] if reader not in pairs)
        is_read_by_owner = all(
            r.kind == NodeKind.OP and parents[r.id].path == owner for r in readers
        )
        return is_read_by_owner and parents[name].path != owner

    work = reach(pairs, predecessors(edges))
    is_private = all(work.issuperset(after[n]) for n in work - pairs.keys() if not nodes[n].weights)
    if not (
        pairs and stored == {*pairs.values()} and is_private and all(map(takes_its_place, pairs))
    ):
        return none
    gone = {name for name in work if name in pairs or work.issuperset(after[name])}
    rest = _without(graph, gone, pairs)
    is_whole = weights_of(rest).keys() == weights_of(graph).keys()
    return MovingAverages(dict(pairs.values()), rest if is_whole else graph)


def _sums(nodes: Mapping[str, Node], edges: list[Edge], late: Set[str]) -> dict[str, _Sum]:
    """By node, the sum of weights that it is, if it is one. A weight stays itself when something
    `late`, which follows from a gradient, is added to it."""
    params = (node for node in nodes.values() if node.kind == NodeKind.PARAM)
    sums = {node.id: dict.fromkeys(node.weights, 1.0) for node in params}
    before = predecessors(sorted(edges, key=attrgetter("operand")))
    for node in sorted(nodes.values(), key=attrgetter("order")):
        sources = before.get(node.id, [])
        # `p.data` has an edge from p, and one from what was written to it.
        if sources[1:] and nodes[sources[1]].facts.get(STORED) in nodes[sources[0]].weights:
            sources = sources[1:]
        if node.id in late and STORED in node.facts and not node.outputs[1:]:
            sums[node.id] = {node.facts[STORED]: 1.0}
        elif node.id in late and node.title in ("add", "sub"):
            weights = [s for s in sources if nodes[s].kind == NodeKind.PARAM]
            if len(weights) == 1 and (node.title == "add" or weights == sources[:1]):
                sums[node.id] = sums[weights[0]]
        if not sources or not all(source in sums for source in sources):
            continue
        if len(factors := _factors(node, len(sources))) == len(sources):
            total: _Sum = defaultdict(float)
            for source, factor in zip(sources, factors, strict=True):
                for name, own in sums[source].items():
                    total[name] += factor * own
            sums[node.id] = total
    return sums


def _factors(op: Node, operands: int) -> list[float]:
    """What it multiplies each operand by before it adds them. Empty if it does anything else."""
    try:
        numbers = [
            float(op.facts[k]) for k in ("right", "left", "alpha", "weight") if k in op.facts
        ]
    except ValueError:
        return []
    match op.title, operands, numbers:
        case "mul", 1, [factor]:
            return [factor]
        case "add" | "sub", 2, _:
            return [1, math.prod(numbers) * (1 if op.title == "add" else -1)]
        case "lerp", 2, [share]:
            return [1 - share, share]
    return [1] * (op.title in _KEEPING)


def _averaged(total: _Sum, frozen: Set[str]) -> tuple[str, str] | None:
    """The frozen weight and the one that it moves towards, if it is such a blend. Of two frozen
    weights, it is the one that counts for more."""
    if len(total) != 2 or min(total.values()) <= 0 or not math.isclose(sum(total.values()), 1):
        return None
    source, own = sorted(total, key=lambda name: (name in frozen, total[name]))
    return (own, source) if own in frozen else None


def _without(graph: Graph, gone: set[str], pairs: Mapping[str, tuple[str, str]]) -> Graph:
    graph = copy.deepcopy(graph)
    nodes, parents = {node.id: node for node in graph.all_nodes()}, parent_map(graph)
    params = {name: n for n in nodes.values() if n.kind == NodeKind.PARAM for name in n.weights}
    edges = [edge for edge in graph.all_edges() if edge.target not in gone]
    read = {(e.target, name) for e in edges for name in nodes[e.source].weights}
    kept = [edge for edge in edges if edge.source not in gone]
    for edge in (edge for edge in edges if edge.source in gone):
        if (edge.target, name := pairs[edge.source][0]) not in read:
            order = nodes[edge.target].order - 1
            param = replace(params[name], id=f"{edge.source}-{edge.target}", order=order)
            parents[edge.target].nodes.insert(0, param)
            kept.append(replace(edge, source=param.id, port=0))
    for part in reversed(list(graph.walk())):
        part.nodes = [node for node in part.nodes if node.id not in gone]
        part.subgraphs = [inner for inner in part.subgraphs if inner.nodes or inner.subgraphs]
        part.edges = kept if part is graph else []
    return graph
