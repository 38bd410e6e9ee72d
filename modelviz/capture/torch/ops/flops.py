"""The FLOPs of one kernel: two for each multiply-add of a matmul, convolution or attention."""

import math
import sys
from collections.abc import Callable
from typing import Any

import torch

from modelviz.capture.calls.stack import Args, Kwargs
from modelviz.capture.torch.tensors import tensors_in

_OWN = ("aten", "prims", "profiler")
_OPAQUE_PARTS = (
    *("attention", "rnn", "sparse_mm", "sparse_addmm", "sspaddmm", "packed_", "scaled_mm", "fft_"),
    *("cholesky", "linalg_eig", "linalg_svd", "linalg_qr", "linalg_lu", "linalg_inv", "linalg_det"),
    *("_solve", "lstsq", "slogdet", "matrix_exp", "cdist", "pdist", "linalg_pinv"),
    *("spmm", "sampled_addmm", "sparse_matmul"),
)
"""Kernels with one of these in their names cost much, by no formula that is agreed on."""


def _product(left: Any, right: Any) -> int:
    return 2 * left.numel() * (right.shape[-1] if right.dim() > 1 else 1)


def _grouped_product(left: Any, right: Any) -> int:
    if (left.dim(), right.dim()) == (3, 2):
        return 2 * left.shape[1] * right.numel()
    return _product(left, right)


def _convolution(image: Any, weight: Any, result: Any, transposed: bool) -> int:
    """Padding counts, as in the papers. The holes of a transposed convolution do not."""
    places = (image if transposed else result).shape[2:]
    return 2 * image.shape[0] * math.prod(places) * weight.numel()


def _attention(query: Any, key: Any, value: Any) -> int:
    return 2 * math.prod(query.shape[:-1]) * key.shape[-2] * (key.shape[-1] + value.shape[-1])


def _recurrent(sequence: Any, from_input: Any, from_state: Any) -> int:
    return 2 * math.prod(sequence.shape[:-1]) * (from_input.numel() + from_state.numel())


def _trilinear(args: Args) -> int:
    """The kernel of `bilinear`: one multiply-add for each combination of indices."""
    shapes = [list(tensor.shape) for tensor in args[:3]]
    for shape, new_axes in zip(shapes, args[3:6], strict=True):
        for axis in sorted(new_axes):
            shape.insert(axis, 1)
    return 2 * math.prod(map(max, *shapes))


_FORMULAS: dict[str, Callable[[Args, Any], int]] = {
    **dict.fromkeys(("mm", "bmm", "mv", "dot", "vdot", "int_mm"), lambda a, _: _product(*a[:2])),
    **dict.fromkeys(("addmm", "baddbmm", "addbmm", "addmv"), lambda a, _: _product(*a[1:3])),
    "grouped_mm": lambda a, _: _grouped_product(*a[:2]),
    "convolution": lambda a, result: _convolution(a[0], a[1], result, a[6]),
    "convolution_backward": lambda a, _: _convolution(a[1], a[2], a[0], a[7]) * sum(a[10][:2]),
    "conv_tbc": lambda a, result: 2 * math.prod(result.shape[:2]) * a[1].numel(),
    "scaled_dot_product_flash_attention_for_cpu": lambda a, _: _attention(*a[:3]),
    "scaled_dot_product_flash_attention_for_cpu_backward": lambda a, _: 2 * _attention(*a[1:4]),
    "mkldnn_rnn_layer": lambda a, _: _recurrent(*a[:3]),
    "mkldnn_rnn_layer_backward": lambda a, _: 2 * _recurrent(*a[:3]),
    "trilinear": lambda a, _: _trilinear(a),
}


def formula_for(namespace: str, name: str) -> Callable[[Args, Any], int | None] | None:
    """From a kernel's arguments and result to its FLOPs, or to None if they cannot be known.

    Kernels that count as free have no formula.
    """
    formula = _FORMULAS.get(name.strip("_")) if namespace in _OWN else None
    if formula:
        return lambda args, result: (
            None
            if any(t.is_nested or t.layout is not torch.strided for t in tensors_in(args))
            else formula(args, result)
        )
    opaque = namespace not in _OWN or any(part in name for part in _OPAQUE_PARTS)
    return (lambda *_: None) if opaque and "sequence" not in name else None


def registered_flops(function: Any, args: Args, kwargs: Kwargs, result: Any) -> int | None:
    """Those of a custom op that has a formula from `register_flop_formula`.

    Private: nothing public looks one up. PyTorch's own formulas count in other ways than ours.
    """
    counter = sys.modules.get("torch.utils.flop_counter")
    if counter is None or function.namespace in (*_OWN, "higher_order"):
        return None
    formula = counter.flop_registry.get(function.overloadpacket) or counter.flop_registry.get(
        function
    )
    return int(formula(*args, **kwargs, out_val=result)) if formula else None
