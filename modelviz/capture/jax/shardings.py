"""Where JAX puts an array: from the array itself, or from the equation that places it."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import jax
from jax.extend import core
from jax.sharding import NamedSharding, PartitionSpec

from modelviz.capture.jax import internals, versions
from modelviz.ir.graph import Collective, Sharding
from modelviz.ir.specs import Spec

_COLLECTIVES = {
    **dict.fromkeys(("psum", "psum2", "psum_invariant", "unreduced_psum"), Collective.ALL_REDUCE),
    **dict.fromkeys(("pmax", "pmin"), Collective.ALL_REDUCE),
    **dict.fromkeys(("all_gather", "all_gather_invariant"), Collective.ALL_GATHER),
    "all_gather_reduced": Collective.ALL_GATHER,
    **dict.fromkeys(("reduce_scatter", "unreduced_reduce_scatter"), Collective.REDUCE_SCATTER),
    **dict.fromkeys(("all_to_all", "ragged_all_to_all"), Collective.ALL_TO_ALL),
    "ppermute": Collective.PERMUTE,
    "pbroadcast": Collective.BROADCAST,
}


def named_sharding(array: Any) -> NamedSharding | None:
    """That of an array, a ShapeDtypeStruct or an abstract value, if it lies on a mesh."""
    found = None if isinstance(array, jax.core.Tracer) else getattr(array, "sharding", None)
    return found if isinstance(found, NamedSharding) and not found.mesh.empty else None


def sharding_of(named: NamedSharding | None, whole: Spec, rank: int = -1) -> Sharding | None:
    """`rank` is that of what `named` is for, if that is one slice of a stacked `whole`."""
    if named is None:
        return None
    stacked = [None] * (len(whole.shape) - rank) if rank >= 0 else []
    return _on_mesh([*stacked, *named.spec], dict(named.mesh.shape), whole)


def annotated(spec: PartitionSpec, meshes: Iterable[Mapping[str, int]], whole: Spec) -> Sharding:
    """For names that Flax keeps beside a weight: on the first mesh that has them, or on none."""
    used = {name for entry in spec for name in _names(entry)}
    return _on_mesh(list(spec), next((dict(m) for m in meshes if used <= m.keys()), {}), whole)


def _on_mesh(entries: list[Any], mesh: dict[Any, int], whole: Spec) -> Sharding:
    rank = len(whole.shape)
    axes = [*map(_names, entries), *[()] * rank][:rank]
    parts = (math.prod(mesh.get(name, 1) for name in names) for names in axes)
    shard = Spec([-(-size // n) for size, n in zip(whole.shape, parts, strict=True)], whole.dtype)
    called = [(*map(_called, names),) for names in axes]
    texts = (repr(names if names[1:] else names[0] if names else None) for names in called)
    placement = f"P({', '.join(texts)})" * any(axes)
    return Sharding({_called(name): size for name, size in mesh.items()}, placement, shard)


def _called(axis: Any) -> str:
    """JAX makes up a name for the axis of a `pmap` that has none."""
    return "devices" if str(axis).startswith(("_internal_pmap", "<axis ")) else str(axis)


def _names(entry: Any) -> tuple[Any, ...]:
    if entry is None or entry is PartitionSpec.UNCONSTRAINED:
        return ()
    return tuple(entry) if isinstance(entry, tuple | list) else (entry,)


def result_shardings(closed: core.ClosedJaxpr) -> list[NamedSharding | None]:
    """Where a function that makes weights has put each. A ShapeDtypeStruct would not tell."""
    known: dict[Any, NamedSharding | None] = {}
    for equation in closed.jaxpr.eqns:
        if equation.primitive.name in versions.JIT:
            inner = result_shardings(equation.params["jaxpr"])
            pairs = zip(internals.result_shardings(equation), inner, strict=True)
            found = [declared or own for declared, own in pairs]
        elif equation.primitive.name in ("name", "convert_element_type"):
            found = [known.get(atom) for atom in equation.invars if isinstance(atom, core.Var)]
        else:
            found = internals.result_shardings(equation)
        known.update(zip(equation.outvars, found, strict=False))
    return [known.get(a) if isinstance(a, core.Var) else None for a in closed.jaxpr.outvars]


def placed(struct: jax.ShapeDtypeStruct, named: NamedSharding | None) -> jax.ShapeDtypeStruct:
    """The struct with this sharding, unless it has one."""
    if named is None or named_sharding(struct):
        return struct
    spec = PartitionSpec(*(_names(entry) or None for entry in named.spec))
    sharding = NamedSharding(named.mesh, spec)
    return jax.ShapeDtypeStruct(
        struct.shape, struct.dtype, sharding=sharding, weak_type=struct.weak_type
    )


def device_fields(equation: Any, mesh: Mapping[Any, int], is_work: bool) -> dict[str, Any]:
    """On which devices an op runs, if it is a collective or has FLOPs that all of them share.

    `mesh` has the axes of the shard_maps around it.
    """
    if kind := _COLLECTIVES.get(equation.primitive.name):
        # A number is an axis of the array, which is what vmap makes of its own name.
        names = [name for name in _names(internals.axes_of(equation)) if not isinstance(name, int)]
        group = Sharding({_called(name): mesh.get(name, 1) for name in names})
        return {"collective": kind, "sharding": group} if names else {}
    if mesh and is_work:
        return {"sharding": Sharding({_called(name): size for name, size in mesh.items()})}
    return {}
