"""The second-order term of a factorization machine."""

from modelviz.passes.matching.grouping import group
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.search import following, is_closed
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Idiom, Role


def find_factorization(net: Net, difference: Unit) -> None:
    """`sum(v) ** 2 - sum(v ** 2)`, with the sum and the halving after it."""
    if difference.op != "sub" or len(difference.data) != 2:
        return
    square, total = (value.unit for value in difference.data)
    summed, squared = square.source, total.source
    if not (summed and squared and _squares(square) and _squares(squared)):
        return
    units = [square, total, summed, squared, difference]
    is_of_one = len({(v.key, *(s.id for s in v.via)) for v in (*summed.data, *squared.data)}) == 1
    is_of_one = is_of_one and not any(v.via for u in (square, total, difference) for v in u.data)
    is_along_one_axis = (
        summed.op == total.op == "sum" and summed.step.settings == total.step.settings
    )
    if is_of_one and is_along_one_axis and is_closed(units, difference):
        after = following(difference, lambda unit: unit.op == "sum" or unit.is_scaling)[:2]
        group(net, units + after, Idiom("factorization machine", Role.POOL))


def _squares(unit: Unit) -> bool:
    is_product = unit.op == "mul" and len(unit.operands) == 2
    return unit.is_square or (is_product and len({value.key for value in unit.operands}) == 1)
