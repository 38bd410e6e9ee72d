"""The model as a table, from which the page's script makes every picture but the first.

It holds two trees, each depth first: the trace with all its ops, and the plain one with a step for
each expression. A diff has only the second. model.js in templates/explorer names the columns.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from modelviz.analysis.distribution import placement_of
from modelviz.explorer.facts import OPS, Facts
from modelviz.ir.graph import NodeKind
from modelviz.ir.traverse import parent_map
from modelviz.passes.equality.find_repeats import Repeats, hoist_constants
from modelviz.passes.records import Block, Item, Step
from modelviz.passes.regroup import depth_first
from modelviz.view.labels.phrases import last_name
from modelviz.view.model import Model

Row = list[Any]
_REQUIRED_COLUMNS = 3
"""An item's parent, facts and inputs. Empty columns after those are left out, to save bytes."""


class Tree:
    """Numbers a block and all within it, from `start` on."""

    def __init__(self, root: Block, start: int) -> None:
        self.root, self.parents = root, parent_map(root)
        self.by_id = {item.id: item for item in depth_first([root])}
        self.numbers = {name: number for number, name in enumerate(self.by_id, start)}


class Items:
    """A model's two trees, numbered one after the other. `raw` is None for a diff."""

    def __init__(self, model: Model) -> None:
        self._model, self._facts = model, Facts(model)
        self.raw = None if model.raw is model.simple else Tree(model.raw, 0)
        self.plain = Tree(hoist_constants(model.simple), len(self.raw.by_id) if self.raw else 0)
        self._weights: dict[str, int] = {}

    def data(self, folds: bool) -> dict[str, Any]:
        """Returns the tables for the page. Without `folds`, they list no neighbours that repeat."""
        facts = self._facts.of_tree(self.plain.root)
        rows: list[Row] = []
        if self.raw:  # A module has the same facts, however it is shown.
            blocks = {b.id: facts[b.id] for b in self.plain.root.walk()}
            rows += self._rows(self.raw, self._facts.of_tree(self.raw.root, blocks), None)
        rows += self._rows(self.plain, facts, self.raw)
        return {
            "items": rows,
            "facts": self._facts.records,
            "weights": self._weight_rows(),
            "runs": [*self._runs()] if folds else [],
        }

    def _rows(self, tree: Tree, facts: dict[str, int], raw: Tree | None) -> Iterator[Row]:
        numbers, inputs = tree.numbers, self._inputs(tree)
        for name, item in tree.by_id.items():
            parent = tree.parents.get(name)
            twin = raw.numbers.get(name) if raw else None
            covers = item.covers if raw and isinstance(item, Step) else ()
            row = [
                numbers[name] - numbers[parent.id] if parent else 0,
                facts[name],
                inputs.get(name, []) if isinstance(item, Step) else 0,
                [self._weights.setdefault(weight, len(self._weights)) for weight in item.weights],
                _names(item) if twin is None else twin,
                [raw.numbers[op] - (twin or 0) for op in covers] if raw and covers[1:] else [],
            ]
            while row[-1] == [] and len(row) > _REQUIRED_COLUMNS:
                row.pop()
            yield row

    def _inputs(self, tree: Tree) -> dict[str, list[int | Row]]:
        """Returns the edges into each step, by id. A usual one is only how far back it starts."""
        numbers, tones, found = tree.numbers, self._model.overlay.edges, defaultdict(list)
        for edge in tree.root.edges:
            back = numbers[edge.target] - numbers[edge.source]
            tone = tones.get((edge.source, edge.target))
            loop = numbers.get(edge.loop, numbers[tree.root.id]) if edge.loop else None
            is_usual = not (edge.port or edge.loop or tone)
            found[edge.target].append(back if is_usual else [back, edge.port, loop, tone])
        return found

    def _weight_rows(self) -> list[Row]:
        nodes = [node for node in self._model.traced.all_nodes() if node.kind == NodeKind.PARAM]
        specs = {name: node.output() for node in nodes for name in node.weights}
        items = (*nodes, *self.plain.by_id.values())
        sizes = {name: size for item in items for name, size in item.weights.items()}
        overlay, distribution = self._model.overlay, self._model.overlay.distribution
        placed = distribution.weights if distribution and distribution.has_devices else {}
        return [
            [name, last_name(name), sizes[name], specs.get(name, ""), int(name in overlay.frozen)]
            + ([placement_of(placed[name])] if name in placed else [])
            for name in self._weights
        ]

    def _runs(self) -> Iterator[Row]:
        """Yields a row for each run of equal neighbours. In a diff, their marks are equal too."""
        repeats = Repeats(self.plain.root, self._model.overlay.marks)
        for block in self.plain.root.walk():
            items = block.items()
            for run in repeats.runs(items) if items[1:] else ():
                first = self.plain.numbers[items[run.start].id]
                yield [first, run.period, run.copies, not run.carried]


def _names(item: Item) -> list[str]:
    """Returns an item's name and path. An op has neither, since its facts say what it does."""
    if isinstance(item, Block):
        return [item.title, item.path]
    if item.kind in OPS:
        return []
    is_path = item.kind in (NodeKind.PARAM, NodeKind.STATE)
    return [last_name(item.title) if is_path else item.title, item.title]
