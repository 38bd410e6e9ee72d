"""The sum or the mean of what many layers give, as of the skip connections of a WaveNet."""

from math import isclose

from modelviz.passes.matching.grouping import group
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Fact, Idiom, Role, Step, idiom_of

_SUM, _MEAN = "sum", "mean"
_ROUNDING = 1e-3
"""A trace gives four digits of a setting."""
_MANY_TERMS = 4
"""Fewer, such as the embeddings of a token, are clearer with a ⊕ for each."""


def find_total(net: Net, last: Unit) -> None:
    """`total = total + term` in a loop, where nothing else reads the total until it is done."""
    if not _adds(last) or (last.reader and _adds_to(last.reader, last)):
        return
    sums = [last]
    while earlier := [v.unit for v in sums[-1].operands if _adds_to(sums[-1], v.unit)]:
        sums.append(earlier[0])
    own = set(sums)
    terms = [value for unit in sums for value in unit.data if value.unit not in own]
    sources = {value.unit for value in terms if value.unit.is_learned}
    is_plain = len(sources) == len(terms) and len({value.spec for value in terms}) == 1
    count, after = (Fact("terms", len(terms), "of {}"),), last.reader
    if after and after.is_scaling and isclose(after.factor * len(terms), 1, rel_tol=_ROUNDING):
        if is_plain and terms[2:]:
            group(net, [*sums, after], Idiom(_MEAN, Role.OP, count))
    elif is_plain and len(terms) >= _MANY_TERMS:
        group(net, sums, Idiom(_SUM, Role.OP, count))


def total_name(step: Step) -> str:
    """Either "sum" or "mean" if it is such a layer, and otherwise nothing."""
    return idiom.name if (idiom := idiom_of(step)) and idiom.name in (_SUM, _MEAN) else ""


def _adds(unit: Unit) -> bool:
    """Whether it adds two values, or one to the zero that a total starts from."""
    if unit.op != "add" or not unit.is_arithmetic or "alpha" in unit.step.facts:
        return False
    return len(unit.data) == 2 or unit.number("left", "right") == 0 or _starts_from_zeros(unit)


def _starts_from_zeros(unit: Unit) -> bool:
    given = [value.unit for value in unit.operands if not value.unit.is_live]
    return bool(given) and all("zeros" in other.step.title for other in given)


def _adds_to(later: Unit, total: Unit) -> bool:
    """One line of code does both, so that a layer's own last sum is a term and no total."""
    return (
        _adds(later)
        and _adds(total)
        and total.reader is later
        and later.step.source == total.step.source
    )
