"""The one graph that shows a diff: the new model, with what was removed put back in its place."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from modelviz.compare.comparison import Comparison
from modelviz.compare.detail import ChangeKind, Detail
from modelviz.compare.listing.change_list import change_text
from modelviz.compare.listing.changes import Change
from modelviz.ir.graph import OP_KINDS, Edge, Graph, Node
from modelviz.passes.records import Block, Step
from modelviz.passes.regroup import holding
from modelviz.view.model import Model
from modelviz.view.overlay import Listed, Mark, Overlay, Tone

ItemT = TypeVar("ItemT", Step, Block)

_NO_OPERAND = -1
"""Marks a line into an op that no longer reads it, so that idioms see the op as it is now."""
_MOST_NOTES = 4
"""The lines that a changed box has room for. The list of changes has them all."""
_OBVIOUS = ("activation", "op", "class")
"""Differences that a box need not name: `gelu → relu` says enough."""
_TONES = {ChangeKind.ADDED: Tone.ADDED, ChangeKind.REMOVED: Tone.REMOVED}


def merged(comparison: Comparison, changes: Sequence[Change], notes: tuple[str, ...]) -> Model:
    """Both versions as one model, under an overlay of the changes with these notes."""
    merger = _Merger(comparison)
    root = merger.block(comparison.new.graph, ChangeKind.KEPT)
    tones = dict(merger.edges())
    edges = {(edge.source, edge.target): tone for edge, tone in tones.items() if tone}
    listed = tuple(map(merger.listed, changes))
    overlay = Overlay(merger.marks, edges, notes=notes, changes=listed, is_diff=True)
    return Model(merger.traces(), replace(root, edges=list(tones)), overlay)


class _Merger:
    """Copies the items of both versions into one tree, and marks those that differ."""

    def __init__(self, comparison: Comparison) -> None:
        self.comparison, self.clock = comparison, itertools.count()
        self.marks: dict[str, Mark] = {}
        self.places: dict[tuple[Tone, str], list[str]] = defaultdict(list)
        """The ids of what is marked, by its tone and its path in the list of changes."""
        moved = comparison.alignment.moved
        self.moves = {(ChangeKind.ADDED, name): "moved here" for name in moved}
        self.moves |= {(ChangeKind.REMOVED, name): "moved away" for name in moved.values()}
        self.prefix = "old-"
        while any(name.startswith(self.prefix) for name in comparison.new.items):
            self.prefix += "-"

    def block(self, part: Block, change: ChangeKind) -> Block:
        marked = self.marked(part, change)
        is_kept = change in (ChangeKind.KEPT, ChangeKind.CHANGED)
        items = self.comparison.items(part) if is_kept else ((change, i) for i in part.items())
        return holding(
            marked,
            [self.block(i, c) if isinstance(i, Block) else self.marked(i, c) for c, i in items],
        )

    def marked(self, item: ItemT, change: ChangeKind) -> ItemT:
        version = self.comparison.old if change == ChangeKind.REMOVED else self.comparison.new
        path = version.path(item) if change else ""
        item = replace(item, order=next(self.clock))
        move = self.moves.get((change, item.id))
        notes: tuple[str, ...] = (move,) if move else ()
        if change == ChangeKind.CHANGED:
            notes = _notes(self.comparison.details[item.id])
        elif change == ChangeKind.REMOVED:
            item.id = self.prefix + item.id
            # They have no size here, so that the counts around them are the new version's.
            item.weights = {self.prefix + name: 0 for name in item.weights}
            if isinstance(item, Step):
                item.covers = tuple(self.prefix + name for name in item.covers)
        if change:
            self.marks[item.id] = Mark(Tone(change), notes)
            self.places[Tone(change), path].append(item.id)
        return item

    def listed(self, change: Change) -> Listed:
        tone = _TONES.get(change.kind, Tone.CHANGED)
        marked = Tone.ADDED if change.kind == ChangeKind.MOVED else tone
        ids = (name for path in dict.fromkeys(change.paths) for name in self.places[marked, path])
        return Listed(tone, change_text(change), tuple(ids))

    def traces(self) -> Graph:
        """Returns the new trace, with the old one's ops under new ids if anything was removed."""
        new, old, prefix = self.comparison.new.trace, self.comparison.old.trace, self.prefix
        if Tone.REMOVED not in {mark.tone for mark in self.marks.values()}:
            return new
        nodes = [
            replace(n, id=prefix + n.id, weights={prefix + k: v for k, v in n.weights.items()})
            for n in old.all_nodes()
        ]
        edges = [
            replace(e, source=prefix + e.source, target=prefix + e.target) for e in old.all_edges()
        ]
        return replace(new, subgraphs=[*new.subgraphs, Graph("old", nodes, edges, id=prefix)])

    def edges(self) -> Iterator[tuple[Edge, Tone | None]]:
        """Yields each edge with its tone: all new edges, and the old ones that were really lost.

        An edge that only had a layer put into it is not lost.
        """
        comparison, rewiring = self.comparison, self.comparison.rewiring
        new_ids, old_ids = comparison.alignment.new_ids, comparison.alignment.old_ids
        kept = {(edge.source, edge.target) for edge in comparison.new.graph.edges}
        for edge in comparison.new.graph.edges:
            ends = rewiring.new_ends[edge.source], rewiring.new_ends[edge.target]
            is_new = ends in rewiring.gained or not all(end in old_ids for end in ends)
            yield edge, Tone.ADDED if is_new else None
        for edge in comparison.old.graph.edges:
            ends = rewiring.old_ends[edge.source], rewiring.old_ends[edge.target]
            if ends in rewiring.lost or not all(end in new_ids for end in ends):
                source, target = self.node(ends[0], last=True), self.node(ends[1], last=False)
                loop = edge.loop and new_ids.get(edge.loop, self.prefix + edge.loop)
                if (source, target) not in kept:
                    operand = _NO_OPERAND if ends[1] in new_ids else 0
                    yield Edge(source, target, edge.port, loop, operand), Tone.REMOVED

    def node(self, end: str, last: bool) -> str:
        """Returns the id at which an old edge ends now: a whole layer's first or `last` op."""
        if end not in self.comparison.alignment.new_ids:
            return self.prefix + end
        item = self.comparison.new.items[self.comparison.alignment.new_ids[end]]
        if isinstance(item, Node):
            return item.id
        ops = [node for node in item.nodes if node.kind in OP_KINDS] or item.nodes
        return ops[-1 if last else 0].id


def _notes(details: list[Detail]) -> tuple[str, ...]:
    notes = [f"{d.before} → {d.after}" if d.what in _OBVIOUS else str(d) for d in details]
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES - 1 :] = [f"and {len(notes) - _MOST_NOTES + 1} more"]
    return tuple(notes)
