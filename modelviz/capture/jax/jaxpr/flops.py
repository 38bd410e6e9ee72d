"""The FLOPs of one equation: two for each multiply-add of a matmul or convolution."""

import math
from typing import Any

_KERNELS = ("pallas_call", "ffi_call", "custom_call", "pure_callback", "io_callback")
_SOLVERS = ("cholesky", "eig", "eigh", "fft", "geqrf", "lu", "qr", "svd", "triangular_solve")
_FORMS = ("schur", "hessenberg", "tridiagonal", "tridiagonal_solve", "householder_product")
_OPAQUE = frozenset({*_KERNELS, *_SOLVERS, *_FORMS, "custom_linear_solve", "linear_call"})
_OPAQUE_PARTS: tuple[str, ...] = (
    "attention",
    "rnn_",
    "scaled_dot",
    "scaled_matmul",
    "custom_partitioning",
)
_OPAQUE_PARTS += ("coo_dot", "csr_dot", "spdot", "_matvec", "_matmat")


def op_flops(equation: Any) -> int | None:
    """None for a kernel or solver whose work the shapes do not tell."""
    name, params = equation.primitive.name, equation.params
    if name == "dot_general":
        (contracted, _), _ = params["dimension_numbers"]
        depth = math.prod(equation.invars[0].aval.shape[axis] for axis in contracted)
        return 2 * equation.outvars[0].aval.size * depth
    if name == "ragged_dot":
        return 2 * equation.invars[0].aval.size * equation.invars[1].aval.shape[-1]
    if name == "ragged_dot_general":
        left, right = (operand.aval.shape for operand in equation.invars[:2])
        numbers = params["ragged_dot_dimension_numbers"]
        (_, contracted), (_, batch) = numbers.dot_dimension_numbers
        skipped = {*contracted, *batch, *numbers.rhs_group_dimensions}
        return 2 * math.prod(left) * math.prod(n for i, n in enumerate(right) if i not in skipped)
    if name == "conv_general_dilated":
        return _convolution_flops(equation)
    if name == "pallas_call" and params["cost_estimate"]:
        return int(params["cost_estimate"].flops)
    return None if name in _OPAQUE or any(part in name for part in _OPAQUE_PARTS) else 0


def _convolution_flops(equation: Any) -> int:
    params, numbers = equation.params, equation.params["dimension_numbers"]
    image, kernel, result = (
        [variable.aval.shape[axis] for axis in axes]
        for variable, axes in zip([*equation.invars, *equation.outvars], numbers, strict=True)
    )
    axes = (image[2:], kernel[2:], result[2:], params["window_strides"], params["lhs_dilation"])
    return 2 * result[0] * kernel[0] * kernel[1] * math.prod(map(_products, *axes))


def _products(size: int, window: int, places: int, stride: int, spacing: int) -> int:
    """Along one axis. Padding counts, as in the papers, but only as much as keeps the size.

    The zeros that a transposed convolution or a gradient puts around and between the elements
    do not count, so each gradient of a convolution costs as much as the convolution.
    """
    steps = -(-size // stride)
    if places == steps and spacing == 1:
        return places * window
    return min(places * window, steps * window, size * places)
