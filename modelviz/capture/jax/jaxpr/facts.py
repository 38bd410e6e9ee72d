"""What decides an equation's result besides its operands, in the spelling of `Node.facts`.

Whatever the shapes and dtypes tell already is left out, and so is a parameter that is unset.
"""

from collections.abc import Sequence
from enum import Enum
from typing import Any

import jax
import numpy as np
from jax.extend import core

from modelviz.capture.fact_texts import LARGEST_DIGESTED, digest, fact_text
from modelviz.capture.jax.jaxpr.ops import slice_text
from modelviz.ir.facts import PART, UNKNOWN

_IDLE = frozenset(
    {"shape", "new_sizes", "sizes", "dtype", "new_dtype", "weak_type", "preferred_element_type"}
    | {"sharding", "out_sharding", "index_dtype", "indices_are_sorted", "unique_indices", "name"}
    | {"start_indices", "limit_indices", "update_consts", "impl", "bit_width"}
)
_WITHOUT_FACTS = frozenset({"squeeze", "device_put", "sharding_constraint", "reshard", "mesh_cast"})
_NAMES = {"axes": "axis", "dimension": "axis", "dimensions": "axis", "y": "right"}
_NAMES |= {"window_strides": "stride", "window_dimensions": "kernel", "rhs_dilation": "dilation"}


def op_facts(equation: Any, part: str) -> dict[str, str]:
    """The facts in an equation's parameters. `part` is what `Node.part` says of a slice."""
    name, params = equation.primitive.name, equation.params
    if not params or name in _WITHOUT_FACTS or part:
        return {}
    if name == "broadcast_in_dim":
        given, shape = equation.invars[0].aval, params["shape"]
        axes = params["broadcast_dimensions"]
        is_told = given.size == np.prod(shape) or axes[:1] in ((), (len(shape) - len(axes),))
        return {} if is_told else {"axis": fact_text(axes)}
    if name.startswith("reduce_") and "axes" in params:
        return {"axis": fact_text(sorted(params["axes"]))}
    if name.startswith("scatter") and name != "scatter":  # Its name tells its function.
        params = params | {"update_jaxpr": None}
    if name == "slice":
        return {PART: text} if (text := slice_text(equation)) else {}
    return {
        _NAMES.get(key, key): text
        for key, value in sorted(params.items())
        if key not in _IDLE and value is not None and value is not False and (text := _text(value))
    }


def literal_facts(literals: Sequence[Any]) -> dict[str, str]:
    """The facts of the operands that are single numbers. The others are None in `literals`."""
    names = ("left", "right") if len(literals) == 2 else ()
    return {
        names[i] if names else f"operand {i}": value_text(literal)
        for i, literal in enumerate(literals)
        if literal is not None
    }


def value_text(array: Any) -> str:
    """The number itself if all elements are that one, and otherwise a digest. Empty for a key."""
    if jax.dtypes.issubdtype(array.dtype, jax.dtypes.extended):
        return ""
    if isinstance(array, jax.core.Tracer | jax.ShapeDtypeStruct):
        return UNKNOWN
    if array.size * array.dtype.itemsize > LARGEST_DIGESTED:
        return UNKNOWN
    flat = np.asarray(array).reshape(-1)
    if not flat.size or (flat.size > 1 and (flat != flat[0]).any()):
        return digest(np.ascontiguousarray(flat).view(np.uint8))
    is_float = jax.dtypes.issubdtype(flat.dtype, np.floating)
    # NumPy prints as few digits as tell a number from its neighbours in that dtype.
    return fact_text(float(str(flat[0])) if is_float else flat[0].item())


def _text(value: Any) -> str:
    if isinstance(value, core.Jaxpr | core.ClosedJaxpr):
        return digest(repr(_outline(getattr(value, "jaxpr", value))).encode())
    if isinstance(value, tuple | list):
        return ",".join(f"({_text(v)})" if isinstance(v, tuple | list) else _text(v) for v in value)
    value = getattr(value, "callback_func", value)
    is_plain = isinstance(value, int | float | str | Enum | np.generic | None)
    return fact_text(value) if is_plain else getattr(value, "__name__", type(value).__name__)


def _outline(jaxpr: Any) -> list[Any]:
    """A function that is one op, such as a kernel, without the names and addresses in it."""
    numbers = {variable: i for i, variable in enumerate([*jaxpr.constvars, *jaxpr.invars])}
    found = []
    for equation in jaxpr.eqns:
        given = [str(a.val) if isinstance(a, core.Literal) else numbers[a] for a in equation.invars]
        found.append((equation.primitive.name, op_facts(equation, ""), given))
        numbers |= {variable: len(numbers) + i for i, variable in enumerate(equation.outvars)}
    return found
