"""A jaxpr as steps to run, each with its place in the trace."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from jax.extend import core

from modelviz.capture.jax import internals, versions
from modelviz.capture.jax.jaxpr.expressions import Expression
from modelviz.capture.jax.jaxpr.subgraphs import Place
from modelviz.capture.jax.jaxpr.values import Leaf, Value
from modelviz.capture.jax.jaxpr.walker import Walker
from modelviz.capture.jax.recording.recorder import JaxRecorder, Mark, MarkRole
from modelviz.ir.facts import OPTIMIZER
from modelviz.ir.graph import Edge, Graph, GraphKind, Node, NodeKind, Transform
from modelviz.ir.traverse import predecessors, reach

CUSTOM_RULES = frozenset({"custom_jvp_call", "custom_vjp_call", "custom_vjp_call_jaxpr"})
_OPENED = CUSTOM_RULES | {*versions.JIT, "closed_call", "core_call", "checkpoint", "remat2"}
_OPENED |= {"scan", "while", "cond"}
"""Any other equation that holds a jaxpr, such as a Pallas kernel, runs as one op."""
ON_DEVICES = {"shard_map": "shard_map", versions.PMAP: "pmap"}
"""With what a user calls them. Their gradient is taken as one op's, and older JAX runs them so."""
_ENDS = (MarkRole.RESULT, MarkRole.LOSS)


@dataclass(eq=False)
class Step:
    equation: Any
    value: Value = field(default_factory=Value)
    """What the walker made of its first result."""
    bodies: list["Body"] = field(default_factory=list)
    mark: Mark | None = None
    call: str = ""
    """The id of the subgraph whose result it marks."""
    dead: list[Any] = field(default_factory=list)
    """The variables that nothing reads after it."""

    @property
    def name(self) -> str:
        return self.equation.primitive.name

    @property
    def node(self) -> Node | None:
        return self.value.port.node if self.value.port else None


@dataclass(eq=False)
class Body:
    jaxpr: Any
    constants: list[tuple[Any, Value]]
    steps: list[Step]
    is_drawn: bool
    """False within a library function, whose loops have no subgraph and so no rounds."""

    def walk(self) -> Iterator[Step]:
        for step in self.steps:
            yield step
            for body in step.bodies:
                yield from body.walk()

    def length(self) -> int:
        """How many steps a run takes, with one trip of each while loop."""
        return sum(
            1 + step.equation.params.get("length", 1) * sum(b.length() for b in step.bodies)
            for step in self.steps
        )


class Planner(Walker):
    """Walks as for any trace, and notes what became of each equation."""

    def __init__(self, title: str, recorder: JaxRecorder, leaves: list[Leaf]) -> None:
        super().__init__(title, recorder, leaves)
        self.given, self.unopened = leaves, dict[str, None]()
        self._bodies: list[Body] = []
        self._steps: list[Step] = []

    def plan(self) -> "Plan":
        return Plan(self._bodies[0], self.given, self.builder.root, [*self.unopened])

    def jaxpr(
        self, closed: Any, operands: Sequence[Value], place: Place, within: Expression | None = None
    ) -> list[Value]:
        outer, self._steps = self._steps, []
        results = super().jaxpr(closed, operands, place, within)
        jaxpr = getattr(closed, "jaxpr", closed)
        pairs = zip(getattr(closed, "consts", ()), jaxpr.constvars, strict=True)
        constants = [(array, self.leaves.constant(array, name.aval)) for array, name in pairs]
        _note_last_uses(self._steps, jaxpr.outvars)
        self._bodies.append(Body(jaxpr, constants, self._steps, within is None))
        self._steps = outer
        return results

    def equation(
        self, equation: Any, operands: list[Value], place: Place, within: Expression | None
    ) -> list[Value]:
        outer, self._bodies = self._bodies, []
        results = super().equation(equation, operands, place, within)
        step = Step(equation, results[0] if results else Value())
        step.mark = self._recorder.marks.get(internals.checkpoint_name_of(equation))
        if step.mark and step.mark.role == MarkRole.RESULT:
            step.call = self._subgraphs.find(
                place, internals.scopes_of(equation), equation
            ).graph.id
        if step.name in _OPENED or versions.runs_eagerly(equation):
            step.bodies = self._bodies
        elif self._bodies:
            self.unopened[ON_DEVICES.get(step.name, step.name)] = None
        self._steps.append(step)
        self._bodies = outer
        return results


def _note_last_uses(steps: list[Step], results: Sequence[Any]) -> None:
    needed = {atom for atom in results if not isinstance(atom, core.Literal)}
    for step in reversed(steps):
        atoms = (*step.equation.invars, *step.equation.outvars)
        step.dead = [*{atom for atom in atoms if not isinstance(atom, core.Literal)} - needed]
        needed.update(step.dead)


@dataclass
class Plan:
    body: Body
    given: list[Leaf]
    graph: Graph
    unopened: list[str]

    def node_of(self, value: Value) -> Node | None:
        """The node of an op, or of a leaf or its cast where that is first read."""
        if value.port or not value.leaf:
            return value.port.node if value.port else None
        uses = sorted(value.leaf.uses, key=lambda use: use[1] is not value.cast)
        if not uses:
            return None
        _, cast, reader, operand = uses[0]
        node = self._nodes[self._into[reader.id, operand].source]
        while cast and cast is not value.cast:
            node, cast = self._nodes[self._into[node.id, 0].source], cast.before
        return node

    def weight_name(self, leaf: Leaf | None) -> str:
        """Empty unless the leaf is a parameter that something reads."""
        node = leaf and leaf.kind == NodeKind.PARAM and self.node_of(Value(leaf=leaf))
        return next(iter(node.weights), "") if node else ""

    @cached_property
    def calls_ending_at(self) -> dict[str, list[str]]:
        """By node: the calls that return it, but have no mark to say so.

        That is so for a jitted function between modules, and where a transform drops the mark.
        """
        marked = {step.call for step in self.body.walk()}
        unmarked = (part for part in self.graph.walk() if part.outputs and part.id not in marked)
        found = defaultdict(list)
        for call in unmarked:
            spec = next((s for s in call.outputs if not s.is_discrete), call.outputs[0])
            inside = {node.id: node for node in call.all_nodes() if node.kind == NodeKind.OP}
            alike = [node for node in inside.values() if node.output() == spec]
            leaving = [n for n in alike if any(r.id not in inside for r in self._readers[n.id])]
            if len(leaving) == 1 == call.outputs.count(spec):  # Else we cannot tell which it is.
                found[leaving[0].id].append(call.id)
        return found

    @cached_property
    def worth_measuring(self) -> set[str]:
        """The ops that end an expression on the way forward, other than within a single layer.

        Measuring each op of a layer would take longer than running them, and its own result is
        measured anyway.
        """
        found = set(self.calls_ending_at)
        for part in self.graph.walk():
            for node in () if _is_layer(part) else part.nodes:
                if any(reader.call_id != node.call_id for reader in self._readers[node.id]):
                    found.add(node.id)
        return found

    @cached_property
    def _nodes(self) -> dict[str, Node]:
        return {node.id: node for node in self.graph.all_nodes()}

    @cached_property
    def _into(self) -> dict[tuple[str, int], Edge]:
        return {(edge.target, edge.operand): edge for edge in self.graph.all_edges()}

    @cached_property
    def _readers(self) -> defaultdict[str, list[Node]]:
        """Those on the way forward. An op that only prepares a gradient has none, and is none."""
        passes = filter(_is_backward, self.graph.walk())
        late = {node.id for part in passes for node in part.all_nodes()}
        late.update(node.id for node in self._nodes.values() if OPTIMIZER in node.facts)
        edges = [e for e in self.graph.all_edges() if late.isdisjoint((e.source, e.target))]
        marked = (s.node for s in self.body.walk() if s.mark and s.mark.role in _ENDS)
        ends = [*(n for n in self.graph.nodes if n.kind == NodeKind.OUTPUT), *filter(None, marked)]
        needed = reach((end.id for end in ends), predecessors(edges))
        found = defaultdict[str, list[Node]](list)
        for edge in edges:
            found[edge.source] += [self._nodes[edge.target]] * (edge.target in needed)
        return found


def _is_layer(part: Graph) -> bool:
    """A call with at most one product. It may call what only keeps state, as a moving average."""
    is_call = part.kind in (GraphKind.MODULE, GraphKind.FUNCTION)
    is_innermost = all(
        not inner.params and any(node.kind == NodeKind.STATE for node in inner.nodes)
        for inner in part.subgraphs
    )
    return is_call and is_innermost and sum(node.flops != 0 for node in part.nodes) < 2


def _is_backward(part: Graph) -> bool:
    return (part.kind, part.type) == (GraphKind.TRANSFORM, Transform.BACKWARD)
