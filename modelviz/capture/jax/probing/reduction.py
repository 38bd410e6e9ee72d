"""Reduces a JAX array to its `Stats`, on its own device."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from modelviz.capture.jax import versions
from modelviz.capture.probing.histograms import sample_places, with_histogram
from modelviz.ir.readings import Stats, pooled

_CHUNK = 1 << 16
"""Elements. So many stay in a CPU's cache for all the passes over them."""
_SAFE = 1e12
"""Values beyond this, or all below its inverse, are scaled before they are squared."""


def has_numbers(array: Any) -> bool:
    """Keys, tokens and mutable arrays have none."""
    dtype = getattr(array, "dtype", None)
    is_plain = isinstance(dtype, np.dtype) and dtype != jax.dtypes.float0
    return isinstance(array, float) or (is_plain and not versions.is_mutable(array))


def is_float(array: Any) -> bool:
    return has_numbers(array) and jnp.issubdtype(jnp.result_type(array), jnp.inexact)


def stats_of(array: Any) -> Stats:
    """Complex numbers count by their magnitude."""
    flat = _flat(array)
    step = _CHUNK if isinstance(flat, np.ndarray) else max(flat.size, 1)
    with np.errstate(all="ignore"):
        parts = [_reduced(flat[start : start + step]) for start in range(0, flat.size, step)]
    return parts[0] if len(parts) == 1 else pooled(parts)


def histogram_added(stats: Stats, array: Any) -> Stats:
    flat = _flat(array)
    return with_histogram(stats, np.asarray(_real(flat[sample_places(flat.size)])))


def norm_of(array: Any) -> float:
    """NaN if a value is not finite."""
    stats = stats_of(array)
    return math.nan if stats.nonfinite else math.hypot(stats.mean, stats.std) * stats.size**0.5


def _flat(array: Any) -> Any:
    """On a CPU, NumPy reads the same memory thrice as fast as XLA, and compiles nothing."""
    is_away = isinstance(array, jax.Array) and any(d.platform != "cpu" for d in array.devices())
    return (array if is_away else np.asarray(array)).reshape(-1)


def _real(flat: Any) -> Any:
    flat = abs(flat) if flat.dtype.kind == "c" else flat
    return flat if flat.dtype in (np.float32, np.float64) else flat.astype(np.float32)


def _reduced(flat: Any) -> Stats:
    xp, flat, size = np if isinstance(flat, np.ndarray) else jnp, _real(flat), flat.size
    low, high = float(flat.min()), float(flat.max())
    nans = highs = lows = 0
    if not (math.isfinite(low) and math.isfinite(high)):
        tests = flat != flat, flat == np.inf, flat == -np.inf
        nans, highs, lows = (int(xp.count_nonzero(test)) for test in tests)
        flat = flat[xp.isfinite(flat)]
        if not flat.size:
            return Stats(size, nans=nans, highs=highs, lows=lows)
        low, high = float(flat.min()), float(flat.max())
    zeros = int(xp.count_nonzero(flat == 0)) if low <= 0 <= high else 0
    scale = max(-low, high)
    flat, scale = (flat, 1) if 1 / _SAFE < scale < _SAFE or not scale else (flat / scale, scale)
    mean = float(flat.sum()) / flat.size
    variance = float(flat @ flat) / flat.size - mean**2
    if variance < mean**2:  # The difference has lost digits, so it is worth one more pass.
        flat = flat - mean
        variance = float(flat @ flat) / flat.size
    std = math.sqrt(variance) * (low < high)
    return Stats(size, mean * scale, std * scale, low, high, zeros, nans, highs, lows)
