"""Takes neighbours together: the arrays of one container, a stretch of arithmetic, a long run."""

import re
from collections import defaultdict
from collections.abc import Iterator, Set
from itertools import chain, groupby

from modelviz.ir.graph import Graph, Node
from modelviz.ir.traverse import Item, holding, predecessors, reach, rebuilt, successors, wrapped
from modelviz.passes.vocabulary import is_call, is_end, span_text

_FEW_ENDS, _MANY_ENDS, _FEW_OPS, _MANY_OPS = 5, 10, 4, 40


def group_ends(graph: Graph) -> Graph:
    """Gathers many inputs or outputs by the containers they came in, as finely as fits."""
    items: list[Item] = [n for n in graph.nodes if n.kind not in ("input", "output")]
    for kind in ("input", "output"):
        ends = [node for node in graph.nodes if node.kind == kind]
        for name, members in _containers(ends, kind).items():
            items.append(wrapped([*members], name, "range", kind) if members[1:] else members[0])
    grouped = holding(graph, [*items, *graph.subgraphs])
    grouped.edges = graph.edges
    return grouped


def _containers(ends: list[Node], kind: str) -> dict[str, list[Node]]:
    if len(ends) <= _FEW_ENDS:
        return {node.id: [node] for node in ends}
    groups = _split(ends, 1)
    if len(groups) > _MANY_ENDS:
        names = list(groups)
        rest = [node for name in names[_FEW_ENDS - 1 :] for node in groups.pop(name)]
        return groups | {f"{names[_FEW_ENDS - 1]} … {names[-1]}": rest}
    for name in [name for name in groups if name == kind]:  # A returned tuple has no name itself.
        if len(parts := _split(groups[name], 2)) <= _FEW_ENDS:
            del groups[name]
            groups |= parts
    return groups


def _split(ends: list[Node], depth: int) -> dict[str, list[Node]]:
    groups = defaultdict(list)
    for node in ends:
        groups[".".join(re.split("[./]", node.title)[:depth])].append(node)
    return dict(groups)


def group_ops(graph: Graph, spare: Set[str] = frozenset()) -> Graph:
    """Gathers each long connected stretch of ops between modules, but in the `spare` subgraphs."""
    before, after = predecessors(graph.edges), successors(graph.edges)

    def connected(ops: list[Item]) -> Iterator[list[Item]]:
        ids = {op.id for op in ops}
        links = {i: [other for other in before[i] + after[i] if other in ids] for i in ids}
        while ops:
            found = reach([ops[0].id], links)
            yield [op for op in ops if op.id in found]
            ops = [op for op in ops if op.id not in found]

    def flowing(ops: list[Item]) -> Iterator[list[Item]]:
        """Pieces in which all that enters reaches all that leaves, as a box suggests."""
        while ops:
            fed: dict[str, set[str]] = {}
            count = 1
            for number, op in enumerate(ops[:_MANY_OPS], 1):
                fed[op.id] = set().union(*(fed.get(source, {source}) for source in before[op.id]))
                everything = set().union(*fed.values())
                exits = [name for name in fed if any(user not in fed for user in after[name])]
                count = number if all(fed[name] == everything for name in exits) else count
            yield ops[:count]
            ops = ops[count:]

    def step(part: Graph) -> Graph:
        layers = sum(map(is_call, part.subgraphs)) + sum(bool(n.weights) for n in part.nodes) // 4
        if part.id in spare or not layers:
            return part
        items: list[Item] = []
        for is_op, run in groupby(part.items(), _is_plain_op):
            for ops in chain(*map(flowing, connected(list(run)))) if is_op else [list(run)]:
                is_long = is_op and len(ops) > _FEW_OPS
                items += [wrapped(ops, f"{len(ops)} ops", "range", "ops")] if is_long else ops
        return holding(part, items)

    return rebuilt(graph, step)


def _is_plain_op(item: Item) -> bool:
    if not isinstance(item, Node) or item.weights or item.error or item.change:
        return False
    return item.kind in ("op", "const", "state") and item.flops == 0


def longest_stretch(graph: Graph, keep: Set[str]) -> list[Item]:
    """The most neighbours that a range could take, leaving out the items in `keep`."""

    def may_go(item: Item) -> bool:
        return not is_end(item) and item.id not in keep

    stretches = [list(run) for free, run in groupby(graph.items(), may_go) if free]
    return max(stretches, key=len, default=[])


def with_range(graph: Graph, parent: str, members: list[Item]) -> Graph:
    """Puts neighbours in the subgraph `parent` into one range."""
    named = [m for m in members if isinstance(m, Graph) and m.title] or members
    last = named[-1].copies[-1] if isinstance(named[-1], Graph) and named[-1].copies else named[-1]
    title = span_text(named[0].title, last.title) if named[1:] else f"{named[0].title} …"
    return with_frame(graph, parent, wrapped(members, title, "range"))


def with_frame(graph: Graph, parent: str, frame: Graph) -> Graph:
    """Puts a `wrapped` frame in the place of its members in the subgraph `parent`."""
    taken = set(frame.members)

    def step(part: Graph) -> Graph:
        if part.id != parent:
            return part
        rest = [item for item in part.items() if item.id not in taken]
        return holding(part, [*rest, frame])

    return rebuilt(graph, step)
