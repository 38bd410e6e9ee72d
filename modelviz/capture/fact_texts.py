"""The one spelling of each value in `Node.facts`, whatever the framework and the user wrote."""

import hashlib
from enum import Enum
from typing import Any

import numpy as np

from modelviz.ir.facts import CAUSAL, LOOKS_AHEAD

LARGEST_DIGESTED = 1 << 28
"""Bytes. Reading a larger constant would make a trace noticeably slower."""
HIDING_SCORE = -1e4
"""A score this low or lower is gone after a softmax. BERT's masks use exactly this."""
_LONGEST_LIST = 16
"""A longer list is a table that nobody reads in a diff, so its digest stands for it."""


def fact_text(value: Any) -> str:
    """Spells a static argument. Numbers keep their full precision, and `2.0` is `2`."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    if isinstance(value, int | float | complex | str | None):
        return str(value)
    if isinstance(value, slice):
        bounds = value.start or None, value.stop, None if value.step == 1 else value.step
        return ":".join("" if b is None else fact_text(b) for b in bounds).removesuffix(":")
    if isinstance(value, tuple | list | range):
        text = ",".join(
            f"({fact_text(part)})" if isinstance(part, tuple | list) else fact_text(part)
            for part in value
        )
        return text if len(value) <= _LONGEST_LIST else digest(text.encode())
    return "..." if value is ... else type(value).__name__


def digest(data: Any) -> str:
    """A short text that differs wherever the bytes of a contiguous buffer do."""
    return hashlib.sha256(data).hexdigest()[:16]


def mask_text(allowed: np.ndarray) -> str:
    """Names a mask that is a triangle or a band. Returns "" for any other.

    `allowed[..., i, j]` says whether position i sees position j. A window is the number of
    positions that one in the middle sees, itself included.

        1 0 0        1 0 0                  1 1 0
        1 1 0        1 1 0                  1 1 1
        1 1 1 causal 0 1 1 causal, window 2 0 1 1 window 3
    """
    size = allowed.shape[-1]
    first = allowed.reshape(-1, size, size)[0]
    behind = int(np.flatnonzero(first[:, 0]).max(initial=-1))
    ahead = int(np.flatnonzero(first[0]).max(initial=-1))
    band = np.tri(size, k=ahead, dtype=bool) & ~np.tri(size, k=-behind - 1, dtype=bool)
    return band_text(behind, ahead, size) if (allowed == band).all() else ""


def band_text(behind: int, ahead: int, size: int) -> str:
    """Names the mask in which each of so many positions sees so many before and after it.

    One that sees -1 before it does not see itself either.
    """
    least, most = sorted((behind, ahead))
    if least == 0 < most:
        side = LOOKS_AHEAD if ahead else CAUSAL
        return side if most == size - 1 else f"{side}, window {most + 1}"
    if (behind, ahead) == (-1, size - 1):
        return "only later positions"
    return f"window {2 * ahead + 1}" if 0 < ahead == behind < size - 1 else ""
