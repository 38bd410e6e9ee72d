"""Tells which equations came from one expression of the model, and what it is called."""

from typing import Any, NamedTuple

from modelviz.capture.jax import internals
from modelviz.capture.jax.call_sites import Site, library_function
from modelviz.capture.jax.jaxpr import control_flow, ops
from modelviz.capture.jax.jaxpr.subgraphs import Place, Places


class Origin(NamedTuple):
    """What the ops of one expression have in common."""

    site: Site
    call_id: str
    graph_id: str
    settings: dict[str, str]
    rounds: int | None = 1
    """Inside a library function, loops get no subgraph: this is how often the ops run."""


class Origins:
    def __init__(self, places: Places) -> None:
        self._places = places
        self._last: Origin | None = None
        self._count = 0
        self._names: dict[object, str] = {}
        """What each expression was called on the way forward."""

    def locate(self, equation: Any, site: Site, body: Any, place: Place) -> tuple[Place, Origin]:
        """`body` is the sub-jaxpr that the equation calls, if any."""
        scopes, settings = internals.scopes_of(equation), {}
        if body is not None and not site.call:
            site = site._replace(call=library_function(getattr(body, "jaxpr", body)))
            settings = ops.call_settings(equation) if site.call else {}
        if site.in_einsum and scopes:  # einsum opens a scope that is named after its equation.
            scopes, settings = scopes[:-1], {"equation": scopes[-1].name}
        place = self._places.find(place, scopes, equation)
        name = equation.primitive.name
        is_op = body is None and name not in control_flow.FORMS
        if place.backward and (site.call or is_op):  # tanh's gradient is products, but is tanh's.
            site = site._replace(call=self._names.get(site.expression, site.call))
        elif site.call or (is_op and name not in ops.MOVES):
            self._names.setdefault(site.expression, site.call or name)
        if self._last is None or not _goes_on(self._last, site, place):
            self._count += 1
            self._last = Origin(site, f"c{self._count}", place.graph.id, settings)
        return place, self._last._replace(site=site, settings=settings)


def _goes_on(last: Origin, site: Site, place: Place) -> bool:
    if (last.site.expression, last.graph_id) != (site.expression, place.graph.id):
        return False
    if place.backward and site.call:
        return True
    return last.site.callee == site.callee and last.site.fingerprint != site.fingerprint
