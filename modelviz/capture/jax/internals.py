"""Everything that modelviz reads of JAX without a promise that it will stay.

JAX has no public way to learn these things. tests/capture/test_jax_internals.py pins each.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend import source_info_util
from jax.sharding import NamedSharding

from modelviz.capture.jax import versions


def forget_traces() -> None:
    """Empties JAX's cache of traced functions, which has no limit. Compiled code is elsewhere."""
    versions.trace_cache().cache_clear()


def home_of_vjp() -> tuple[Any, str]:
    """The module and name of what each `jax.grad` calls. Nothing else tells what it is of."""
    from jax._src import api

    return api, versions.vjp_name(api)


def function_of(equation: Any) -> Callable[..., Sequence[Any]]:
    """Runs an equation by itself. Unlike `eval_jaxpr`, it finds the code that is compiled already,
    since it leaves out the XLA metadata of the trace."""
    primitive = equation.primitive

    def run(*arrays: Any) -> Sequence[Any]:
        made = versions.bind(primitive, arrays, equation.params)
        return list(made) if primitive.multiple_results else [made]

    return run


def on_all_devices(array: Any) -> Any:
    """Within an eager `shard_map`, the parts that its devices hold, stacked. Else the array."""
    return array.val if type(array).__name__ == "ShardMapTracer" else array


def current_scopes() -> tuple[Any, ...]:
    """The open named scopes. Each is an object of its own, which equations then refer to."""
    return source_info_util.current_name_stack().stack


def scopes_of(equation: Any) -> tuple[Any, ...]:
    return equation.source_info.name_stack.stack


def is_transform(scope: Any) -> bool:
    """Whether an entry of a name stack is JAX's own note of a vmap, jvp or transpose."""
    return type(scope).__name__ == "Transform"


def frames_of(equation: Any) -> tuple[list[Any], list[int]]:
    """Code objects and instruction offsets of the calls behind an equation, innermost first."""
    traceback = equation.source_info.traceback
    return traceback.raw_frames() if traceback else ([], [])


def use_of(equation: Any) -> int:
    """Equal among the equations that one call of an inlined function left."""
    return id(equation.source_info.traceback)


def is_copy(first: Any, second: Any) -> bool:
    """Whether two equations are one equation of an inlined function, from different uses of it."""
    return first.params is second.params and use_of(first) != use_of(second)


def scan_counts(equation: Any) -> tuple[int, int]:
    """How many of a scan's operands are constants, and how many are carried."""
    if "num_carry" in equation.params:  # Up to JAX 0.10
        return equation.params["num_consts"], equation.params["num_carry"]
    consts, carry, _ = equation.params["ft_in"].unpack()
    return len(consts), len(carry)


def manual_axes(equation: Any) -> dict[Any, int]:
    """The axes of the devices that each run the body of a shard_map; none for other equations."""
    if equation.primitive.name == versions.PMAP:
        return {equation.params["axis_name"]: equation.params["axis_size"]}
    if equation.primitive.name != "shard_map":
        return {}
    axes = versions.manual_axes(equation.params)
    return {axis: size for axis, size in equation.params["mesh"].shape.items() if axis in axes}


def operand_shardings(equation: Any) -> list[Any]:
    """The NamedSharding that an equation asks of each operand, or None. Most ask for none."""
    return _shardings(equation, "in")


def result_shardings(equation: Any) -> list[Any]:
    return _shardings(equation, "out")


def _shardings(equation: Any, side: str) -> list[Any]:
    name, params = equation.primitive.name, equation.params
    if name == "shard_map":
        found = [NamedSharding(params["mesh"], spec) for spec in versions.specs(params, side)]
    elif name in versions.JIT:
        found = params[f"{side}_shardings"]
    elif name == "device_put":
        found = params["devices"]
    elif name in ("sharding_constraint", "reshard"):
        found = [params.get("sharding") or params["dst_sharding"]]
    else:
        return []
    return [s if isinstance(s, NamedSharding) and not s.mesh.empty else None for s in found]


def donated(equation: Any) -> tuple[bool, ...]:
    """For each operand of a jit, whether a result may take its memory."""
    return equation.params["donated_invars"] if equation.primitive.name == "jit" else ()


def axes_of(collective: Any) -> Any:
    """The name of the axis over which it runs, or a tuple of them."""
    return collective.params.get("axes", collective.params.get("axis_name"))


def checkpoint_name_of(equation: Any) -> str:
    """The name that `checkpoint_name` gave, if that is what made the equation."""
    return equation.params["name"] if equation.primitive.name == "name" else ""


def is_ref(aval: Any) -> bool:
    return hasattr(aval, "inner_aval")


def writes(equation: Any, position: int, operand: Any) -> bool:
    """Whether an equation may write to one of its operands."""
    return is_ref(operand.aval) and any(
        type(effect).__name__ in ("WriteEffect", "AccumEffect")
        and (
            getattr(effect, "input", None) is operand or vars(effect).get("input_index") == position
        )
        for effect in equation.effects
    )


def outside(value: Any) -> Any:
    """The value that a tracer of a vmap or grad that has ended stood for; else the value."""
    while is_lost(value) and (inner := _wrapped(value)) is not None:
        value = inner
    return value


def whole_batch(value: Any) -> Any:
    """Under vmap, the array of every example, of which the model sees one."""
    while isinstance(value, jax.core.Tracer) and (inner := _wrapped(value)) is not None:
        value = inner
    return value


def batch_sizes(value: Any) -> list[int]:
    """The sizes of the axes that the vmaps around a value map, outermost first."""
    sizes = []
    while isinstance(value, jax.core.Tracer) and (inner := _wrapped(value)) is not None:
        if inner.ndim > value.ndim:
            sizes.append(inner.shape[value.batch_dim])
        value = inner
    return sizes[::-1]


def _wrapped(tracer: Any) -> Any:
    slots = type(tracer).__slots__  # Asking the tracer itself for a name it lacks is slow.
    return tracer.val if "batch_dim" in slots else tracer.primal if "primal" in slots else None


def is_live(value: Any) -> bool:
    """Whether a value is a tracer that may still be used, not one of a transform that ended."""
    if not isinstance(value, jax.core.Tracer):
        return False
    with versions.take_current_trace() as trace:
        return any(outer is value._trace for outer in versions.traces_around(trace))


def is_lost(value: Any) -> bool:
    return isinstance(value, jax.core.Tracer) and not is_live(value)
