"""Reduces a tensor to its `Stats` on its own device, in pieces, so that little is copied."""

from collections.abc import Iterator

import numpy as np
import torch

from modelviz.capture.probing import reduction
from modelviz.capture.torch import versions
from modelviz.capture.torch.tensors import is_wrapper, plainly, unobserved, without_kernel_modes
from modelviz.ir.readings import Stats, pooled

_WIDE = torch.float32, torch.float64


def stats_of(
    tensor: torch.Tensor, histogram: bool = False, known: Stats | None = None
) -> Stats | None:
    """None for a tensor whose values cannot be read. With `known`, it only adds the histogram.

    Under `vmap` it is of the whole batch, and a complex number counts by its magnitude.
    """
    if is_wrapper(tensor := versions.unwrapped(tensor)):
        with unobserved(), without_kernel_modes():
            return stats_of(tensor.detach().values(), histogram) if tensor.is_nested else None
    with plainly():
        if tensor.is_meta:
            return None
        try:
            values, size = _stored(tensor.detach())
            stats = known or _of_all(values, size)
            if not histogram or not values.numel():
                return stats
            return reduction.with_histogram(stats, _sample(values))
        except (BufferError, RuntimeError):  # A dtype without kernels, as packed ones are.
            return None


def _stored(tensor: torch.Tensor) -> tuple[torch.Tensor, int]:
    """The values that it stores, widest stride first, and their count with any implied zeros."""
    if tensor.is_nested:
        tensor = torch.cat([*map(torch.flatten, tensor.unbind())])
    size = tensor.numel()
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    elif tensor.is_mkldnn:
        tensor = tensor.to_dense()
    elif tensor.layout is not torch.strided:
        tensor = (tensor.coalesce() if tensor.is_sparse else tensor).values()
    if not tensor.is_contiguous():
        tensor = tensor.permute(sorted(range(tensor.dim()), key=tensor.stride, reverse=True))
    return tensor, size


def _sample(values: torch.Tensor) -> np.ndarray:
    places = reduction.sample_places(values.numel())
    if (flat := _as_numpy(values)) is not None:
        return flat[places]
    axes = np.unravel_index(places, tuple(values.shape) or (1,))
    taken = torch.atleast_1d(values)[tuple(torch.from_numpy(a).to(values.device) for a in axes)]
    return _as_floats(taken).cpu().numpy()


def _of_all(values: torch.Tensor, size: int) -> Stats:
    if (flat := _as_numpy(values)) is not None and len(flat) == size:
        most = reduction.PIECE_ON_CPU
        return reduction.reduced(flat[at : at + most] for at in range(0, size, most))
    implied, copies = size - values.numel(), 1
    while values.numel() and 0 in values.stride():  # An expanded axis is read once.
        axis = values.stride().index(0)
        values, copies = values.select(axis, 0), copies * values.shape[axis]
    most = reduction.PIECE_ON_CPU if values.is_cpu else reduction.PIECE_ELSEWHERE
    pieces = map(_as_floats, _pieces(values, most))
    stats = reduction.reduced(np.from_dlpack(piece) if piece.is_cpu else piece for piece in pieces)
    stats = pooled([stats, Stats(implied, zeros=implied)]) if implied else stats
    counts = "size", "zeros", "nans", "highs", "lows"
    return stats._replace(**{name: getattr(stats, name) * copies for name in counts})


def _as_numpy(values: torch.Tensor) -> np.ndarray | None:
    """Its memory as a flat array, if that can be reduced as it lies.

    Unlike `numpy()`, DLPack leaves the storage free to be resized.
    """
    is_plain = values.dtype in _WIDE and values.is_cpu and values.is_contiguous()
    return np.from_dlpack(values.resolve_neg()).reshape(-1) if is_plain else None


def _pieces(tensor: torch.Tensor, most: int) -> Iterator[torch.Tensor]:
    if tensor.numel() <= most:
        yield tensor.reshape(-1)
    elif tensor.is_contiguous():
        yield from tensor.view(-1).split(most)
    else:
        for rows in tensor.split(max(1, most * len(tensor) // tensor.numel())):
            yield from _pieces(rows.squeeze(0), most)


def _as_floats(piece: torch.Tensor) -> torch.Tensor:
    piece = piece.abs() if piece.is_complex() else piece.resolve_neg()
    if piece.dtype in _WIDE:
        return piece
    is_wide = piece.element_size() > 2 and not piece.is_mps  # Apple's GPUs have no float64.
    return piece.double() if is_wide else piece.float()
