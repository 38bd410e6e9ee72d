"""What one equation says about itself: what sort of op it is, and its settings."""

from collections.abc import Sequence
from typing import Any, TypeVar

from jax.extend import core

from modelviz.capture.jax import internals, versions
from modelviz.capture.settings import settings_in
from modelviz.capture.slices import part_text

T = TypeVar("T")

CONTROL_FLOW = frozenset({"scan", "while", "cond"})
DRAWS = frozenset({"random_bits", "random_gamma", "rng_bit_generator", "rng_uniform"})
CASTS = frozenset({"convert_element_type", "sharding_constraint", "device_put", "copy", "reshard"})
CASTS |= {"stop_gradient"}
MOVES = CASTS | {"slice", "dynamic_slice", "gather", "split", "unstack", "all_gather"}
MOVES |= {"reshape", "squeeze", "transpose", "broadcast_in_dim", "select_n"}
_KEEP_ZEROS = {"broadcast_in_dim", "convert_element_type", "select_n", "add", "sub", "neg"}
PAIRWISE = frozenset({"optimization_barrier", "device_put", "psum", "pmax", "pmin", "ppermute"})
PAIRWISE |= {"psum2"}
"""Each result depends on the operand in its own position, and on no other."""
_ARITHMETIC = frozenset({"add", "sub", "mul", "div", "pow", "max", "min"})
_ARITHMETIC |= {"gt", "lt", "ge", "le", "eq", "ne"}


def op_settings(equation: Any) -> dict[str, str]:
    name, params = equation.primitive.name, equation.params
    settings = settings_in(params) if params else {}
    if name in _ARITHMETIC:
        for side, operand in zip(("left", "right"), equation.invars, strict=False):
            if _is_scalar(operand):
                settings[side] = _number(operand)
    elif name == "integer_pow":
        settings["right"] = str(params["y"])
    elif name == "dot_general":
        settings["axis"] = str(params["dimension_numbers"][0]).replace(" ", "")
    elif name == "conv_general_dilated":
        kernel = [
            equation.invars[1].aval.shape[i] for i in params["dimension_numbers"].rhs_spec[2:]
        ]
        settings = settings_in({"kernel_shape": kernel}) | settings
    return settings


def part_taken(equation: Any, call: str) -> str:
    """What a slice of the user's takes. Empty within a library function, which may change."""
    is_users = call == "" or "index" in call or "slice" in call
    return slice_text(equation) if equation.primitive.name == "slice" and is_users else ""


def slice_text(equation: Any) -> str:
    params, shape = equation.params, equation.invars[0].aval.shape
    strides = params["strides"] or [1] * len(shape)
    return part_text(
        shape, [*map(slice, params["start_indices"], params["limit_indices"], strides)]
    )


def call_settings(equation: Any) -> dict[str, str]:
    """The fractions that a library function is given, such as leaky_relu's slope."""
    literals = [operand for operand in equation.invars if _is_scalar(operand)]
    given = [_number(operand) for operand in literals if operand.aval.dtype.kind == "f"]
    return {"value": ", ".join(given)} if given else {}


def _is_scalar(operand: Any) -> bool:
    return isinstance(operand, core.Literal) and not operand.aval.shape


def _number(literal: Any) -> str:
    return f"{literal.aval.dtype.type(literal.val).item():.4g}"


def called_jaxpr(equation: Any) -> Any:
    """The sub-jaxpr that an equation simply calls, as jit, remat and shard_map do, or None."""
    bodies = [p for p in equation.params.values() if isinstance(p, core.Jaxpr | core.ClosedJaxpr)]
    if len(bodies) != 1:
        return None
    if equation.primitive.name == versions.PMAP:
        return bodies[0]
    jaxpr = getattr(bodies[0], "jaxpr", bodies[0])
    for outer, inner in ((equation.invars, jaxpr.invars), (equation.outvars, jaxpr.outvars)):
        if _ranks(outer) != _ranks(inner):
            return None  # Such as the scalar function of a reduction.
    return bodies[0]


def _ranks(variables: Any) -> list[int]:
    return [getattr(variable.aval, "ndim", 0) for variable in variables]


def refs_written(equation: Any, operands: Sequence[T]) -> list[T]:
    """Those of the operands that are mutable arrays which the equation may write to."""
    if not equation.effects:
        return []
    pairs = enumerate(zip(equation.invars, operands, strict=True))
    return [value for i, (atom, value) in pairs if internals.writes(equation, i, atom)]


def gives_zeros(name: str, are_zeros: list[bool]) -> bool:
    """Whether an op's result is all zeros, if those of its operands are that are flagged so."""
    if name == "mul":
        return any(are_zeros)
    return name in _KEEP_ZEROS and all(are_zeros)
