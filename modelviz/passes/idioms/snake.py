"""The periodic activation of audio models."""

from modelviz.passes.matching.grouping import group_first
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.search import back_to_one, is_closed, with_weights
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Idiom, Role

_SCALINGS = ("mul", "div")


def find_snake(net: Net, unit: Unit) -> None:
    """`x + sin(a * x) ** 2 / b`, where a and b are numbers or weights."""
    if unit.op != "add" or len(unit.data) != 2:
        return
    units, _ = back_to_one(unit, _may_belong)
    rest = [other for other in units[1:] if other.op not in _SCALINGS]
    if len(rest) == 2 and rest[0].is_square and rest[1].op == "sin" and is_closed(units, unit):
        group_first(net, [with_weights(units), units], Idiom("Snake", Role.ACTIVATION))


def _may_belong(unit: Unit) -> bool:
    if len(unit.data) != 1:
        return False
    is_dividend = "left" not in unit.step.settings and unit.operands[0] in unit.data
    return is_dividend if unit.op == "div" else unit.op in ("mul", "sin") or unit.is_square
