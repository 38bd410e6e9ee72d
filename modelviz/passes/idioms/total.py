"""What many layers give, summed or collected one by one, as the skips of a WaveNet are."""

from math import isclose

from modelviz.passes.matching.grouping import group
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import WRITES
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Fact, Idiom, Role, Step, idiom_of

_SUM, _MEAN, _STACK = _NAMES = "sum", "mean", "stack"
_MANY_TERMS = 4
"""Fewer, such as the embeddings of a token, are clearer with a ⊕ for each."""
_ROUNDING = 1e-3
"""A trace gives four digits of a setting."""


def find_total(net: Net, last: Unit) -> None:
    """`total = total + term` or `out[i] = term` in a loop, where nothing else reads the total
    until it is done. A sum that is divided by its count is a mean."""

    def goes_into(total: Unit, later: Unit | None) -> bool:
        """One line of code does both, so that a layer's own last sum is a term and no total."""
        is_next = later and total.reader is later and total.step.source == later.step.source
        return bool(later and is_next and _name(net, total) == _name(net, later) != "")

    if not (name := _name(net, last)) or goes_into(last, last.reader):
        return
    steps = [last]
    while earlier := [v.unit for v in steps[-1].operands if goes_into(v.unit, steps[-1])]:
        steps.append(earlier[0])
    own, after = set(steps), last.reader
    terms = [value for unit in steps for value in unit.data if value.unit not in own]
    sources = {value.unit for value in terms if value.unit.is_learned}
    if len(sources) != len(terms) or len({value.spec for value in terms}) != 1:
        return
    count = (Fact("terms", len(terms), "of {}"),)
    factor = after.factor if after and after.is_scaling and name == _SUM else 0
    if after and terms[2:] and isclose(factor * len(terms), 1, rel_tol=_ROUNDING):
        group(net, [*steps, after], Idiom(_MEAN, Role.OP, count))
    elif len(terms) >= _MANY_TERMS:
        group(net, steps, Idiom(name, Role.OP, count))


def total_name(step: Step) -> str:
    """Either "sum", "mean" or "stack" if it is such a layer, and otherwise nothing."""
    return idiom.name if (idiom := idiom_of(step)) and idiom.name in _NAMES else ""


def _name(net: Net, unit: Unit) -> str:
    """What a row of such steps makes. One writes a part of its own, or adds two values, or adds
    one to the zero that a total starts from."""
    if unit.op in WRITES and unit.is_arithmetic and unit.step.part:
        return _STACK
    if unit.op != "add" or not unit.is_arithmetic or "alpha" in unit.step.facts:
        return ""
    if len(unit.data) == 2 or unit.number("left", "right") == 0:
        return _SUM
    given = (net.traced[edge.source] for op in unit.ops for edge in net.traced_into[op.id])
    return _SUM * any("zeros" in (op.call or op.title) for op in given)
