"""The scales and thresholds in a step, which tell blocks of different sizes apart.

A digest takes in sizes, so it says nothing about two blocks of different widths. Their numbers do:

    scores / 8, with heads of 64      and   scores / 16, with heads of 256      alike
    scores / 8, with heads of 64      and   scores * 3, with heads of 256       not alike
"""

import contextlib
import math
from collections.abc import Iterable, Iterator, Set

from modelviz.passes.equality.spellings import Facts
from modelviz.passes.matching.op_names import names
from modelviz.passes.records import Number

_WITH_NUMBERS = names("add sub mul div pow gt ge lt le eq ne max min clamp")
_OPERANDS = ("left", "right", "other", "min", "max")
_LEAST_SIZE = 4
"""A smaller size would explain numbers that are common for other reasons, such as 2."""
_ROUNDING = 4e-3
"""That of bfloat16, in which a scale may have been computed."""


def numbers_in(op: str, facts: Facts) -> Iterator[Number]:
    """Those of one op, given in its one form."""
    for name in _OPERANDS if op in _WITH_NUMBERS else ("scale",):
        if name in facts:
            with contextlib.suppress(ValueError):  # It is a list, or a name.
                if not math.isnan(value := float(facts[name])):
                    yield Number(op, value)


def unexplained(numbers: Iterable[Number], sizes: Set[int]) -> tuple[Number, ...]:
    """Leaves out each scale by the square root of one of these sizes."""
    roots = [size**power for size in sizes if size >= _LEAST_SIZE for power in (0.5, -0.5)]
    return tuple(
        number
        for number in numbers
        if number.op != "mul"
        or not any(math.isclose(number.value, root, rel_tol=_ROUNDING) for root in roots)
    )
