"""The histogram of an array, from a sample that is small enough to leave its device."""

from functools import lru_cache

import numpy as np

from modelviz.ir.readings import Stats

_BINS, _SAMPLE = 24, 4096


@lru_cache(maxsize=256)
def sample_places(size: int) -> np.ndarray:
    """Indices into a flat array. They are drawn, since a stride might meet one channel only."""
    if size <= _SAMPLE:
        return np.arange(size)
    return np.sort(np.random.default_rng(0).integers(0, size, _SAMPLE))


def with_histogram(stats: Stats, sample: np.ndarray) -> Stats:
    values = sample.astype(np.float64)
    values = values[np.isfinite(values)] / 2  # The whole range might overflow.
    bins = (values - stats.min / 2) / (stats.max / 2 - stats.min / 2 or 1) * _BINS
    counts = np.bincount(bins.astype(int).clip(0, _BINS - 1), minlength=_BINS)
    return stats._replace(histogram=tuple(counts.tolist()))
