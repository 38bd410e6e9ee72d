"""One side of a comparison: a simplified model, indexed for the questions that a diff asks."""

from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter

from modelviz.ir.facts import OPTIMIZER
from modelviz.ir.graph import Edge, Graph, GraphKind, Node, NodeKind, Transform
from modelviz.ir.measure import frozen_weights
from modelviz.ir.specs import Spec
from modelviz.ir.traverse import ancestors, parent_map, predecessors, successors
from modelviz.passes.equality.sameness import hidden_writes, is_constant
from modelviz.passes.pipeline import simplified
from modelviz.passes.records import Block, Item, Step
from modelviz.passes.vocabulary import has_ordered_operands, is_call, is_transform

_ARITHMETIC = {"add", "sub", "subtract", "mul", "multiply", "div", "divide", "true_divide", "pow"}
_ARITHMETIC |= {"power", "max", "maximum", "min", "minimum", "gt", "ge", "lt", "le", "eq", "ne"}
_STEPS_TO_SOFTMAX = 4
"""A padding mask, a bias or a scale may come between a mask and its softmax."""


class Version:
    def __init__(self, traced: Graph) -> None:
        self.trace, self.graph = traced, simplified(traced)
        self.parents = parent_map(self.graph)
        self.nodes = {node.id: node for node in self.graph.all_nodes()}
        self.items: dict[str, Item] = {part.id: part for part in self.graph.walk()}
        self.items |= self.nodes
        self.weight_specs = {
            name: node.output() for node in traced.all_nodes() for name in node.weights
        }
        self.made_with, self.frozen = traced.made_with, frozen_weights(traced)
        self.traced = {node.id: node for node in traced.all_nodes()}
        self._traced_sources = predecessors(sorted(traced.all_edges(), key=attrgetter("operand")))
        self._shown = {
            name for step in self.nodes.values() if not is_constant(step) for name in step.covers
        }
        self._writes = hidden_writes(self.graph, traced)
        self._readers = successors(self.graph.edges)
        self.entering: dict[str, list[Edge]] = defaultdict(list)
        self.reads: dict[str, set[str]] = defaultdict(set)
        """For each item, the nodes outside it that it reads, other than round a loop."""
        self.results: set[str] = set()
        """The items that something outside their parent reads."""
        for edge in self.graph.edges:
            self.entering[edge.target].append(edge)
            if not edge.loop and edge.source != edge.target:
                sources, targets = self.apart(edge.source, edge.target)
                self.results.update(sources[:-1])
                for target in targets:
                    self.reads[target].add(edge.source)

    def apart(self, first: str, second: str) -> tuple[list[str], list[str]]:
        """Returns, for each of two ids, itself and the subgraphs around it that do not hold the
        other.

        Both lists go from the inside out.
        """
        one, other = (
            [name, *(g.id for g in ancestors(name, self.parents))] for name in (first, second)
        )
        while one[1:] and other[1:] and one[-1] == other[-1]:
            del one[-1], other[-1]
        return one, other

    def given(self, item: Item) -> list[Spec]:
        """The specs of what flows into an item."""
        if isinstance(item, Block):
            return [spec for name in self.reads[item.id] for spec in self.nodes[name].outputs]
        edges = self.entering[item.id]
        return [spec for e in edges for spec in self.nodes[e.source].outputs[e.port :][:1]]

    def ops_behind(self, steps: Sequence[Step]) -> list[Node]:
        """The traced nodes that steps stand for, with the hidden ones and constants before them."""
        found = [name for step in steps for name in step.covers]
        found += [name for step in steps for name in self._writes.get(step.id, ())]
        seen = set(found)
        for name in found:
            fresh = {s for s in self._traced_sources[name] if s not in self._shown} - seen
            found += fresh
            seen |= fresh
        return sorted((self.traced[name] for name in found), key=lambda op: (op.order, op.id))

    def weights_read(self, step: Step) -> list[str]:
        """The names of a step's parameters, in the order of its ops and their operands."""
        found = []
        for op in self.ops_behind([step]):
            names = [name for s in self._traced_sources[op.id] for name in self.traced[s].weights]
            found += names if has_ordered_operands(op) else sorted(names)
        return found

    def is_attention(self, step: Step) -> bool:
        """Whether a step is a fused attention, or one of the last before a softmax."""
        near = [step]
        for _ in range(_STEPS_TO_SOFTMAX):
            if any("attention" in other.title or other.title == "softmax" for other in near):
                return True
            near = [self.nodes[name] for other in near for name in self._readers[other.id]]
        return False

    def rounds(self, item: Item) -> list[int]:
        """The lengths of the scans around an item, outermost first."""
        outer = ancestors(item.id, self.parents)[::-1]
        return [part.repeat for part in outer if is_transform(part, Transform.SCAN)]

    def settings(self, item: Item) -> dict[str, str]:
        """An item's settings, but for the numbers in a library function, which releases change."""
        if isinstance(item, Block) or item.title in _ARITHMETIC:
            return item.settings
        if item.title == "gelu" and item.covers[1:]:  # One name for two functions.
            is_tanh = any(self.traced[name].title == "tanh" for name in item.covers)
            return {"approximation": "tanh"} if is_tanh else {}
        return {name: text for name, text in item.settings.items() if name not in ("left", "right")}

    def path(self, item: Item) -> str:
        """Returns a module's path or, for an op, its module's path and its own name."""
        if isinstance(item, Block) and is_call(item) and item.path:
            return item.path + f".{item.method}" * (
                bool(item.method) and item.kind == GraphKind.MODULE
            )
        if isinstance(item, Step) and item.kind in (
            NodeKind.INPUT,
            NodeKind.OUTPUT,
            NodeKind.PARAM,
            NodeKind.STATE,
        ):
            return item.title
        name = item.facts.get(OPTIMIZER, item.title) if isinstance(item, Step) else item.title
        if isinstance(item, Step) and item.weights:
            name += f"({max(item.weights, key=item.weights.__getitem__)})"
        place = next((part.path for part in ancestors(item.id, self.parents) if part.path), "")
        return f"{place}/{name}" if place else name


def is_model_itself(item: Item) -> bool:
    """Whether it is the target itself, whose name and class are no part of the architecture."""
    return (
        isinstance(item, Block)
        and item.kind in (GraphKind.ROOT, GraphKind.MODULE)
        and not item.path
    )
