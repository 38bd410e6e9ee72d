"""Finds the formula, such as `B·T` or `H·W/256+1`, behind the sizes that one axis was seen with.

Each dimension was changed alone, which shows the part of the size that is proportional to it. A
few forms fit those parts. The first that also predicts a trace with all dimensions changed wins.

    T = 128 → 256 turns 65 into 129. So 64 of it go with T, and the guess is T/2+1.
    T = 384 gives 193, which bears that out.
"""

import math
import re
from collections.abc import Callable, Iterator
from fractions import Fraction

Sizes = dict[str, int]
"""A size for each named dimension."""
_Guess = tuple[str, Callable[[Sizes], Fraction | int]]
"""A formula's text, and its value for any sizes."""
_SHARE = re.compile(r"(?<!\w)\d+·[\w·]+/")
"""Finds a numerator, as in `5·T/16`."""


def formula(
    sizes: Sizes, size: int, changed: Sizes, seen: Sizes, tests: list[tuple[Sizes, int]]
) -> str | None:
    """Returns the text for an axis, or None if it is constant or follows no simple rule.

    Args:
        sizes, size: The dimensions in the first trace, and the axis there.
        changed, seen: By name, that dimension and the axis in the trace where it alone differs.
        tests: The dimensions and the axis in further traces, such as that where all differ.
    """
    names = [name for name in changed if seen[name] != size]
    if not names or not size or not all(sizes[name] for name in names):
        return None
    facts = [(sizes | {name: changed[name]}, seen[name]) for name in names]
    facts += [(sizes, size), *tests]
    growth = {name: Fraction(changed[name], sizes[name]) for name in names}
    fitting = [
        text
        for text, value in _guesses(sizes, size, growth, seen)
        if all(value(given) == result for given, result in facts)
    ]
    # Where both fit, `ceil(T/8)` is likelier than `T/8+1/2`, and than `ceil(T/9)`.
    return min(
        fitting, key=lambda t: (is_doubtful(t), bool(re.search(r"[+-]\d+/", t))), default=None
    )


def is_doubtful(text: str) -> bool:
    """Whether it has a fraction that a few small multiples of a size may fit by chance.

    H = 28, 56 and 84 give 1, 2 and 3 after a stride of 32, and `H/28` fits those.
    """
    divisors = map(int, re.findall(r"/(\d+)", text))
    return any(n.bit_count() > 1 for n in divisors) or bool(_SHARE.search(text))


def _guesses(sizes: Sizes, size: int, growth: dict[str, Fraction], seen: Sizes) -> Iterator[_Guess]:
    factors = [
        name
        for name in growth
        for power in (1, 2, 3)
        if size * growth[name] ** power == seen[name]
        for _ in range(power)
    ]
    for outer in (factors, []):
        scale = math.prod(sizes[name] for name in outer)
        parts = {
            name: (seen[name] - size) / (growth[name] - 1) / scale
            for name in growth
            if name not in outer
        }
        if not parts:
            yield _sum(sizes, [(outer, Fraction(size))])
            continue
        as_sum = [([name], part) for name, part in parts.items()]
        for terms in (as_sum, [(list(parts), as_sum[0][1])]):
            rest = Fraction(size, scale) - sum(part for _, part in terms)
            text, value = _sum(sizes, [*terms, ([], rest)])
            yield _times(outer, text, value) if outer else (text, value)
    if len(growth) == 1:
        [(name, times)] = growth.items()
        square = (seen[name] - size) / (times**2 - 1)  # As of the patches of a square image.
        yield _sum(sizes, [([name, name], square), ([], size - square)])
        yield from _rounded(name, sizes, size)


def _sum(sizes: Sizes, terms: list[tuple[list[str], Fraction]]) -> _Guess:
    """Each term is a product of dimensions, given with its value at `sizes`."""
    scaled = [(names, part / math.prod(sizes[n] for n in names)) for names, part in terms if part]
    text = ""
    for names, factor in sorted(scaled, key=lambda term: term[1] < 0):
        number = [str(abs(factor.numerator))] * (abs(factor.numerator) != 1 or not names)
        text += ("-" if factor < 0 else "+") + "·".join(number + names)
        text += f"/{factor.denominator}" * (factor.denominator != 1)
    return text.removeprefix("+"), lambda given: sum(
        factor * math.prod(given[name] for name in names) for names, factor in scaled
    )


def _times(names: list[str], text: str, value: Callable[[Sizes], Fraction | int]) -> _Guess:
    return f"{'·'.join(names)}·({text})", lambda s: math.prod(s[n] for n in names) * value(s)


def _rounded(name: str, sizes: Sizes, size: int) -> Iterator[_Guess]:
    """What strides leave of a size that they do not divide."""
    for stride in range(max(2, sizes[name] // (size + 1)), sizes[name] // max(size - 1, 1) + 2):
        for rounding in (math.floor, math.ceil):
            yield _rounding(name, stride, rounding)


def _rounding(name: str, stride: int, rounding: Callable[[Fraction], int]) -> _Guess:
    return f"{rounding.__name__}({name}/{stride})", lambda s: rounding(Fraction(s[name], stride))
