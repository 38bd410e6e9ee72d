"""Any part of a model on its own: a signature that equal parts share, and a picture of it.

A part is a list of neighbours. Everything that was traced has a number, depth first. In parts with
equal signatures, things that correspond are equally far from the part's first number, its base.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from modelviz.ir.graph import Edge, Graph, Node
from modelviz.ir.specs import NO_SPEC, Spec
from modelviz.passes.group_ends import group_ends
from modelviz.passes.records import Item
from modelviz.passes.regroup import holding, wrapped
from modelviz.passes.vocabulary import is_end
from modelviz.views.collapse import collapse
from modelviz.views.fold import fold
from modelviz.views.phrases import last_name
from modelviz.views.tidy import tidy

_MOST_ITEMS, _MOST_ENDS, _ROOMY = 48, 4, 30
_LONGEST_NAME = 28
"""A label may cut a longer name, and then another cannot take its place."""
_ROOM_FOR_A_NAME = "n" * 19


class Neighbour(NamedTuple):
    """What an end of a part's picture stands for."""

    inside: str
    source: int | None
    """Which of the sources of the node `inside` it is. None for all that read that node."""


def depth_first(items: Sequence[Item]) -> Iterator[Item]:
    todo = list(reversed(items))
    while todo:
        yield (item := todo.pop())
        if isinstance(item, Graph):
            todo += reversed(item.items())


def short_name(item: Item) -> str:
    """What a label calls it."""
    return last_name(item.title) if item.kind in ("param", "state", "const") else item.title


class Parts:
    """Of a `prepared` graph. Each method takes time in proportion to the part, not the model."""

    def __init__(self, graph: Graph, numbers: dict[str, int]) -> None:
        self.graph, self.numbers = graph, numbers
        self.by_id = {item.id: item for item in depth_first([graph])}
        self._entering: dict[str, list[Edge]] = defaultdict(list)
        self._leaving: dict[str, list[Edge]] = defaultdict(list)
        for edge in graph.edges:
            self._entering[edge.target].append(edge)
            self._leaving[edge.source].append(edge)
        codes: dict[Hashable, int] = {}
        self._looks = {
            name: codes.setdefault(_look(item), len(codes)) for name, item in self.by_id.items()
        }

    def sources(self, name: str) -> list[str]:
        return list(dict.fromkeys(edge.source for edge in self._entering.get(name, ())))

    def members(self, part: Sequence[Item]) -> list[int]:
        return sorted(self.numbers[i.id] for i in depth_first(part) if i.id in self.numbers)

    def signature(self, part: Sequence[Item], base: int) -> Hashable:
        """All that its picture shows, except for the numbers in names."""
        items = list(depth_first(part))
        inside = {item.id: place for place, item in enumerate(items)}
        outside: dict[str, int] = {}
        names: dict[str, int] = {}
        found: list[Hashable] = []
        for item in items:
            found += self._looks[item.id], self.numbers.get(item.id, base) - base
            found.append(
                tuple(names.setdefault(n, len(names)) for n in (item.title, *item.weights))
            )
            for edge in self._entering.get(item.id, ()):
                if edge.source in inside:
                    found.append((inside[edge.source], edge.port, inside.get(edge.loop)))
                else:
                    found.append((outside.setdefault(edge.source, len(outside)), self._spec(edge)))
                found += edge.change, bool(edge.loop)
            leaving = self._leaving.get(item.id, ())
            found.append(frozenset((e.port, e.change) for e in leaving if e.target not in inside))
        return tuple(found)

    def picture(self, part: Sequence[Item], folds: bool) -> tuple[Graph, dict[str, Neighbour]]:
        """One level of it, and what each of the inputs and outputs around it stands for."""
        graph, neighbours = self._cut(part)
        if part[0] is self.graph:
            graph = group_ends(self.graph)
        graph = fold(graph) if folds else graph
        only = next((g for g in graph.subgraphs if g.id == part[0].id and not part[1:]), None)
        if only:
            graph.subgraphs = [_chunked(only, set())]
        else:
            ends = {item.id for item in graph.items() if is_end(item) and part[0] is self.graph}
            graph = replace(_chunked(graph, ends | neighbours.keys()), edges=graph.edges)
        return tidy(collapse(graph, _opened(graph, only))), neighbours

    def unfolded(self, item: Item) -> list[Item]:
        """The neighbours that something in a picture stands for, every copy included."""
        if isinstance(item, Graph) and item.copies:
            return [member for copy in item.copies for member in self.copy(copy)]
        if isinstance(item, Node) or item.id in self.by_id:
            return [self.by_id[item.id]]
        return [member for child in item.items() for member in self.unfolded(child)]

    def copy(self, copy: Graph) -> list[Item]:
        return [self.by_id[name] for name in (copy.members if copy.kind == "repeat" else [copy.id])]

    def _spec(self, edge: Edge) -> Spec:
        return next(iter(self.by_id[edge.source].outputs[edge.port :]), NO_SPEC)

    def _cut(self, part: Sequence[Item]) -> tuple[Graph, dict[str, Neighbour]]:
        """Unlike `focus`, it draws ends that do not depend on what the neighbours are."""
        first_item = part[0]
        title = first_item.path if isinstance(first_item, Graph) and not part[1:] else ""
        root = Graph(title or short_name(first_item), id=self.graph.id, change=self.graph.change)
        if part[0] is self.graph:
            return root, {}
        inside = dict.fromkeys(item.id for item in depth_first(part))
        edges: list[Edge] = []
        entering: dict[str, list[Edge]] = defaultdict(list)
        leaving: dict[str, list[Edge]] = defaultdict(list)
        for name in inside:
            for edge in self._entering.get(name, ()):
                if edge.source not in inside:
                    entering[edge.source].append(edge)
                else:  # A loop around the part now loops around the whole picture.
                    is_outer = edge.loop and edge.loop not in inside
                    edges.append(replace(edge, loop=root.id) if is_outer else edge)
            for edge in self._leaving.get(name, ()):
                if edge.target not in inside:
                    leaving[name].append(edge)
        neighbours = {}
        for kind, groups in (("input", entering), ("output", leaving)):
            for end, group in self._ends(kind, list(groups.values())):
                root.nodes.append(end)
                first = group[0]
                if kind == "input":
                    place = self.sources(first.target).index(first.source)
                    neighbours[end.id] = Neighbour(first.target, place)
                    for edge in group:
                        port = end.outputs.index(self._spec(edge))
                        edges.append(replace(edge, source=end.id, port=port, loop=""))
                else:
                    neighbours[end.id] = Neighbour(first.source, None)
                    edges += [replace(edge, target=end.id, loop="") for edge in group]
                if end.title != _ROOM_FOR_A_NAME:
                    neighbours[end.id] = Neighbour("", None)
        root = holding(root, [*root.nodes, *part])
        return replace(root, edges=list(dict.fromkeys(edges))), neighbours

    def _ends(self, kind: str, groups: list[list[Edge]]) -> Iterator[tuple[Node, list[Edge]]]:
        """One for each group of edges; but if there are many, the last takes all the rest."""
        titles = [_ROOM_FOR_A_NAME] * len(groups)
        if len(groups) > _MOST_ENDS:
            rest = groups[_MOST_ENDS - 1 :]
            groups = [*groups[: _MOST_ENDS - 1], [edge for group in rest for edge in group]]
            titles[_MOST_ENDS - 1] = f"{len(rest)} more {kind}s"
        for place, group in enumerate(groups):
            name, specs = f"{kind} {place}", tuple(dict.fromkeys(map(self._spec, group)))
            order = -1 if kind == "input" else 1 << 62
            yield Node(name, titles[place], kind, specs, order, covers=(name,)), group


def _look(item: Item) -> Hashable:
    """What a label may say of it."""
    is_op = item.kind in ("op", "random", "const")
    name = short_name(item) if is_op else _without_numbers(short_name(item))
    weights = _without_numbers(", ".join(map(last_name, item.weights)))
    found = (item.kind, name, item.outputs, item.notes, weights, *item.weights.values())
    found += item.change, *item.settings.items()
    if isinstance(item, Node):
        return *found, item.flops, item.error, item.source if item.error else ""
    sizes = len(item.nodes), len(item.subgraphs), item.repeat
    return *found, *sizes, item.type, item.type == item.title, item.method, *item.inputs.items()


def _without_numbers(name: str) -> str:
    is_plain = len(name) <= _LONGEST_NAME and re.fullmatch(r"[!-~]+(, [!-~]+)*", name)
    return re.sub("[0-9]+", "0", name) if is_plain else name


def _chunked(graph: Graph, keep: set[str]) -> Graph:
    """Too many items become even ranges, so that any of them is a few clicks away."""
    items = [item for item in graph.items() if item.id not in keep]
    most = _MOST_ITEMS // 4 if all(map(is_end, items)) else _MOST_ITEMS
    if len(items) <= most:
        return graph
    size = max(most // 2, -(-len(items) // (most // 3)))
    chunks = [items[start : start + size] for start in range(0, len(items), size)]
    ranges = [wrapped(chunk, "…", "range") if chunk[1:] else chunk[0] for chunk in chunks]
    for item, chunk in zip(ranges, chunks, strict=True):
        if chunk[1:]:
            item.title = f"{short_name(chunk[0])} … {short_name(chunk[-1])}"
    return holding(graph, [*(item for item in graph.items() if item.id in keep), *ranges])


def _opened(graph: Graph, only: Graph | None) -> set[str]:
    """Modules stay closed. Loops, branches and folds of several things open while there is room."""
    opened, frames, boxes = {graph.id}, [graph], len(graph.items())
    for frame in frames:
        for part in frame.subgraphs:
            is_alone = sum(not is_end(item) for item in frame.items()) == 1
            is_wanted = part.kind in ("repeat", "transform") or (is_alone and part.subgraphs)
            fits = boxes + len(part.items()) <= _ROOMY
            if (only and frame is graph) or (is_wanted and fits):
                opened.add(part.id)
                frames.append(part)
                boxes += len(part.items())
    return opened
