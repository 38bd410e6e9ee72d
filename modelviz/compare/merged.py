"""The one graph that shows a diff: the new model, with what was removed put back in its place."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import TypeVar

from modelviz.compare.detail import Detail
from modelviz.compare.findings import Findings
from modelviz.ir.graph import Edge, Graph, Node, NodeKind
from modelviz.ir.traverse import holding

ItemT = TypeVar("ItemT", Node, Graph)

_MOST_NOTES = 4
_OBVIOUS = ("activation", "op", "class")


def merged(findings: Findings, notes: tuple[str, ...]) -> Graph:
    """A simplified graph in which each item and edge has its `change`."""
    merger = _Merger(findings)
    root = merger.graph(findings.new.graph, "")
    return replace(root, edges=list(dict.fromkeys(merger.edges())), change="changed", notes=notes)


class _Merger:
    def __init__(self, findings: Findings) -> None:
        self.findings, self.clock = findings, itertools.count()
        moved = findings.alignment.moved
        self.moves = {("added", name): "moved here" for name in moved}
        self.moves |= {("removed", name): "moved away" for name in moved.values()}
        self.prefix = "old-"
        while any(name.startswith(self.prefix) for name in findings.new.items):
            self.prefix += "-"

    def graph(self, part: Graph, change: str) -> Graph:
        marked = self.marked(part, change)
        is_kept = change in ("", "changed")
        items = self.findings.items(part) if is_kept else ((change, i) for i in part.items())
        return holding(
            marked,
            [
                self.graph(i, mark) if isinstance(i, Graph) else self.marked(i, mark)
                for mark, i in items
            ],
        )

    def marked(self, item: ItemT, change: str) -> ItemT:
        item = replace(item, change=change, order=next(self.clock))
        if (change, item.id) in self.moves:
            item.notes = (self.moves[change, item.id],)
        if change == "changed":
            item.notes = _notes(self.findings.details[item.id])
        elif change == "removed":
            item.id = self.prefix + item.id
        if isinstance(item, Node):
            item.covers = (item.id,)
        return item

    def edges(self) -> Iterator[Edge]:
        """All new edges, and the old ones that tell something: not one that a layer went into."""
        findings, rewiring = self.findings, self.findings.rewiring
        twins, origins = findings.alignment.twins, findings.alignment.origins
        for edge in findings.new.graph.edges:
            ends = rewiring.new_ends[edge.source], rewiring.new_ends[edge.target]
            is_new = ends in rewiring.gained or not all(end in origins for end in ends)
            yield replace(edge, change="added") if is_new else edge
        for edge in findings.old.graph.edges:
            ends = rewiring.old_ends[edge.source], rewiring.old_ends[edge.target]
            if ends in rewiring.lost or not all(end in twins for end in ends):
                source, target = self.node(ends[0], last=True), self.node(ends[1], last=False)
                loop = edge.loop and twins.get(edge.loop, self.prefix + edge.loop)
                yield Edge(source, target, edge.port, loop, change="removed")

    def node(self, end: str, last: bool) -> str:
        """Where an old edge ends now. In a layer that is compared whole, its first or last op."""
        if end not in self.findings.alignment.twins:
            return self.prefix + end
        item = self.findings.new.items[self.findings.alignment.twins[end]]
        if isinstance(item, Node):
            return item.id
        ops = [
            node for node in item.nodes if node.kind in (NodeKind.OP, NodeKind.RANDOM)
        ] or item.nodes
        return ops[-1 if last else 0].id


def _notes(details: list[Detail]) -> tuple[str, ...]:
    notes = [f"{d.before} → {d.after}" if d.what in _OBVIOUS else str(d) for d in details]
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES - 1 :] = [f"and {len(notes) - _MOST_NOTES + 1} more"]
    return tuple(notes)
