"""Any part of a model on its own: a signature that equal parts share, and a view of it.

A part is a list of neighbours. Everything that was traced has a number, depth first. In parts with
equal signatures, things that correspond are equally far from the part's first number, its base.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from modelviz.explorer.one_level import one_level
from modelviz.ir.graph import Edge, NodeKind
from modelviz.ir.overlay import Overlay, Tone
from modelviz.ir.specs import Spec
from modelviz.ir.traverse import parent_map
from modelviz.passes.equality.sameness import identity
from modelviz.passes.group_ends import group_ends
from modelviz.passes.records import Block, Item, Step
from modelviz.passes.regroup import depth_first, holding
from modelviz.passes.vocabulary import is_end
from modelviz.view.labels.names import own_name
from modelviz.view.labels.phrases import last_name
from modelviz.view.outline import Outline, Wishes
from modelviz.view.records import View

OPS = (NodeKind.OP, NodeKind.RANDOM, NodeKind.CONST)
"""The kinds whose title says what they do. Other titles are names."""
_MOST_ENDS = 4
_LONGEST_NAME = 28
"""A label may cut a longer name, and then another cannot take its place."""
_ROOM_FOR_A_NAME = "n" * 19

_Edges = list[tuple[Edge, Tone | None]]


class Neighbour(NamedTuple):
    """What an end of a part's picture stands for."""

    inside: str
    source: int | None
    """Which of the sources of the node `inside` it is. None for all that read that node."""


def short_name(item: Item) -> str:
    """What a label calls it."""
    is_path = item.kind in (NodeKind.PARAM, NodeKind.STATE, NodeKind.CONST)
    return last_name(item.title) if is_path else item.title


class Parts:
    """Each method takes time in proportion to the part, not the model."""

    def __init__(self, graph: Block, overlay: Overlay, numbers: dict[str, int]) -> None:
        self.graph, self.overlay, self.numbers = graph, overlay, numbers
        self.by_id = {item.id: item for item in depth_first([graph])}
        self._parents = parent_map(graph)
        self._entering: dict[str, _Edges] = defaultdict(list)
        self._leaving: dict[str, _Edges] = defaultdict(list)
        for edge in graph.edges:
            toned = edge, overlay.edges.get((edge.source, edge.target))
            self._entering[edge.target].append(toned)
            self._leaving[edge.source].append(toned)
        codes: dict[Hashable, int] = {}
        self._looks = {
            name: codes.setdefault((_look(item), *_overlaid(item, overlay)), len(codes))
            for name, item in self.by_id.items()
        }
        self._identities = {
            step.id: codes.setdefault(identity(step), len(codes)) for step in graph.all_nodes()
        }

    def sources(self, name: str) -> list[str]:
        return list(dict.fromkeys(edge.source for edge, _ in self._entering.get(name, ())))

    def members(self, part: Sequence[Item]) -> list[int]:
        return sorted(self.numbers[i.id] for i in depth_first(part) if i.id in self.numbers)

    def part_for(self, use: Item) -> list[Item]:
        """What one use of a box stands for, since a figure regroups the items of the graph."""
        if use.id in self.by_id:
            return [self.by_id[use.id]]
        inner = use if isinstance(use, Block) else use.layer
        return [own for item in inner.items() for own in self.part_for(item)] if inner else []

    def widened(self, part: list[Item]) -> list[Item]:
        """The module that holds these items and no others, if there is one, in their place."""
        parent = self._parents[part[0].id]
        is_all = len(part) == len(parent.nodes) + len(parent.subgraphs)
        is_all = is_all and all(self._parents[item.id] is parent for item in part)
        return [parent] if is_all and part[1:] and parent is not self.graph else part

    def signature(self, part: Sequence[Item], base: int) -> Hashable:
        """All that its picture shows, except for the numbers in names."""
        items = list(depth_first(part))
        inside = {item.id: place for place, item in enumerate(items)}
        outside: dict[str, int] = {}
        alike: dict[Hashable, int] = {}
        found: list[Hashable] = []
        for item in items:
            found += self._looks[item.id], self.numbers.get(item.id, base) - base
            # What folds, and what a fold is called, depends only on which of these are equal.
            keys = [item.title, *item.weights]
            own = [self._identities[item.id], item.part] if isinstance(item, Step) else []
            found.append(tuple(alike.setdefault(key, len(alike)) for key in (*keys, *own)))
            for edge, tone in self._entering.get(item.id, ()):
                if edge.source in inside:
                    found.append((inside[edge.source], edge.port, inside.get(edge.loop)))
                else:
                    found.append((outside.setdefault(edge.source, len(outside)), self._spec(edge)))
                found += tone, bool(edge.loop)
            leaving = self._leaving.get(item.id, ())
            found.append(frozenset((e.port, tone) for e, tone in leaving if e.target not in inside))
        return tuple(found)

    def view(self, part: Sequence[Item], folds: bool) -> tuple[View, Block, dict[str, Neighbour]]:
        """One level of it; the part with its inputs and outputs; and what each stands for."""
        if part[0] is self.graph:
            root = group_ends(self.graph)
            ends = {item.id for item in root.nodes if is_end(item)}
            outline = Outline(root, self.overlay, Wishes(folds=folds, is_literal=True))
            return one_level(outline, ends), root, {}
        root, overlay, neighbours = self._cut(part)
        only = {item.id for item in part if isinstance(item, Block) and not part[1:]}
        outline = Outline(root, overlay, Wishes(focus=only, folds=folds, is_literal=True))
        return one_level(outline, neighbours.keys()), root, neighbours

    def _spec(self, edge: Edge) -> Spec:
        source = self.by_id[edge.source]
        assert isinstance(source, Step)
        return source.output(edge.port)

    def _cut(self, part: Sequence[Item]) -> tuple[Block, Overlay, dict[str, Neighbour]]:
        """Unlike `focus`, it draws ends that do not depend on what the neighbours are."""
        path = part[0].path if isinstance(part[0], Block) else ""
        root = Block(_ROOM_FOR_A_NAME.ljust(len(path), "n"), id=self.graph.id)
        inside = dict.fromkeys(item.id for item in depth_first(part))
        edges: _Edges = []
        entering: dict[str, _Edges] = defaultdict(list)
        leaving: dict[str, _Edges] = defaultdict(list)
        for name in inside:
            for edge, tone in self._entering.get(name, ()):
                if edge.source not in inside:
                    entering[edge.source].append((edge, tone))
                else:  # A loop around the part now loops around the whole picture.
                    is_outer = edge.loop and edge.loop not in inside
                    edges.append((replace(edge, loop=root.id) if is_outer else edge, tone))
            for edge, tone in self._leaving.get(name, ()):
                if edge.target not in inside:
                    leaving[name].append((edge, tone))
        neighbours = {}
        for kind, groups in ((NodeKind.INPUT, entering), (NodeKind.OUTPUT, leaving)):
            for end, group in self._ends(kind, list(groups.values())):
                root.nodes.append(end)
                first = group[0][0]
                if kind == NodeKind.INPUT:
                    place = self.sources(first.target).index(first.source)
                    neighbours[end.id] = Neighbour(first.target, place)
                    for edge, tone in group:
                        port = end.outputs.index(self._spec(edge))
                        edges.append((replace(edge, source=end.id, port=port, loop=""), tone))
                else:
                    neighbours[end.id] = Neighbour(first.source, None)
                    edges += [(replace(e, target=end.id, loop=""), tone) for e, tone in group]
                if end.title != _ROOM_FOR_A_NAME:
                    neighbours[end.id] = Neighbour("", None)
        root = replace(holding(root, [*root.nodes, *part]), edges=list(dict(edges)))
        marks = {name: mark for name in inside if (mark := self.overlay.marks.get(name))}
        tones = {(edge.source, edge.target): tone for edge, tone in edges if tone}
        overlay = replace(self.overlay, marks=marks, edges=tones, notes=(), readings=None)
        return root, overlay, neighbours

    def _ends(self, kind: NodeKind, groups: list[_Edges]) -> Iterator[tuple[Step, _Edges]]:
        """One for each group of edges; but if there are many, the last takes all the rest."""
        titles = [_ROOM_FOR_A_NAME] * len(groups)
        if len(groups) > _MOST_ENDS:
            rest = groups[_MOST_ENDS - 1 :]
            groups = [*groups[: _MOST_ENDS - 1], [edge for group in rest for edge in group]]
            titles[_MOST_ENDS - 1] = f"{len(rest)} more {kind}s"
        for place, group in enumerate(groups):
            name, specs = f"{kind} {place}", tuple(dict.fromkeys(self._spec(e) for e, _ in group))
            order = -1 if kind == NodeKind.INPUT else 1 << 62
            yield Step(name, titles[place], kind, specs, order, covers=(name,)), group


def _look(item: Item) -> Hashable:
    """What a label may say of it."""
    name = short_name(item) if item.kind in OPS else _without_numbers(short_name(item))
    weights = ", ".join(map(last_name, item.weights))
    holder = own_name(item) if item.weights and isinstance(item, Step) else ""
    found: tuple[Hashable, ...] = (item.kind, name, item.outputs, item.sharing, item.tied_to)
    found += holder * (holder != weights), _without_numbers(weights), *item.weights.values()
    found += tuple(item.settings.items())
    if isinstance(item, Step):
        return *found, item.flops, item.error, item.source if item.error else ""
    sizes = len(item.nodes), len(item.subgraphs), item.repeat
    return *found, *sizes, item.type, item.type == item.title, item.method, *item.inputs.items()


def _overlaid(item: Item, overlay: Overlay) -> tuple[Hashable, ...]:
    """What the overlay adds to its label."""
    placed = overlay.distribution.weights if overlay.distribution else {}
    weights = (
        (n in overlay.frozen, n in placed and repr(placed[n].sharding)) for n in item.weights
    )
    return overlay.marks.get(item.id), *weights


def _without_numbers(name: str) -> str:
    """Unless a label would cut the name, as it does a long one and one such as `0.1`."""
    is_plain = len(name) <= _LONGEST_NAME and re.fullmatch(r"(?!\d+\.)[!-~]+(, [!-~]+)*", name)
    return re.sub("[0-9]+", "0", name) if is_plain else name
