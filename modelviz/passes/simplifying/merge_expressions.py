"""From traced ops to the user's vocabulary: one node an expression, and no plumbing."""

from collections import defaultdict
from collections.abc import Sequence, Set
from operator import itemgetter

from modelviz.ir.graph import OP_KINDS, Edge, Graph, Node, NodeKind
from modelviz.ir.traverse import of_kind, successors
from modelviz.passes.records import Block, Step, as_block, as_step
from modelviz.passes.simplifying.drop_statistics import without_statistics
from modelviz.passes.simplifying.find_plumbing import find_plumbing
from modelviz.passes.vocabulary import PLUMBING, RESHAPES, backward_nodes, op_name

_ARITHMETIC = ("add", "sub", "mul", "div")
_Source = tuple[str, int, str]
"""A node, one of its outputs, and the loop that is crossed on the way from it."""


def simplify(graph: Graph, left_out: Set[Edge] = frozenset()) -> Block:
    """Each remaining node `covers` the traced ones that it stands for. The edges into a node are
    in the order of its operands, and later steps keep them so."""
    edges = without_statistics(graph)
    edges = [edge for edge in edges if edge not in left_out] if left_out else edges
    gone, constants = find_plumbing(graph, edges)
    groups, saved = _expressions(graph, gone), _saved_for_gradient(graph, edges)
    leader = {node.id: first for first, group in groups.items() for node in group}
    order = {node.id: node.order for node in graph.all_nodes()}
    edges = bridged(_between_expressions(edges, leader, order), leader, order)

    used: dict[str, dict[tuple[str, int], int]] = defaultdict(dict)
    links: dict[Edge, None] = {}
    for edge in edges:
        source, target = leader[edge.source], leader[edge.target]
        if source != target or edge.loop:
            ports = used[source]
            alone = len(groups[source]) == 1
            port = edge.port if alone else ports.setdefault((edge.source, edge.port), len(ports))
            is_same = source == edge.source and target == edge.target and port == edge.port
            links[edge if is_same else Edge(source, target, port, edge.loop)] = None

    def steps(part: Graph) -> list[Step]:
        return [
            _merged(node, groups[node.id], list(used[node.id]), node.id in constants, saved)
            for node in part.nodes
            if node.id in groups
        ]

    return as_block(graph, steps, links)


def unsimplified(graph: Graph) -> Block:
    """The trace with a step for every op, in the form that the other passes take."""
    order = {node.id: node.order for node in graph.all_nodes()}
    edges = sorted(graph.all_edges(), key=lambda edge: (order[edge.target], edge.operand))
    distinct = dict.fromkeys(Edge(e.source, e.target, e.port, e.loop) for e in edges)
    return as_block(graph, lambda part: [*map(as_step, part.nodes)], distinct)


def _expressions(graph: Graph, gone: set[str]) -> dict[str, list[Node]]:
    """The ops of each expression that remains, by the id of the last that remains."""
    groups: dict[str, list[Node]] = {}
    for part in graph.walk():
        by_call: dict[str, list[Node]] = defaultdict(list)
        for node in part.nodes:
            is_op = node.kind in OP_KINDS and not node.error
            by_call[node.call_id if is_op and node.call_id else f" {node.id}"].append(node)
        for group in by_call.values():
            if kept := [node for node in group if node.id not in gone]:
                groups[kept[-1].id] = group
    return groups


def _between_expressions(
    edges: list[Edge], leader: dict[str, str], order: dict[str, int]
) -> list[Edge]:
    """Those into one expression are in the order in which its last op reaches them."""
    routes: dict[str, tuple[int, ...]] = {}
    found = []
    for edge in sorted(edges, key=lambda edge: (-order[edge.target], edge.operand)):
        route = (*routes.get(edge.target, ()), edge.operand)
        if leader.get(edge.source, edge.source) == leader.get(edge.target):
            routes.setdefault(edge.source, route)
        else:
            found.append(((order[leader.get(edge.target, edge.target)], route), edge))
    return [edge for _, edge in sorted(found, key=itemgetter(0))]


def bridged(edges: list[Edge], kept: dict[str, str], order: dict[str, int]) -> list[Edge]:
    """The edges among the kept nodes, with one for each path through nodes that are not."""
    hidden = sorted((e for e in edges if e.target not in kept), key=lambda e: order[e.target])
    feeding: dict[str, dict[_Source, None]] = defaultdict(dict)

    def sources(edge: Edge) -> list[_Source]:
        if edge.source in kept:
            return [(edge.source, edge.port, edge.loop)]
        return [(node, port, edge.loop or loop) for node, port, loop in feeding[edge.source]]

    found, before = 0, -1
    leads_back = any(order[edge.source] >= order[edge.target] for edge in hidden)
    while found != before:
        for edge in hidden:
            feeding[edge.target].update(dict.fromkeys(sources(edge)))
        found, before = sum(map(len, feeding.values())) if leads_back else found, found
    result = []
    for edge in [edge for edge in edges if edge.target in kept]:
        if edge.source in kept and not edge.operand:
            result.append(edge)
        else:
            result += [Edge(name, edge.target, port, loop) for name, port, loop in sources(edge)]
    return result


def _saved_for_gradient(graph: Graph, edges: list[Edge]) -> set[str]:
    """The forward ops that only the backward pass reads, such as the `3 * x**2` of an `x**3`."""
    late = backward_nodes(graph)
    readers, found = successors(edges if late else []), set(late)
    for node in sorted(graph.all_nodes() if late else [], key=lambda node: -node.order):
        if readers[node.id] and found.issuperset(readers[node.id]):
            found.add(node.id)
    return found - late


def _merged(
    last: Node, group: list[Node], used: list[tuple[str, int]], is_constant: bool, saved: set[str]
) -> Step:
    main, telling = _telling(group, saved) if len(group) > 1 else (last, group)
    merged = as_step(last)
    merged.call = merged.call_id = ""
    if main.kind in OP_KINDS:
        merged.title = op_name(main)
    if len(group) > 1:
        by_id = {node.id: node for node in group}
        merged.covers = tuple(by_id)
        merged.outputs = tuple(by_id[node].output(port) for node, port in used) or group[-1].outputs
        parts = telling if main.call else [main]
        merged.settings = {k: v for node in parts for k, v in node.settings.items()}
        merged.facts = merged_facts(group)
        merged.part = "".join([node.part for node in group])
        flops = [node.flops for node in group]
        merged.flops = None if None in flops else sum(filter(None, flops))
        if of_kind(group, NodeKind.RANDOM):
            merged.kind = NodeKind.RANDOM
    if is_constant and merged.kind == NodeKind.OP:
        merged.kind, merged.title = NodeKind.CONST, _constant_name(merged)
    return merged


def _telling(group: list[Node], saved: set[str]) -> tuple[Node, list[Node]]:
    """The op that an expression is named after, and all that say something about it."""
    telling = [node for node in group if node.title not in PLUMBING] or group
    telling = [node for node in telling if node.id not in saved] or telling
    # The op itself follows the sums on its indices, and precedes what its gradient will need.
    named = [n for n in telling if n.call or n.title.startswith(("scatter", "gather", "dynamic_"))]
    working = [node for node in telling if node.title not in RESHAPES]  # vmap adds transposes.
    main = named[-1] if named else (working or telling)[0]
    if main.call in RESHAPES:  # A library's helper may reshape a weight among its true work.
        main = next((node for node in working if node.title not in _ARITHMETIC), main)
    return main, telling


def _constant_name(node: Node) -> str:
    """What it is says more than the last op that made it."""
    if node.output().is_discrete:
        return "mask" if node.output().dtype == "bool" else "indices"
    return "constant" if node.title in ("add", "sub", "mul", "div", "concat") else node.title


def merged_facts(ops: Sequence[Node]) -> dict[str, str]:
    """The facts of several ops as those of one. Where they differ in one, it lists the values."""
    values: dict[str, dict[str, None]] = defaultdict(dict)
    for op in ops:
        for name, value in op.facts.items():
            values[name][value] = None
    return {name: "; ".join(found) for name, found in values.items()}
