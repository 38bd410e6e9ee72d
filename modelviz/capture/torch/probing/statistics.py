"""Reduces a tensor to its `Stats` on its own device, in pieces, so that little is copied."""

import math
from collections.abc import Iterator

import numpy as np
import torch

from modelviz.capture.probing.histograms import sample_places, with_histogram
from modelviz.capture.torch import versions
from modelviz.capture.torch.tensors import is_wrapper, plainly, unobserved, without_kernel_modes
from modelviz.ir.readings import Stats, pooled

_PIECE_ON_CPU, _PIECE_ELSEWHERE = 1 << 18, 1 << 24
"""Elements. On the CPU, a piece stays in the cache while it is read four times."""
_SAFE = 1e-12, 1e12
"""Values up to a size in this range can be squared and summed in float32."""
_MOST_CANCELLED = 20
"""If the mean's square is more than so many variances, a sum of squares loses too many digits."""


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
            places = torch.from_numpy(sample_places(values.numel())).to(values.device)
            flat = values.view(-1)[places] if values.is_contiguous() else _at(values, places)
            return with_histogram(stats, _as_floats(flat).cpu().numpy())
        except (NotImplementedError, RuntimeError):  # A dtype without kernels, as packed ones are.
            return None


def norm_of(stats: Stats) -> float:
    if stats.nonfinite:
        return math.nan if stats.nans else math.inf
    return math.hypot(stats.mean, stats.std) * math.sqrt(stats.size)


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


def _at(tensor: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
    axes = np.unravel_index(places.cpu().numpy(), tuple(tensor.shape))
    return tensor[tuple(torch.from_numpy(axis).to(tensor.device) for axis in axes)]


def _of_all(values: torch.Tensor, size: int) -> Stats:
    if not size:
        return Stats(0)
    implied, copies = size - values.numel(), 1
    while values.numel() and 0 in values.stride():  # An expanded axis is read once.
        axis = values.stride().index(0)
        values, copies = values.select(axis, 0), copies * values.shape[axis]
    most = _PIECE_ON_CPU if values.is_cpu else _PIECE_ELSEWHERE
    parts = [_of_piece(_as_floats(piece)) for piece in _pieces(values, most) if piece.numel()]
    parts += [Stats(implied, zeros=implied)] * bool(implied)
    stats = pooled(parts) if parts[1:] else parts[0]
    counts = "size", "zeros", "nans", "highs", "lows"
    return stats._replace(**{name: getattr(stats, name) * copies for name in counts})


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
    if piece.dtype in (torch.float32, torch.float64):
        return piece
    is_wide = piece.element_size() > 2 and not piece.is_mps  # Apple's GPUs have no float64.
    return piece.double() if is_wide else piece.float()


def _of_piece(piece: torch.Tensor) -> Stats:
    size, ends = piece.numel(), torch.aminmax(piece)
    low, high = ends.min.item(), ends.max.item()
    if not (math.isfinite(low) and math.isfinite(high)):
        finite = piece[piece.isfinite()]
        stats = _of_piece(finite) if finite.numel() else Stats(0)
        highs, lows = int(piece.isposinf().sum()), int(piece.isneginf().sum())
        return stats._replace(
            size=size, nans=size - stats.size - highs - lows, highs=highs, lows=lows
        )
    if low == high:
        return Stats(size, low, 0, low, high, size * (low == 0))
    zeros = 0
    if low <= 0 <= high:  # PyTorch's own count takes twenty times as long on the CPU.
        zeros = int(np.count_nonzero(piece.numpy() == 0) if piece.is_cpu else (piece == 0).sum())
    return Stats(size, *_moments(piece, max(-low, high)), low, high, zeros)


def _moments(piece: torch.Tensor, largest: float) -> tuple[float, float]:
    """The mean and the standard deviation. Most pieces need only a sum and a dot product."""
    scale = 1.0
    if not _SAFE[0] < largest < _SAFE[1]:
        scale = max(2.0 ** (math.frexp(largest)[1] - 1), torch.finfo(piece.dtype).tiny)
        piece = piece / scale
    mean, variance = _by_sums(piece)
    if mean * mean > _MOST_CANCELLED * variance:
        shift = piece.new_tensor(mean).item()  # As it is rounded for the subtraction.
        rest, variance = _by_sums(piece - shift)
        mean = shift + rest
    return mean * scale, math.sqrt(max(variance, 0)) * scale


def _by_sums(piece: torch.Tensor) -> tuple[float, float]:
    mean = piece.sum().item() / piece.numel()
    return mean, piece.dot(piece).item() / piece.numel() - mean * mean
