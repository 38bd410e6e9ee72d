"""A simplified trace, indexed for matching."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby
from operator import attrgetter

from modelviz.ir.graph import Edge, Graph, Node, NodeKind, Transform
from modelviz.ir.specs import NO_SPEC, Spec
from modelviz.ir.traverse import of_kind, predecessors, reach, successors
from modelviz.passes.matching.op_names import CUTS, JOINS, MOMENTS
from modelviz.passes.matching.passive import main_op, passive_steps
from modelviz.passes.matching.tree import Tree
from modelviz.passes.matching.units import Unit, Value
from modelviz.passes.records import Block, Step
from modelviz.passes.vocabulary import SMALL_MODEL, is_transform, stem

_TRIFLE = 1e-5
"""A norm that leads to no output is drawn, as it may be a mistake, unless it has less than this
share of the parameters: a large model often reads a pretrained tower below its top."""


class Net:
    """The units of a model, the tree in which they are regrouped, and the trace behind them."""

    def __init__(self, simple: Block, traced: Graph, cuts_calls: bool = False) -> None:
        self.cuts_calls = cuts_calls
        """Whether a call may give way to an idiom that ends within it."""
        self.edges, self.may_lack_edges = simple.edges, bool(traced.remark)
        self.trace = traced
        self.steps = {step.id: step for step in sorted(simple.all_nodes(), key=attrgetter("order"))}
        self.before, self.after = predecessors(self.edges), successors(self.edges)
        self.into: dict[str, list[Edge]] = defaultdict(list)
        for edge in [edge for edge in self.edges if edge.operand >= 0]:  # Not what a diff removed.
            self.into[edge.target].append(edge)
        self.traced = {node.id: node for node in traced.all_nodes()}
        self.traced_into: dict[str, list[Edge]] = defaultdict(list)
        for edge in sorted(traced.all_edges(), key=attrgetter("operand")):
            self.traced_into[edge.target].append(edge)
        params = of_kind(self.traced.values(), NodeKind.PARAM)
        self.weights = {name: node.output() for node in params for name in node.weights}

        ops = {name: self.ops_of(step) for name, step in self.steps.items()}
        op = {name: main_op(step, ops[name]) for name, step in self.steps.items()}
        self.passive = passive_steps(self.steps, op, self.into)
        late = (b for b in simple.walk() if is_transform(b, Transform.BACKWARD, Transform.UPDATE))
        self.late = {step.id for block in late for step in block.all_nodes()}
        """The steps of a backward pass or an update, whose ops are not layers."""
        self.fed = self._fed()
        """The steps that depend on an input."""
        # What a layer makes of learned tokens, such as a detector's queries, is data as well.
        tokens = (
            s.id
            for s in self.steps.values()
            if s.kind == NodeKind.PARAM or (s.weights and s.title in ("tile", "repeat"))
        )
        readers = (self.steps[name] for name in reach(tokens, self.after) - self.fed)
        layers = [s.id for s in self.steps.values() if s.weights and s.title == "linear"]
        layers += (s.id for s in readers if s.weights and (s.flops or s.title.endswith("_norm")))
        means = (step.id for step in self.steps.values() if step.title in MOMENTS)
        layers += (
            name
            for mean in means
            for name in self.before[mean]
            if self.steps[name].kind == NodeKind.PARAM
        )
        self.live = self.fed | reach((name for name in layers if name not in self.fed), self.after)
        self.needed = _with_ends_of_stacks(simple, self._needed()) | self.late
        self.learned = reach((s.id for s in self.steps.values() if s.weights), self.after)
        self.side: set[str] = set()
        """The steps to leave out. An idiom adds any it speaks for, as "shifted" for a roll."""
        self.masks: set[tuple[str, str]] = set()
        """Each mask or bias of an attention, as the step that made it and one that reads it."""
        story = (self.live | self.learned) & self.needed
        self.tree = Tree(simple, story - self.passive)
        updates = (b for b in simple.walk() if is_transform(b, Transform.UPDATE))
        # To the layers of a later forward pass, the results of an update are weights.
        data = self.live - {step.id for block in updates for step in block.all_nodes()}
        self.units = {
            name: Unit([step], op[name], ops[name], rank, name in data, name in self.learned)
            for rank, (name, step) in enumerate(self.steps.items())
            if name not in self.passive and name in self.needed
        }
        for name, unit in self.units.items():
            unit.operands = list(self._operands(unit.step))
            for value in unit.operands if name not in self.late else ():
                value.origin.users.append(unit)

    @cached_property
    def averaged(self) -> set[str]:
        """The traced ops that lead to a stored state at its own size, as a batch's mean does."""
        found = {node.id for node in of_kind(self.traced.values(), NodeKind.STATE)}
        todo = list(found)
        for name in todo:
            size = self.traced[name].output().size
            given = (self.traced[edge.source] for edge in self.traced_into[name])
            fresh = {op.id for op in given if op.output().size == size and not op.flops} - found
            found |= fresh
            todo += fresh
        return found

    @cached_property
    def is_small(self) -> bool:
        """Whether it is drawn as it is written. Ask only once its layers have been recognised."""
        return len(self.current()) < SMALL_MODEL

    def ops_of(self, step: Step) -> list[Node]:
        """The traced ops that a step covers."""
        return [self.traced[name] for name in step.covers if name in self.traced] or [step]

    def given(self, op: Node) -> list[Spec]:
        """The shapes of a traced op's operands."""
        return [self.traced[e.source].output(e.port) for e in self.traced_into[op.id]] or [NO_SPEC]

    def weight(self, unit: Unit) -> Spec:
        """The shape of a unit's parameter that has the most axes."""
        specs = (self.weights.get(name, NO_SPEC) for step in unit.steps for name in step.weights)
        return max(specs, key=lambda spec: (len(spec.shape), spec.size), default=NO_SPEC)

    def current(self) -> list[Unit]:
        """The units of the forward pass as they now are, in the order in which they end."""
        found = {unit.outermost for name, unit in self.units.items() if name not in self.late}
        return sorted(found, key=attrgetter("rank"))

    def _fed(self) -> set[str]:
        starts = of_kind(self.steps.values(), NodeKind.INPUT, NodeKind.RANDOM)
        if not any(step.kind == NodeKind.INPUT for step in starts):  # It makes its own data.
            starts += [s for s in self.steps.values() if s.kind in (NodeKind.OP, NodeKind.CONST)]
            starts = [s for s in starts if not (s.weights and s.flops == 0 and self.after[s.id])]
        return reach((step.id for step in starts), self.after)

    def _needed(self) -> set[str]:
        """All but dead ends. Of a model that failed or returns nothing, every step may matter."""
        steps = self.steps.values()
        if any(s.error for s in steps) or not any(s.kind == NodeKind.OUTPUT for s in steps):
            return set(self.steps)
        ends = (NodeKind.INPUT, NodeKind.OUTPUT)
        least = _TRIFLE * sum(spec.size for spec in self.weights.values()) * self.cuts_calls
        layers = (s for s in steps if s.weights and s.id in self.live)
        work = [s for s in steps if s.flops != 0]
        work += (s for s in layers if sum(s.weights.values()) >= least)
        return reach((s.id for s in (*work, *(s for s in steps if s.kind in ends))), self.before)

    def _operands(self, step: Step) -> Iterator[Value]:
        for first in self._edges_into(step.id):
            spec, seen = self.steps[first.source].output(first.port), set()
            via: list[Step] = []
            part: list[tuple[str, int]] = []
            todo = [first]
            while todo:
                edge = todo.pop()
                if edge.source in self.units:
                    yield Value(self.units[edge.source], edge.port, spec, tuple(via), tuple(part))
                elif edge.source not in seen:
                    seen.add(edge.source)
                    via.append(self.steps[edge.source])
                    part += [(edge.source, edge.port)] * (via[-1].title in CUTS)
                    before = self._edges_into(edge.source)  # The parts of a join are of one array.
                    todo += before[:1] if via[-1].title in JOINS else reversed(before)

    def _edges_into(self, name: str) -> list[Edge]:
        """A loop's carry has two edges, for its first value and for the later ones. One will do."""
        if len(edges := self.into[name]) < 2:
            return edges
        return [
            edge
            for last, edge in zip([None, *edges], edges, strict=False)
            if not (edge.loop and last and not self.tree.holds(edge.loop, last.source))
        ]


def _with_ends_of_stacks(root: Block, needed: set[str]) -> set[str]:
    """The last of a stack is drawn like the block before it, even if one of its results is idle."""
    for block in root.walk():
        for kind, calls in groupby(block.subgraphs, attrgetter("type")):
            steps = [[*call.all_nodes()] for call in [*calls][-2:] if kind]
            if steps[1:] and len({tuple(stem(step.title) for step in call) for call in steps}) == 1:
                needed |= {last.id for one, last in zip(*steps, strict=True) if one.id in needed}
    return needed
