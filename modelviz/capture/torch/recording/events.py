"""The events that a run records, and how they are put together into a graph."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from modelviz.capture.builder import Builder, Port
from modelviz.ir.graph import Graph, Node, NodeKind


class Scope(Struct, eq=False):
    """One call of a module or function, under which events are filed."""

    graph: Graph
    parent: "Scope | None"


class Event(Struct, eq=False):
    """An op or, without a scope, a tensor from outside: an input, parameter, buffer or constant."""

    title: str
    kind: NodeKind
    scope: Scope | None = None
    sources: list["Source"] = []
    fields: dict[str, Any] = {}
    """The rest of its `Node`."""
    varies: bool = False
    """Whether it depends on an input or a parameter."""
    is_optional: bool = False
    """Whether it gets a node only if something reads it, although it varies."""
    used: bool = False
    rule_operands: Sequence["Source"] = ()
    """What went into the autograd Function in whose `forward` it runs."""


class Source(NamedTuple):
    """One output of an event."""

    event: Event
    number: int = 0


def mark_used(events: list[Event]) -> list[Event]:
    """Returns the events that get a node: all but constants that nothing reads."""
    for event in reversed(events):
        is_end = event.kind == NodeKind.OUTPUT or "error" in event.fields
        event.used |= is_end or (event.varies and not event.is_optional)
        if event.used:
            for source in event.sources:
                source.event.used = True
    return [event for event in events if event.used]


class GraphAssembly:
    """Turns events into nodes. A call gets its subgraph with the first node that it holds."""

    def __init__(self, title: str, root: Scope) -> None:
        self.builder = Builder(title)
        self._graphs = {root: self.builder.root}
        self._nodes: dict[Event | tuple[Event, str], Node] = {}

    def has(self, scope: Scope) -> bool:
        return scope in self._graphs

    def ids(self) -> dict[Event | Scope, str]:
        """A weight has a node in each subgraph that reads it, and this gives the first."""
        nodes = reversed(self._nodes.items())
        found: dict[Event | Scope, str] = {
            k[0] if isinstance(k, tuple) else k: n.id for k, n in nodes
        }
        return found | {scope: graph.id for scope, graph in self._graphs.items()}

    def gradient_rules(self, events: list[Event]) -> dict[str, list[str]]:
        ruled = [event for event in events if event.rule_operands]
        ids = self.ids() if ruled else {}
        return {
            ids[event]: [ids[source.event] for source in event.rule_operands if source.event in ids]
            for event in ruled
            if event in ids
        }

    def add(self, event: Event, scope: Scope) -> Node:
        graph = self._graph(scope)
        ports = [Port(self._source(source, graph), number) for source, number in event.sources]
        node = self.builder.node(graph, event.title, ports, kind=event.kind, **event.fields)
        self._nodes[event] = node
        return node

    def _source(self, event: Event, graph: Graph) -> Node:
        if event in self._nodes:
            return self._nodes[event]
        key = event, graph.id
        if key not in self._nodes:
            self._nodes[key] = self.builder.node(
                graph, event.title, kind=event.kind, **event.fields
            )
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
