"""What many layers give, summed or collected one by one, as the skips of a WaveNet are."""

import re
from math import isclose

from modelviz.passes.matching.grouping import group
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import WRITES
from modelviz.passes.matching.units import ROUNDING, Unit
from modelviz.passes.records import Fact, Idiom, Role, Step, idiom_of
from modelviz.passes.vocabulary import RESHAPES

_SUM, _MEAN, _STACK = _NAMES = "sum", "mean", "stack"
_MANY_TERMS = 4
"""Fewer, such as the embeddings of a token, are clearer with a ⊕ for each. The division of a
mean counts as one."""


def find_total(net: Net, last: Unit) -> None:
    """`total = total + term` or `out[i] = term` in a loop, where nothing else reads the total
    until it is done. A sum that is divided by its count is a mean."""

    def goes_into(total: Unit, later: Unit | None) -> bool:
        """One line of code does both, so that a layer's own last sum is a term and no total."""
        is_next = later and total.reader is later and total.step.source == later.step.source
        return bool(
            later and is_next and _result_name(net, total) == _result_name(net, later) != ""
        )

    if not (name := _result_name(net, last)) or goes_into(last, last.reader):
        return
    steps = [last]
    for step in steps:
        steps += {value.unit for value in step.operands if goes_into(value.unit, step)}
    own, after = set(steps), last.reader
    terms = [value for unit in steps for value in unit.data if value.unit not in own]
    sources = {value.unit for value in terms if value.unit.is_learned}
    moves = (s for unit in steps for v in unit.operands if v.unit in own for s in v.via)
    is_overwritten = name == _STACK and len({unit.step.part for unit in steps}) < len(steps)
    if len(sources) != len(terms) or len({value.spec for value in terms}) != 1:
        return
    if is_overwritten or any(step.title in RESHAPES for step in moves):
        return
    count = (Fact("terms", len(terms), "of {}"),)
    is_scaled = after and after.is_scaling and "rounding_mode" not in after.step.facts
    is_mean = after and is_scaled and isclose(after.factor * len(terms), 1, rel_tol=ROUNDING)
    if after and is_mean and name == _SUM and len(terms) >= _MANY_TERMS - 1:
        group(net, [*steps, after], Idiom(_MEAN, Role.OP, count))
    elif len(terms) >= _MANY_TERMS:
        group(net, steps, Idiom(name, Role.OP, count))


def total_name(step: Step) -> str:
    """Either "sum", "mean" or "stack" if it is such a layer, and otherwise nothing."""
    return idiom.name if (idiom := idiom_of(step)) and idiom.name in _NAMES else ""


def _result_name(net: Net, unit: Unit) -> str:
    """What a row of such steps makes. One writes at one index, or adds two values, or adds
    one to the zero that a total starts from."""
    if unit.op in WRITES and unit.is_arithmetic:
        return _STACK * bool(re.fullmatch(r"\[(:,)*-?\d+\]", unit.step.part))
    if unit.op != "add" or not unit.is_arithmetic or "alpha" in unit.step.facts:
        return ""
    if len(unit.data) == 2 or unit.number("left", "right") == 0:
        return _SUM
    given = (net.traced[edge.source] for op in unit.ops for edge in net.traced_into[op.id])
    return _SUM * any("zeros" in (op.call or op.title) for op in given)
