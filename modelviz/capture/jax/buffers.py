"""Computes the small fixed buffers of a model that was built on shapes alone."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend import core

from modelviz.capture.adapters.protocol import Variable
from modelviz.capture.jax.arrays import spec_of
from modelviz.ir.graph import NodeKind

_LARGEST_BUFFER = 1 << 25
"""Bytes: enough for a table of distances between 2,048 positions."""


def with_buffers(variables: Sequence[Variable], jaxpr: Any, results: list[Any]) -> list[Variable]:
    """Gives small fixed buffers their values. `jaxpr` builds a model, and returns `results`.

    The compiler drops all that the buffers do not need, so no weight is made. One that follows
    from a large weight, as a value that the model sows does, stays unknown.
    """
    places = {id(array): place for place, array in enumerate(results)}
    small = [
        (places[id(v.array)], v.kind == NodeKind.PARAM)
        for v in variables
        if v.is_fixed and id(v.array) in places and spec_of(v.array).nbytes <= _LARGEST_BUFFER
    ]
    drawn = _following(jaxpr.jaxpr, _is_key) if any(is_param for _, is_param in small) else set()
    ends = (atom for atom in jaxpr.jaxpr.outvars if not isinstance(atom, core.Literal))
    large = {atom for atom in ends if small and spec_of(atom.aval).nbytes > _LARGEST_BUFFER}
    costly = _following(jaxpr.jaxpr, large.__contains__) if large else set()
    wanted = [p for p, is_param in small if p not in costly and not (is_param and p in drawn)]

    def build() -> dict[int, Any]:
        given = [jax.numpy.zeros(aval.shape, aval.dtype) for aval in jaxpr.in_avals]
        made = core.jaxpr_as_fun(jaxpr)(*given)
        return {place: made[place] for place in wanted}

    try:
        found = jax.jit(build)() if wanted else {}
    except Exception:  # The values only serve a diff, which says so if they are unknown.
        found = {}
    return [v._replace(array=found.get(places.get(id(v.array), -1), v.array)) for v in variables]


def _is_key(atom: Any) -> bool:
    """What follows from one is drawn at random, as weights are."""
    return spec_of(atom.aval).dtype in ("key", "uint32")


def _following(jaxpr: Any, is_start: Callable[[Any], bool]) -> set[int]:
    """The places of the results that are computed from such a value."""
    found: set[Any] = set()
    for equation in jaxpr.eqns:
        given = [atom for atom in equation.invars if not isinstance(atom, core.Literal)]
        if any(atom in found or is_start(atom) for atom in given):
            found.update(equation.outvars)
    ends = enumerate(jaxpr.outvars)
    return {place for place, atom in ends if not isinstance(atom, core.Literal) and atom in found}
