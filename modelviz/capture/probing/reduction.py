"""Reduces a flat array of float32 or float64 to its `Stats`.

The array is NumPy's for what lies on the CPU, where NumPy reads a framework's memory faster than
the framework does. On an accelerator it is PyTorch's or JAX's own, and only numbers leave it.
"""

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np

from modelviz.ir.readings import Stats, pooled

PIECE_ON_CPU, PIECE_ELSEWHERE = 1 << 18, 1 << 24
"""Elements. On the CPU, a piece stays in the cache for all the passes over it."""
_SAFE = 1e-12, 1e12
"""Values up to a size in this range can be squared and summed in float32."""
_LEAST_SCALE = 2.0**-126
"""The smallest normal float32. Dividing by less may be dividing by zero."""
_MOST_CANCELLED = 4
"""If the mean's square is more than so many variances, a sum of squares loses too many digits."""
_ROW = 1024
"""So many values can be added one after another without a loss of digits that would show."""
_BINS, _SAMPLE = 24, 4096


def reduced(pieces: Iterable[Any]) -> Stats:
    """The statistics of the pieces taken as one."""
    with np.errstate(all="ignore"):
        parts = [_of_piece(piece) for piece in pieces if len(piece)]
    return parts[0] if len(parts) == 1 else pooled(parts)


def norm_of(stats: Stats) -> float:
    if stats.nonfinite:
        return math.nan if stats.nans else math.inf
    return math.hypot(stats.mean, stats.std) * math.sqrt(stats.size)


@lru_cache(maxsize=256)
def sample_places(size: int) -> np.ndarray:
    """Indices into a flat array. They are drawn, since a stride might meet one channel only."""
    if size <= _SAMPLE:
        return np.arange(size)
    return np.sort(np.random.default_rng(0).integers(0, size, _SAMPLE))


def with_histogram(stats: Stats, sample: np.ndarray) -> Stats:
    """`sample` has the values at `sample_places`."""
    finite = sample[np.isfinite(sample)] if stats.nonfinite else sample
    values = finite.astype(np.float64) / 2  # The whole range might overflow.
    bins = (values - stats.min / 2) / (stats.max / 2 - stats.min / 2 or 1) * _BINS
    counts = np.bincount(bins.clip(0, _BINS - 1).astype(np.intp), minlength=_BINS)
    return stats._replace(histogram=tuple(counts.tolist()))


def _of_piece(piece: Any) -> Stats:
    size, low, high = len(piece), float(piece.min()), float(piece.max())
    if not (math.isfinite(low) and math.isfinite(high)):
        finite = piece[abs(piece) < math.inf]
        stats = _of_piece(finite) if len(finite) else Stats(0)
        highs, lows = _count(piece == math.inf), _count(piece == -math.inf)
        nans = size - stats.size - highs - lows
        return stats._replace(size=size, nans=nans, highs=highs, lows=lows)
    if low == high:
        return Stats(size, low, 0, low, high, size * (low == 0))
    zeros = _count(piece == 0) if low <= 0 <= high else 0
    return Stats(size, *_moments(piece, max(-low, high)), low, high, zeros)


def _count(mask: Any) -> int:
    return int(np.count_nonzero(mask) if isinstance(mask, np.ndarray) else mask.sum())


def _moments(piece: Any, largest: float) -> tuple[float, float]:
    """The mean and the standard deviation. Most pieces need only two sums."""
    scale = 1.0
    if not _SAFE[0] < largest < _SAFE[1]:
        scale = max(2.0 ** (math.frexp(largest)[1] - 1), _LEAST_SCALE * (piece.itemsize == 4))
        piece = piece / scale
    mean, variance = _by_sums(piece)
    if mean * mean > _MOST_CANCELLED * variance:
        shift = float(np.float32(mean)) if piece.itemsize == 4 else mean
        rest, variance = _by_sums(piece - shift)
        mean = shift + rest
    return mean * scale, math.sqrt(max(variance, 0)) * scale


def _by_sums(piece: Any) -> tuple[float, float]:
    if not isinstance(piece, np.ndarray):  # An accelerator's dot product may round to 16 bits.
        total, squares = piece.sum(), (piece * piece).sum()
    elif len(piece) % _ROW:
        total, squares = piece.sum(), piece.dot(piece)
    else:  # `einsum` adds thrice as fast as `sum`, but not in pairs.
        total, squares = np.einsum("ij->i", piece.reshape(-1, _ROW)).sum(), piece.dot(piece)
    mean = float(total) / len(piece)
    return mean, float(squares) / len(piece) - mean * mean
