"""Tells which equations came from one expression of the model, and what it is called."""

from typing import Any, NamedTuple

from modelviz.capture.jax import internals
from modelviz.capture.jax.call_sites import Site, library_function
from modelviz.capture.jax.jaxpr import ops
from modelviz.capture.jax.jaxpr.subgraphs import Place, Subgraphs


class Expression(NamedTuple):
    """What the ops of one expression have in common."""

    site: Site
    call_id: str
    settings: dict[str, str]
    rounds: int | None = 1
    """Inside a library function, loops get no subgraph: this is how often the ops run."""


class Expressions:
    """Numbers the expressions `c1`, `c2`, and so on.

    When one expression of a helper runs several times in a row for different callers, its runs are
    `c2`, `c2.1`, `c2.2`. Older traces have only the part before the dot, which a diff relies on.
    """

    def __init__(self, subgraphs: Subgraphs) -> None:
        self._subgraphs = subgraphs
        self._first: tuple[Site, str] | None = None
        """Where the latest number began, and in which module or transform."""
        self._run: tuple[Site, str] | None = None
        """Where its latest run began, and in which subgraph."""
        self._count = self._runs = 0
        self._names: dict[object, str] = {}
        """What each expression was called in the forward pass."""

    def locate(
        self, equation: Any, site: Site, body: Any, place: Place
    ) -> tuple[Place, Expression]:
        """The subgraph and the expression of an equation. `body` is the jaxpr it calls, if any."""
        scopes, settings = internals.scopes_of(equation), {}
        if body is not None and not site.call:
            site = site._replace(call=library_function(getattr(body, "jaxpr", body)))
            settings = ops.call_settings(equation) if site.call else {}
        if site.in_einsum and scopes:  # einsum opens a scope that is named after its equation.
            scopes, settings = scopes[:-1], {"equation": scopes[-1].name}
        place = self._subgraphs.find(place, scopes, equation)
        name = equation.primitive.name
        is_op = body is None and name not in ops.CONTROL_FLOW
        if place.backward and (site.call or is_op):  # tanh's gradient is products, but is tanh's.
            site = site._replace(call=self._names.get(site.expression, site.call))
        elif site.call or (is_op and name not in ops.MOVES):
            self._names.setdefault(site.expression, site.call or name)
        return place, Expression(site, self._call_id(site, place), settings)

    def _call_id(self, site: Site, place: Place) -> str:
        first, run = (site, self._subgraphs.outside_functions(place.graph)), (site, place.graph.id)
        if not (self._first and self._run and _continues(self._first, first, place.backward)):
            self._first, self._run, self._count, self._runs = first, run, self._count + 1, 0
        elif self._run[0].callers != site.callers or not _continues(self._run, run, place.backward):
            self._run, self._runs = run, self._runs + 1
        return f"c{self._count}" + f".{self._runs}" * bool(self._runs)


def _continues(start: tuple[Site, str], now: tuple[Site, str], is_backward: bool) -> bool:
    """Whether an equation is of the expression that began at `start`. Each has its graph's id."""
    (first, first_graph), (site, graph) = start, now
    if (first.expression, first_graph) != (site.expression, graph):
        return False
    if is_backward and site.call:
        return True
    return first.callee == site.callee and first.fingerprint != site.fingerprint
