"""The arguments of an op that no size or dtype decides.

A wider layer changes the digests of all that follows it. These are still compared there.
"""

import re
from collections import Counter

from modelviz.compare.causes import fact_differences
from modelviz.compare.detail import Detail, differing
from modelviz.ir.facts import CLIPS, MASK, NO_GRAD, OPTIMIZER, STORED, VALUE
from modelviz.ir.graph import OP_KINDS, Node
from modelviz.ir.specs import Spec

_NUMBERS = {"p", "ord", "eps", "momentum", "label_smoothing", "correction", "ignore_index"}
_NUMBERS |= {"negative_slope", "alpha", "beta", "margin", "delta"}
_OF_DTYPE = {"fill", "min", "max"}
"""Only round values of these count. Another may be a size, or the greatest of a dtype."""
_NO_OPTIONS = {CLIPS, MASK, NO_GRAD, OPTIMIZER, STORED, VALUE}


def other_options(old: list[Node], new: list[Node]) -> list[Detail]:
    """For the traced ops behind two steps. Other ops may have other arguments for one purpose."""
    sides = [[op for op in side if op.kind in OP_KINDS] for side in (old, new)]
    if Counter(op.title for op in sides[0]) != Counter(op.title for op in sides[1]):
        return []
    return fact_differences(*sides, keeps=_is_option)


def other_entry(old: str, new: str, before: Spec, after: Spec) -> list[Detail]:
    """Whether two slices, of arrays of these shapes, take another part of an axis that has
    kept its length, as `[:,0]` and `[:,-1]` do."""
    axes = zip(
        *(part.strip("[]").split(",") for part in (old, new)),
        before.shape,
        after.shape,
        strict=False,
    )
    is_other = any(first != second and length == other for first, second, length, other in axes)
    return differing("part", old, new) if is_other and old.count("[") == new.count("[") == 1 else []


def _is_option(name: str, text: str) -> bool:
    if name in _OF_DTYPE:
        return bool(re.fullmatch(r"-?(\d(\.\d{1,4})?|10+|1e-?\d+|inf)", text))
    return name in _NUMBERS or (name not in _NO_OPTIONS and text.replace("_", "").isalpha())
