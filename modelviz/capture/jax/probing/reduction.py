"""Reduces a JAX array to its `Stats`, on its own device."""

from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from modelviz.capture.jax import internals, versions
from modelviz.capture.probing import reduction
from modelviz.ir.readings import Stats


def has_numbers(array: Any) -> bool:
    """Keys, tokens and mutable arrays have none."""
    dtype = getattr(array, "dtype", None)
    is_plain = isinstance(dtype, np.dtype) and dtype != jax.dtypes.float0
    return isinstance(array, float) or (is_plain and not versions.is_mutable(array))


def is_float(array: Any) -> bool:
    return has_numbers(array) and _is_inexact(getattr(array, "dtype", float))


@cache
def _is_inexact(dtype: Any) -> bool:
    return jnp.issubdtype(dtype, jnp.inexact)


def stats_of(array: Any) -> Stats:
    """Complex numbers count by their magnitude."""
    flat = _flat(array)
    most = reduction.PIECE_ON_CPU if isinstance(flat, np.ndarray) else reduction.PIECE_ELSEWHERE
    return reduction.reduced(_real(flat[at : at + most]) for at in range(0, flat.size, most))


def histogram_added(stats: Stats, array: Any) -> Stats:
    flat = _flat(array)
    sample = _real(flat[reduction.sample_places(flat.size)])
    return reduction.with_histogram(stats, np.asarray(sample))


def _flat(array: Any) -> Any:
    """Within a shard_map it goes to the host, since an op there would be one of each device's."""
    whole = internals.on_all_devices(array)
    is_own = whole is array and isinstance(array, jax.Array)
    is_away = is_own and any(device.platform != "cpu" for device in array.devices())
    return (array if is_away else np.asarray(whole)).reshape(-1)


def _real(flat: Any) -> Any:
    flat = abs(flat) if flat.dtype.kind == "c" else flat
    if flat.dtype in (np.float32, np.float64):
        return flat
    is_wide = flat.itemsize > 2 and isinstance(flat, np.ndarray)
    return flat.astype(np.float64 if is_wide else np.float32)
