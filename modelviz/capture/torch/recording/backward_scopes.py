"""Files the ops of one backward pass by the calls whose gradients they compute, as in JAX."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from modelviz.capture.torch.recording.autograd_origins import Origin
from modelviz.capture.torch.recording.events import Event, Scope
from modelviz.ir.graph import Graph, GraphKind, Transform


class BackwardScopes:
    """Each call of the forward pass has a twin in the backward pass, which is no second call of it.

    What a checkpoint computes again goes to the same twins.
    """

    def __init__(self, caller: Scope, events: list[Event]) -> None:
        name = Transform.BACKWARD.value
        self.top = Scope(Graph(name, kind=GraphKind.TRANSFORM, path=name, type=name), caller)
        self.forward: Event | None = None
        """The op whose gradient is being taken. None where the user's own rule runs."""
        self._twins = dict.fromkeys(_outwards(caller), self.top) | {self.top: self.top}
        self._events, self._end = events, 0
        self._here = self.top
        self._run: tuple[Event | None, int] = None, 0
        """The op whose gradient the latest kernels computed, and the event that they began at."""

    def begin(self, origin: Origin, is_custom: bool) -> Scope:
        """Turns to the next node of autograd's graph. Returns where its ops go."""
        self.forward, self._end = None if is_custom else origin.event, origin.end
        self._here = self._twin(origin.scope)
        return self._here

    @property
    def subject(self) -> Event | None:
        """That op or, for a rule of the user's, the last one of its forward method."""
        return self.forward or next(self._earlier(), None)

    def kernel_fields(self) -> dict[str, Any]:
        """The kernels of one op's gradient are one expression, with that op's name and line."""
        if (forward := self.forward) is None:
            return {}
        last = self._events[-1].fields.get("call_id")
        if self._run[0] is not forward or last != f"c{self._run[1]}":
            self._run = forward, len(self._events)
        name, source = forward.fields.get("call") or forward.title, forward.fields.get("source", "")
        return {"call": name, "call_id": f"c{self._run[1]}", "source": source}

    def of_call(self, graph: Graph, outer: Scope) -> Scope:
        """The scope of a call that is made during the backward pass."""
        wanted = graph.path, graph.method, graph.title
        for event in self._earlier():
            for scope in _outwards(event.scope):
                if (scope.graph.path, scope.graph.method, scope.graph.title) == wanted:
                    return self._twin(scope)
        return self._new(graph, outer)

    def of_recomputed(self, title: str, source: str, scope: Scope) -> Scope:
        """Where an op goes that is computed again. Outside any call, its line has to tell."""
        for event in self._earlier() if scope is self._here else ():
            if event.scope and (event.title, event.fields.get("source")) == (title, source):
                return self._twin(event.scope)
        return scope

    def _earlier(self) -> Iterator[Event]:
        return (self._events[place] for place in reversed(range(self._end)))

    def _twin(self, scope: Scope) -> Scope:
        missing = []
        while scope not in self._twins and scope.parent:
            missing.append(scope)
            scope = scope.parent
        twin = self._twins[scope]
        for scope in reversed(missing):
            is_pass = (scope.graph.kind, scope.graph.type) == (GraphKind.TRANSFORM, "backward")
            twin = self._twins[scope] = twin if is_pass else self._new(scope.graph, twin)
        return twin

    def _new(self, like: Graph, outer: Scope) -> Scope:
        scope = Scope(replace(like, kind=GraphKind.FUNCTION, inputs={}, outputs=()), outer)
        self._twins[scope] = scope
        return scope


def _outwards(scope: Scope | None) -> Iterator[Scope]:
    while scope:
        yield scope
        scope = scope.parent
