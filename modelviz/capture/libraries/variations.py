"""Inputs near one that a model has refused, the likeliest first.

An error often sets the size that it got against the one that it wants. Some axis of an input is
then off by that ratio, or both sides of an image by its root:

    f32[1,100,160]    "Expected 100 but got 50"         f32[1,50,160]
    f32[1,3,224,224]  "wants 1024 tokens, not 196"      f32[1,3,512,512]
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from fractions import Fraction

from modelviz.capture.libraries.widths import OPEN
from modelviz.capture.request import Sizes
from modelviz.ir.specs import Spec

_LARGEST_RATIO = 64
"""Numbers that are further apart are seldom two sizes of one axis."""


def replaced(value: Spec, numbers: Sequence[int]) -> Iterator[Spec]:
    """With an axis that has one of the numbers as its size, or the last two, set to another."""
    for got, wanted in itertools.permutations(numbers, 2):
        scaled = _scaled(value, Fraction(wanted, got)) if got in value.shape else ()
        yield from (other for other in scaled if wanted in other.shape and wanted > 1)


def rescaled(value: Spec, numbers: Sequence[int]) -> Iterator[Spec]:
    """With any axis, or the last two, scaled by a ratio of the numbers."""
    for got, wanted in itertools.permutations(numbers, 2):
        yield from _scaled(value, Fraction(wanted, got))


def _scaled(value: Spec, ratio: Fraction) -> Iterator[Spec]:
    shape = value.shape
    if max(ratio, 1 / ratio) > _LARGEST_RATIO:
        return
    if isinstance(value, Sizes):  # Only a mask of ones has a length to change.
        if value.rows == [[1] * shape[-1]] and (length := shape[-1] * ratio).denominator == 1:
            yield Sizes.of(*[1] * int(length))
        return
    if shape[3:] and shape[-1] == shape[-2]:
        for area in (shape[-1] ** 2 * ratio**2, shape[-1] ** 2 * ratio):
            if (side := math.isqrt(int(area))) ** 2 == area:
                yield Spec((*shape[:-2], side, side), value.dtype)
    for axis, size in enumerate(shape):
        if axis and size != OPEN and (size * ratio).denominator == 1:
            yield Spec((*shape[:axis], size * ratio, *shape[axis + 1 :]), value.dtype)


def recast(value: Spec) -> Iterator[Spec]:
    """With one more axis in front, or without the batch axis. A lone integer may be an index into
    the batch, for which the usual 1 is too large."""
    if value == Spec((1,), "int64"):
        yield Sizes.holding([0], value.shape)
    yield Spec((1, *value.shape), value.dtype)
    if value.shape[:1] == (1,):
        yield Spec(value.shape[1:], value.dtype)
