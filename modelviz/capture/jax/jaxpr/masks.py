"""Names the constant masks of a jaxpr, such as "causal", by computing them.

They are computed in NumPy, since JAX would compile each op. A mask that is made with other ops
than those below gets no name, and is compared by the ops that made it.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from modelviz.capture.fact_texts import HIDING_SCORE, mask_text

Contents = Callable[[], np.ndarray]
"""Computes a constant. An axis along which it does not vary may have size 1."""

_LARGEST = 1 << 22
"""Elements in one mask: that of 2,048 positions takes some milliseconds."""
_ELEMENTWISE: dict[str, Any] = {"add": np.add, "sub": np.subtract, "mul": np.multiply}
_ELEMENTWISE |= {"gt": np.greater, "ge": np.greater_equal, "lt": np.less, "le": np.less_equal}
_ELEMENTWISE |= {"eq": np.equal, "ne": np.not_equal, "abs": np.abs, "neg": np.negative}
_ELEMENTWISE |= {"and": np.bitwise_and, "or": np.bitwise_or, "not": np.invert, "copy": np.asarray}
_ELEMENTWISE |= {"select_n": lambda which, *choices: np.choose(which, choices)}
_LAYOUTS = ("iota", "broadcast_in_dim", "convert_element_type", "reshape", "squeeze", "transpose")


def contents_of(equation: Any, operands: Sequence[Contents | None]) -> Contents | None:
    """How to compute an equation's result, if all its operands and its op are known."""
    name = equation.primitive.name
    known = [operand for operand in operands if operand]
    if len(known) < len(operands) or not (name in _ELEMENTWISE or name in (*_LAYOUTS, "slice")):
        return None
    aval = equation.outvars[0].aval
    if np.prod(aval.shape[-2:]) > _LARGEST or not isinstance(aval.dtype, np.dtype):
        return None
    return cache(lambda: np.asarray(_compute(equation, [get() for get in known]), aval.dtype))


def _compute(equation: Any, arrays: list[np.ndarray]) -> Any:
    name, params, shape = equation.primitive.name, equation.params, equation.outvars[0].aval.shape
    if name in _ELEMENTWISE:
        return _ELEMENTWISE[name](*arrays)
    if name in ("iota", "broadcast_in_dim"):
        axes = params["broadcast_dimensions"] if arrays else [params["dimension"]]
        array = arrays[0] if arrays else np.arange(shape[axes[0]])
        sizes = dict(zip(axes, array.shape, strict=True))
        return array.reshape([sizes.get(axis, 1) for axis in range(len(shape))])
    if name in ("transpose", "convert_element_type"):
        return arrays[0].transpose(params.get("permutation", range(len(shape))))
    whole = np.broadcast_to(arrays[0], equation.invars[0].aval.shape)
    if name != "slice":
        return whole.reshape(shape)
    steps = params["strides"] or [1] * len(shape)
    return whole[tuple(map(slice, params["start_indices"], params["limit_indices"], steps))]


def mask_name(equation: Any, operands: Sequence[Contents | None]) -> str:
    """The name of the square constant that an equation selects by, adds or combines with."""
    name = equation.primitive.name
    if name not in ("select_n", "add", "mul", "and") or all(operands):
        return ""
    place = 0 if name == "select_n" or operands[0] else 1
    get, shape = operands[place], equation.invars[place].aval.shape
    if not get or len(shape) < 2 or shape[-1] != shape[-2] or not 1 < shape[-1] ** 2 <= _LARGEST:
        return ""
    try:
        with np.errstate(all="ignore"):
            mask = get()
    except RecursionError:  # A constant from a long loop is no mask.
        return ""
    if name == "add":
        allowed, hidden = mask == 0, mask.astype(float) <= HIDING_SCORE
    else:  # The last operand of a select is what True chooses.
        is_inverted = name == "select_n" and bool(operands[-1])
        allowed, hidden = mask == (not is_inverted), mask == is_inverted
    return mask_text(allowed) if mask.shape[-2:] == shape[-2:] and (allowed | hidden).all() else ""
