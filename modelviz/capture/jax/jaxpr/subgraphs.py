"""Finds the subgraph that an equation belongs in, from its name stack."""

from dataclasses import dataclass, field, replace
from types import CodeType
from typing import Any

from modelviz.capture.builder import Builder
from modelviz.capture.calls.plain_functions import function_call
from modelviz.capture.calls.stack import graph_stack
from modelviz.capture.jax import internals, versions
from modelviz.capture.jax.arrays import spec_of
from modelviz.capture.jax.call_sites import jitted_function
from modelviz.capture.jax.recording.recorder import JaxRecorder
from modelviz.capture.names import path_under
from modelviz.ir.graph import Graph, GraphKind, Transform

_NOISE = ("rematted_computation", "checkpoint", "eqx.")
"""Scopes that libraries open for their profiler's sake."""
_RECORD = JaxRecorder.record.__code__


@dataclass
class Place:
    """A subgraph that equations are being added to, with the subgraphs opened in it so far.

    The equations of a jitted function have the same scopes in each use of it. So each use gets a
    place of its own, in which those scopes open new subgraphs.
    """

    graph: Graph
    backward: bool = False
    open_scopes: frozenset[object] = frozenset()
    use: object = field(default_factory=object)
    """Shared by the places of one use of a jaxpr, and of the scans in it."""
    first: Any = None
    """The first equation that came here."""
    children: dict[object, "Place"] = field(default_factory=dict)

    def afresh(self, graph: Graph | None = None) -> "Place":
        """A place for another use of a jaxpr, in this subgraph or in `graph`."""
        use = self.use if graph and graph.type == Transform.SCAN else object()
        return Place(graph or self.graph, self.backward, self.open_scopes, use)


class Subgraphs:
    def __init__(self, builder: Builder, recorder: JaxRecorder) -> None:
        self._builder, self._recorder = builder, recorder
        self._latest: dict[str, Place] = {}
        self._outside: dict[str, str] = {}
        self._has_modules = graph_stack.has_modules
        self._left_out = recorder.functions if self._has_modules else {}

    def find(self, place: Place, scopes: tuple[Any, ...], equation: Any) -> Place:
        """Follows an equation's scopes down from `place`, and adds the subgraphs that are new."""
        for scope in scopes:
            if internals.is_transform(scope):
                if scope.name == "transpose" and not place.backward:
                    like = Graph(
                        "backward",
                        kind=GraphKind.TRANSFORM,
                        path="backward",
                        type=Transform.BACKWARD,
                    )
                    place = self._child(place, id(scope), like)
                continue
            _, name = self._recorder.framework_scopes.get(id(scope), (None, scope.name))
            if name in self._recorder.calls:
                place = self._call(place, name, equation)
            elif name and name not in _NOISE and not name.startswith(_NOISE[-1]):
                path = path_under(place.graph.path, name)
                place = self._child(
                    place, id(scope), Graph(name, kind=GraphKind.FUNCTION, path=path)
                )
        return place

    def outside_functions(self, graph: Graph) -> str:
        """The id of the innermost graph, this or one around it, that is no plain function's."""
        return self._outside.get(graph.id, graph.id)

    def of_call(self, parent: Place, name: str) -> Place:
        """Where a call's ops last went, or a new subgraph if it has none."""
        return self._latest.get(name) or self._call(parent, name, None)

    def of_jitted(self, parent: Place, equation: Any, source: str) -> Place:
        """Between a model's modules, only a function that the user has jitted gets a subgraph."""
        name = jitted_function(equation) if self._has_modules else ""
        is_in_call = not self._recorder.calls.keys().isdisjoint(parent.open_scopes)
        if not name or is_in_call or self._makes_calls(equation.params["jaxpr"].jaxpr):
            return parent
        like = function_call(name, parent.graph.path, source)
        if not parent.backward:
            like.outputs = tuple(spec_of(variable.aval) for variable in equation.outvars)
        graph = self._builder.subgraph(parent.graph, like)
        self._outside[graph.id] = self.outside_functions(parent.graph)
        return parent.afresh(graph)

    def _makes_calls(self, jaxpr: Any) -> bool:
        return any(
            scope.name in self._recorder.calls and scope.name not in self._left_out
            for equation in jaxpr.eqns
            for scope in internals.scopes_of(equation)
        ) or any(map(self._makes_calls, versions.subjaxprs(jaxpr)))

    def _call(self, parent: Place, name: str, equation: Any) -> Place:
        if name in parent.open_scopes or name in self._left_out:
            return parent
        place = parent.children.get(name)
        opener = self._recorder.functions.get(name, _RECORD)
        if place and not _starts_again(place.first, equation, opener):
            return place
        earlier = self._latest.get(name)
        if not place and earlier and earlier.use is parent.use and not parent.backward:
            # Under grad, JAX 0.10 moves out of a scan the ops that are the same in each round.
            earlier.graph.kind, earlier.graph.inputs, earlier.graph.outputs = (
                GraphKind.FUNCTION,
                {},
                (),
            )
        is_again = parent.children.pop(name, None)
        place = self._latest[name] = self._child(parent, name, self._recorder.calls[name])
        place.first, place.use = equation, object() if is_again else parent.use
        return place

    def _child(self, place: Place, key: object, like: Graph) -> Place:
        if key in place.open_scopes:
            return place
        if key not in place.children:
            if place.backward:  # Gradient ops are filed by module, but are no second call of it.
                like = replace(like, kind=GraphKind.FUNCTION, inputs={}, outputs=())
            graph = self._builder.subgraph(place.graph, like)
            if key in self._recorder.functions:
                self._outside[graph.id] = self.outside_functions(place.graph)
            backward = place.backward or like.type == Transform.BACKWARD
            place.children[key] = Place(graph, backward, place.open_scopes | {key}, place.use)
        return place.children[key]


def _starts_again(first: Any, equation: Any, opener: CodeType) -> bool:
    """Whether this is another use of a `jit(inline=True)`, whose equations keep their scopes.

    Each copy has the traceback of its use, which lacks the code that opened the scope.
    """
    is_copy = first and equation and internals.is_copy(first, equation)
    return bool(is_copy) and opener not in internals.frames_of(equation)[0]
