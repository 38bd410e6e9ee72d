"""What is to be drawn, before it has a place: names, labels, sizes and lines."""

from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

from modelviz.emit.paint import share_text
from modelviz.emit.spine import chains
from modelviz.ir.graph import Edge, Graph
from modelviz.ir.traverse import around, homes
from modelviz.passes.vocabulary import is_backward
from modelviz.views import geometry
from modelviz.views.heat import heat
from modelviz.views.labels import Label, labels


class Line(NamedTuple):
    """The edges between two boxes, drawn as one."""

    source: str
    target: str
    style: str
    """plain; loop; saved, for an activation that is kept for the gradient; added or removed."""
    is_loop: bool
    weight: int
    specs: tuple[str, ...]


class Plan:
    """Nodes are named n0, n1, ... in the order of `picture.all_nodes()`, and subgraphs
    cluster_1, cluster_2, ... in the order of `picture.walk()`."""

    def __init__(self, picture: Graph, direction: str = "TB", color_by: str | None = None) -> None:
        self.picture, self.direction = picture, direction
        self.heat = heat(picture, color_by) if color_by else None
        self.nodes = {node.id: node for node in picture.all_nodes()}
        self.home = homes(picture)
        self.names = {name: f"n{i}" for i, name in enumerate(self.nodes)}
        self.names |= {part.id: f"cluster_{i}" for i, part in enumerate(picture.walk())}
        self.labels = {name: self._with_share(name, text) for name, text in labels(picture).items()}
        self.sizes = geometry.sizes(self.labels)
        if self.heat:  # Room for the legend.
            width, height = self.sizes[picture.id]
            self.sizes[picture.id] = max(width, 220), height + 32
        paths = chains(picture)
        self.groups = {node: i for i, chain in enumerate(paths) for node in chain}
        self.lines = self._lines({pair for chain in paths for pair in pairwise(chain)})

    def _with_share(self, name: str, label: Label) -> Label:
        share = share_text(self.heat, name) if self.heat and label.form != "circle" else ""
        return label._replace(title=f"{label.title} · {share}") if share else label

    def _lines(self, straight: set[tuple[str, str]]) -> list[Line]:
        gradients = {name for name in self.nodes if any(map(is_backward, around(name, self.home)))}
        bundles: dict[tuple[str, str, bool, str], list[Edge]] = defaultdict(list)
        for edge in self.picture.edges:
            if not edge.implied:
                bundles[edge.source, edge.target, bool(edge.loop), edge.change].append(edge)
        lines = []
        for (source, target, is_loop, change), edges in bundles.items():
            weight = 1
            if (source, target) in straight and not is_loop:
                weight = 60 if self.groups[source] else 100
            is_saved = weight < 100 and target in gradients and source not in gradients
            style = change or ("loop" if is_loop else "saved" if is_saved else "plain")
            specs = [spec for e in edges for spec in self.nodes[source].outputs[e.port :][:1]]
            lines.append(Line(source, target, style, is_loop, weight, tuple(specs)))
        return lines
