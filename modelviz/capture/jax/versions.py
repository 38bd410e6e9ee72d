"""What differs between the versions of JAX that modelviz supports, under one name each."""

import inspect
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core as extended

JIT = ("jit", "pjit")
"""The names of the primitive. It is `pjit` before JAX 0.7."""
PMAP = "xla_pmap"
"""The primitive of `pmap` before JAX 0.8, from when that is a `shard_map`."""

take_current_trace = getattr(extended, "take_current_trace", None) or jax.core.take_current_trace
subjaxprs = getattr(extended, "subjaxprs", None) or jax.core.subjaxprs
typeof = getattr(jax, "typeof", None) or jax.core.get_aval


def is_mutable(array: Any) -> bool:
    """Whether it is a `jax.Ref`, which JAX has from 0.8."""
    return isinstance(array, getattr(jax, "Ref", ()))


def is_symbolic(size: Any) -> bool:
    return not isinstance(size, int | np.integer) and not isinstance(size, jax.core.Tracer)


def is_tree_node(value: Any) -> bool:
    if hasattr(jax.tree_util, "is_tree_node"):
        return jax.tree_util.is_tree_node(type(value))
    return not jax.tree_util.all_leaves([value])


def key_names(path: Sequence[Any]) -> list[str]:
    """The keys of a path in a pytree, as `keystr(simple=True)` writes them from JAX 0.5."""
    fields = ("idx", "key", "name")
    return [str(next((getattr(key, f) for f in fields if hasattr(key, f)), key)) for key in path]


def explicit_sharding(array: Any) -> Any:
    """How an array is split, if that is part of its type, as it can be from JAX 0.6."""
    sharding = getattr(typeof(array), "sharding", None) if isinstance(array, jax.Array) else None
    return sharding if sharding and getattr(sharding.mesh, "explicit_axes", ()) else None


def manual_axes(params: dict[str, Any]) -> Any:
    """The axes of its mesh that a `shard_map` splits."""
    if "auto" in params:
        return set(params["mesh"].axis_names) - params["auto"]
    return params.get("newly_manual_axes") or params.get("manual_axes", ())


def runs_eagerly(equation: Any) -> bool:
    """Whether it is a `shard_map` whose ops can be bound one by one, as in newer JAX."""
    return equation.primitive.name == "shard_map" and {"check_vma", "in_specs"} <= {
        *equation.params
    }


def current_mesh() -> dict[str, int]:
    """The size of each axis of the mesh that is set. JAX has a way to set one from 0.6."""
    get = getattr(jax.sharding, "get_abstract_mesh", None)
    return dict(get().shape) if get else {}


def only_varies(equation: Any) -> bool:
    """Whether it changes a value's type within a `shard_map`, and nothing else."""
    name = equation.primitive.name
    return name == "pvary" or (name == "pbroadcast" and "source" not in equation.params)


def specs(params: dict[str, Any], side: str) -> Any:
    """The `PartitionSpec`s of a `shard_map`, on the side "in" or "out"."""
    if f"{side}_specs" in params:
        return params[f"{side}_specs"]
    return [
        jax.sharding.PartitionSpec(*map(names.get, range(max(names, default=-1) + 1)))
        for names in params[f"{side}_names"]
    ]


def let_names_into_shard_map() -> None:
    """The experimental `shard_map` refuses `checkpoint_name`, for want of an identity's rule."""
    module = sys.modules.get("jax.experimental.shard_map")
    if module and not hasattr(jax, "shard_map"):
        from jax._src.ad_checkpoint import name_p

        module.register_standard_check(name_p)
        module.register_standard_rewrite(name_p)


def bind(primitive: Any, arrays: Sequence[Any], params: dict[str, Any]) -> Any:
    given = primitive.get_bind_params(params)
    functions, params = given if isinstance(given, tuple) else ((), given)
    return primitive.bind(*functions, *arrays, **params)


def trace_cache() -> Any:
    """The cached function that traces for `jit`."""
    from jax._src import pjit
    from jax._src.interpreters import partial_eval

    return getattr(pjit, "_create_pjit_jaxpr", None) or partial_eval.trace_to_jaxpr


def vjp_name(api: Any) -> str:
    """Which function of that module's `grad` calls."""
    codes = filter(inspect.iscode, inspect.unwrap(api.value_and_grad).__code__.co_consts)
    return "_vjp" if any("_vjp" in code.co_names for code in codes) else "vjp"


def traces_around(trace: Any) -> Iterator[Any]:
    """A trace, and those that it is in."""
    while trace is not None:
        yield (outermost := trace)
        trace = getattr(trace, "parent_trace", None)
    if hasattr(outermost, "frame") and not hasattr(outermost, "parent_trace"):
        # That of a jit used not to know its parent, but the functions that opened them still run.
        frame: Any = sys._getframe()
        while frame := frame.f_back:
            is_jaxs = frame.f_globals.get("__name__", "").startswith("jax._src.interpreters.")
            if is_jaxs and "trace" in (*frame.f_code.co_varnames, *frame.f_code.co_cellvars):
                yield frame.f_locals.get("trace")


def traced_function(jaxpr: Any) -> tuple[str, str]:
    """The name and the file of the function that a jaxpr is of. Each is empty if unknown."""
    text = jaxpr.debug_info.func_src_info if jaxpr.debug_info else ""
    name, _, place = (text or "").partition(" at ")
    return name, re.sub(r":\d+$", "", place)
