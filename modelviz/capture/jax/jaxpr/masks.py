"""Names the constant masks of a jaxpr, such as "causal", by computing them.

They are computed in NumPy, since JAX would compile each op. A mask that is made with other ops
than those below gets no name, and is compared by the ops that made it. Of a large mask, only one
value for each diagonal is computed, which serves if it is made of differences of positions.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from modelviz.capture.fact_texts import HIDING_SCORE, band_text, mask_text


class Diagonals(NamedTuple):
    """A square array whose element i, j is `values[i - j + size - 1]`."""

    values: np.ndarray
    rows: int = -2
    """The axis of i. That of j is the last, and the array does not vary along any other."""


class _TooLarge(Exception):
    """A constant would have to be computed in full."""


Contents = Callable[[], np.ndarray | Diagonals]
"""Computes a constant. An axis along which it does not vary may have size 1."""

_LARGEST = 1 << 22
"""Elements in one mask: that of 2,048 positions takes some milliseconds."""
_MOST_MASKS = 4
"""So many of that size may be held at once, as for a few heads or a small batch."""
_ELEMENTWISE: dict[str, Any] = {"add": np.add, "sub": np.subtract, "mul": np.multiply}
_ELEMENTWISE |= {"gt": np.greater, "ge": np.greater_equal, "lt": np.less, "le": np.less_equal}
_ELEMENTWISE |= {"eq": np.equal, "ne": np.not_equal, "abs": np.abs, "neg": np.negative}
_ELEMENTWISE |= {"and": np.bitwise_and, "or": np.bitwise_or, "not": np.invert, "copy": np.asarray}
_ELEMENTWISE |= {"select_n": lambda which, *choices: np.choose(which, choices)}
_OF_DIFFERENCES = ("sub", "gt", "ge", "lt", "le", "eq", "ne")
_KEEPING = ("convert_element_type", "reshape", "squeeze")
_LAYOUTS = ("iota", "broadcast_in_dim", "convert_element_type", "reshape", "squeeze", "transpose")


def contents_of(equation: Any, operands: Sequence[Contents | None]) -> Contents | None:
    """How to compute an equation's result, if all its operands and its op are known."""
    name = equation.primitive.name
    known = [operand for operand in operands if operand]
    if len(known) < len(operands) or not (name in _ELEMENTWISE or name in (*_LAYOUTS, "slice")):
        return None
    aval = equation.outvars[0].aval
    if not isinstance(aval.dtype, np.dtype):
        return None

    def compute() -> np.ndarray | Diagonals:
        given = [get() for get in known]
        arrays = [array for array in given if isinstance(array, np.ndarray)]
        is_small = len(arrays) == len(given) and _size(equation, arrays) <= _LARGEST
        if is_small:
            return np.asarray(_compute(equation, arrays), aval.dtype)
        values, rows = _on_diagonals(equation, given)
        return Diagonals(np.asarray(values, aval.dtype), rows)

    return cache(compute)


def _size(equation: Any, arrays: list[np.ndarray]) -> int:
    """How many elements of one mask must be held; or more, if there are many masks."""
    name, shape = equation.primitive.name, equation.outvars[0].aval.shape
    if name in _ELEMENTWISE:
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
    elif name == "iota":
        return shape[equation.params["dimension"]]
    elif name in ("broadcast_in_dim", "convert_element_type", "transpose"):
        return 0
    return max(math.prod(shape[-2:]), math.prod(shape) // _MOST_MASKS)


def _on_diagonals(equation: Any, given: list[np.ndarray | Diagonals]) -> Diagonals:
    name, shape = equation.primitive.name, equation.outvars[0].aval.shape
    if name not in _ELEMENTWISE:
        if not isinstance(given[0], Diagonals):
            raise _TooLarge
        return _moved(equation, given[0])
    rows = {array.rows for array in given if isinstance(array, Diagonals)}
    if len(rows) == 1 and all(isinstance(array, Diagonals) or array.size == 1 for array in given):
        values = (a.values if isinstance(a, Diagonals) else a.ravel() for a in given)
        return Diagonals(_ELEMENTWISE[name](*values), rows.pop())
    if shape[-2:-1] != shape[-1:]:
        raise _TooLarge
    size = shape[-1]
    counts = {
        a.shape[-2:]: a.ravel() for a in given if isinstance(a, np.ndarray) and a.size == size
    }
    is_counting = all((np.diff(count) == 1).all() for count in counts.values())
    if name not in _OF_DIFFERENCES or counts.keys() != {(size, 1), (1, size)} or not is_counting:
        raise _TooLarge
    offsets = {(size, 1): np.arange(1 - size, size), (1, size): 0}
    return Diagonals(_ELEMENTWISE[name](*(n[0] + offsets[axes] for axes, n in counts.items())))


def _moved(equation: Any, mask: Diagonals) -> Diagonals:
    """After an op of one operand that may have laid it out anew."""
    name, shape = equation.primitive.name, equation.outvars[0].aval.shape
    before, rank, rows = equation.invars[0].aval.shape, len(shape), mask.rows
    if name == "broadcast_in_dim":
        axes = equation.params["broadcast_dimensions"]
        if axes[-1] == rank - 1:
            return mask._replace(rows=axes[rows] - rank)
    elif name in _KEEPING and before[rows:] == shape[rows:]:
        return mask
    elif rows == -2 and [*equation.params.get("permutation", ())][-2:] == [rank - 1, rank - 2]:
        return Diagonals(mask.values[::-1])
    raise _TooLarge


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
    """The name of the square constant that an equation selects by, adds, subtracts or combines
    with. An axis of heads may lie between its rows and its columns."""
    name = equation.primitive.name
    if name not in ("select_n", "add", "sub", "mul", "and") or all(operands):
        return ""
    place = 0 if name == "select_n" or (operands[0] and name != "sub") else 1
    get, shape = operands[place], equation.invars[place].aval.shape
    if not get or len(shape) < 2 or shape[-1] not in shape[-3:-1] or shape[-1] < 2:
        return ""
    try:
        with np.errstate(all="ignore"):
            found = get()
    except (RecursionError, _TooLarge):  # A constant from a long loop is no mask.
        return ""
    mask = found.values if isinstance(found, Diagonals) else found
    if name in ("add", "sub"):
        scores = mask.astype(float) * (1 if name == "add" else -1)
        allowed, hidden = mask == 0, scores <= HIDING_SCORE
    else:  # The last operand of a select is what True chooses.
        is_inverted = name == "select_n" and bool(operands[-1])
        allowed, hidden = mask == (not is_inverted), mask == is_inverted
    if not (allowed | hidden).all():
        return ""
    if isinstance(found, Diagonals):
        seen = np.flatnonzero(allowed) - (shape[-1] - 1)
        is_band = len(seen) and len(seen) == seen[-1] - seen[0] + 1
        return band_text(int(seen[-1]), int(-seen[0]), shape[-1]) if is_band else ""
    if mask.shape[-3:] == (shape[-1], 1, shape[-1]):
        allowed = allowed[..., 0, :]
    return mask_text(allowed) if allowed.shape[-2:] == (shape[-1], shape[-1]) else ""
