"""Draws a run of equal blocks once, marked ×N."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from modelviz.ir.graph import Edge, Graph, Node
from modelviz.ir.measure import params_of, weights_of
from modelviz.ir.traverse import Item, holding, rebuilt, wrapped
from modelviz.passes.find_repeats import Repeats, Run


class _Fold(NamedTuple):
    id: str
    first: int
    size: int

    def split(self, number: int) -> tuple[int, int]:
        """Which copy a node is in, and the number of its twin in the first."""
        copy, offset = divmod(number - self.first, self.size)
        return copy, self.first + offset


def fold(graph: Graph, apart: Mapping[str, str] | None = None) -> Graph:
    """The first copy stays and `covers` the rest. An edge from copy to copy becomes a `loop`.

    A subgraph in `apart` folds only with those that have the same word there.
    """
    graph = _hoisted(graph)
    repeats = Repeats(graph, apart or {})
    levels: list[dict[int, _Fold]] = []  # The fold that each node is in, outermost folds first.

    def folded(part: Graph, level: int) -> Graph:
        items, result, done = part.items(), [], 0
        for run in [*repeats.runs(items), None]:
            for item in items[done : run.start if run else None]:
                result.append(folded(item, level) if isinstance(item, Graph) else item)
            if run:
                frame = _frame(items, run)
                first = repeats.spans[items[run.start].id].start
                size = repeats.spans[items[run.start + run.period].id].start - first
                levels.extend([{}] * (level == len(levels)))
                numbers = range(first, first + size * run.copies)
                levels[level].update(dict.fromkeys(numbers, _Fold(frame.id, first, size)))
                result.append(folded(frame, level + 1))
                done = run.stop
        return holding(part, result)

    result = folded(graph, 0)
    if not levels:
        return graph

    def twin(number: int) -> str:
        for level in levels:
            if number in level:
                number = level[number].split(number)[1]
        return repeats.nodes[number].id

    twins = {node.id: twin(number) for number, node in enumerate(repeats.nodes)}
    covers: dict[str, list[str]] = defaultdict(list)
    for node in repeats.nodes:
        covers[twins[node.id]] += node.covers

    def step(part: Graph) -> Graph:
        part.nodes = [replace(node, covers=tuple(covers[node.id])) for node in part.nodes]
        return part

    edges: dict[tuple[object, ...], Edge] = {}
    for edge in graph.edges:
        numbers = repeats.spans[edge.source].start, repeats.spans[edge.target].start
        loop = edge.loop if edge.loop else _loop(*numbers, levels)
        key = twins[edge.source], twins[edge.target], edge.port, bool(loop), edge.change
        if key not in edges or (edge.source, edge.target) == key[:2]:
            edges[key] = Edge(*key[:3], loop, change=edge.change)
    return rebuilt(result, step, edges.values())


def _loop(source: int, target: int, levels: list[dict[int, _Fold]]) -> str:
    for level in levels:
        around = level.get(source)
        if around is None or around is not level.get(target):
            break
        (first, source), (second, target) = around.split(source), around.split(target)
        if first != second:
            return around.id
    return ""


def _frame(items: list[Item], run: Run) -> Graph:
    """A block that repeats is its own frame; anything else gets one around it."""
    units = [items[i : i + run.period] for i in range(run.start, run.stop, run.period)]
    first = units[0][0]
    if run.period == 1 and isinstance(first, Graph) and first.kind != "transform":
        copies = [unit[0] for unit in units if isinstance(unit[0], Graph)]
    else:
        copies = [_copy(unit) for unit in units]
    frame = replace(copies[0], repeat=run.copies, copies=tuple(holding(c, ()) for c in copies))
    frame.params, frame.weights = params_of(copies[0]), dict(frame.weights)
    for copy in copies[1:]:
        frame.weights |= weights_of(copy)
    if frame.params and frame.params == params_of(frame):
        frame.notes = tuple(dict.fromkeys((*frame.notes, "shared")))
    if not run.carried:
        frame.notes += ("in parallel",)
    return frame


def _copy(items: list[Item]) -> Graph:
    """It is named after its first subgraph, if it has one."""
    named = next((item for item in items if isinstance(item, Graph)), Graph(""))
    copy = wrapped(items, named.title, "repeat")
    changes = {item.change for item in items}
    return replace(copy, path=named.path, change=changes.pop() if len(changes) == 1 else "")


def _hoisted(graph: Graph) -> Graph:
    """Moves a constant that several ops read out of the first copy, where it was made."""
    fed = {edge.target for edge in graph.edges}
    readers = Counter(edge.source for edge in graph.edges)

    def hoist(node: Node) -> Node:
        is_common = node.kind in ("const", "param", "state") and readers[node.id] > 1
        return replace(node, order=0) if is_common and node.id not in fed else node

    def step(part: Graph) -> Graph:
        part.nodes = [hoist(node) for node in part.nodes]
        return part

    return rebuilt(graph, step)
