"""The notes taken during a run, and the graph that they make."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from modelviz.capture.builder import Builder, Port
from modelviz.ir.graph import Graph, Node, NodeKind


@dataclass(eq=False, slots=True)
class Scope:
    """One call."""

    graph: Graph
    parent: "Scope | None"


@dataclass(eq=False, slots=True)
class Step:
    """An op or, without a scope, a tensor from outside: an input, parameter, buffer or constant."""

    title: str
    kind: str
    scope: Scope | None = None
    sources: list["Source"] = field(default_factory=list)
    fields: dict[str, Any] = field(default_factory=dict)
    """The rest of its `Node`."""
    varies: bool = False
    """Whether it depends on an input or a parameter."""
    used: bool = False


class Source(NamedTuple):
    step: Step
    number: int = 0


def mark_used(steps: list[Step]) -> list[Step]:
    """The steps worth a node: all but constants that nothing reads, such as a batch counter."""
    for step in reversed(steps):
        step.used |= step.varies or step.kind == NodeKind.OUTPUT or "error" in step.fields
        if step.used:
            for source in step.sources:
                source.step.used = True
    return [step for step in steps if step.used]


class Assembly:
    """Turns steps into nodes. A call gets its subgraph with the first node that it holds."""

    def __init__(self, title: str, root: Scope) -> None:
        self.builder = Builder(title)
        self._graphs = {root: self.builder.root}
        self._nodes: dict[Step | tuple[Step, str], Node] = {}

    def has(self, scope: Scope) -> bool:
        return scope in self._graphs

    def add(self, step: Step, scope: Scope) -> Node:
        graph = self._graph(scope)
        ports = [Port(self._source(source, graph), number) for source, number in step.sources]
        node = self.builder.node(graph, step.title, ports, kind=step.kind, **step.fields)
        self._nodes[step] = node
        return node

    def _source(self, step: Step, graph: Graph) -> Node:
        if step in self._nodes:
            return self._nodes[step]
        key = step, graph.id
        if key not in self._nodes:
            self._nodes[key] = self.builder.node(graph, step.title, kind=step.kind, **step.fields)
        return self._nodes[key]

    def _graph(self, scope: Scope) -> Graph:
        missing = []
        while scope not in self._graphs and scope.parent:
            missing.append(scope)
            scope = scope.parent
        graph = self._graphs[scope]
        for scope in reversed(missing):
            graph = self._graphs[scope] = self.builder.subgraph(graph, scope.graph)
        return graph
