"""Real arrays for all that a trace has taken by shape alone."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from modelviz.capture.jax import versions
from modelviz.capture.jax.arrays import spec_of, struct_of
from modelviz.capture.jax.probing.plan import Plan
from modelviz.capture.jax.shardings import named_sharding
from modelviz.capture.probing.made_up import Loaded, made_up
from modelviz.capture.probing.memory_limit import refuse_if_too_large
from modelviz.ir.graph import Graph, NodeKind
from modelviz.ir.readings import WEIGHTS
from modelviz.ir.specs import Spec

Initialize = Callable[[Any, list[Any]], dict[int, Any]]
"""From a key and the inputs, makes the variables. Each is under the id of its shape."""


def real_values(
    plan: Plan, variables: list[Any], inputs: list[Any], initialize: Initialize
) -> tuple[list[Any], list[str]]:
    """An array for each of the plan's given leaves, and the names of those that are made up."""
    key, count = jax.random.key(0), len(variables)
    names = [
        leaf.name if leaf.kind == NodeKind.INPUT else WEIGHTS
        for leaf, array in zip(plan.given, [*variables, key, *inputs], strict=True)
        if leaf.kind in (NodeKind.INPUT, NodeKind.PARAM) and _lacks_values(array)
        if not isinstance(array, Loaded)
    ]
    refuse_if_too_large(plan.graph, has_weights=WEIGHTS not in names)
    pairs = zip(plan.given[count + 1 :], inputs, strict=True)
    inputs = [_real(leaf.name, array, plan.graph) for leaf, array in pairs]
    made, pairs = initialize(key, inputs), zip(plan.given[:count], variables, strict=True)
    variables = [_real(leaf.name, made.get(id(array), array), plan.graph) for leaf, array in pairs]
    return [*variables, key, *inputs], [*dict.fromkeys(names)]


def _lacks_values(array: Any) -> bool:
    return isinstance(array, Spec | jax.ShapeDtypeStruct | jax.core.Tracer)


def _real(name: str, array: Any, graph: Graph) -> Any:
    if versions.is_mutable(array):
        return array[...]
    if not _lacks_values(array):
        return jnp.asarray(array)
    spec = array if isinstance(array, Spec) else spec_of(array)
    if spec.dtype == "key":
        return jax.random.split(jax.random.key(0), spec.shape) if spec.shape else jax.random.key(0)
    dtype = jax.dtypes.canonicalize_dtype(struct_of(array).dtype)
    made, named = jnp.asarray(made_up(name, spec, graph), dtype), named_sharding(array)
    has_devices = named is not None and isinstance(named.mesh, jax.sharding.Mesh)
    return jax.device_put(made, named) if has_devices else made
