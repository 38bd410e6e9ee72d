"""A penalty on the size of the weights, which is added to a loss."""

from modelviz.passes.matching.grouping import group
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import JOINS, SUMS
from modelviz.passes.matching.search import is_closed, upstream
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Idiom, Role

WEIGHT_DECAY = "weight decay"
_TOTALS = SUMS | JOINS | {"add"}


def find_weight_decay(net: Net, last: Unit) -> None:
    """One number that is the scaled sum of the squares of several weights."""
    is_number = last.is_learned and not last.is_live and last.spec.size == 1
    if not (is_number and last.reader and last.reader.op == "add" and last.reader.is_live):
        return
    units = upstream([last], lambda unit: unit.is_learned and not unit.is_live, len(net.units))
    squares = [unit for unit in units if unit.is_square and unit.has_weights]
    rest = {*units} - {*squares}
    is_sum = all((u.op in _TOTALS or u.is_scaling) and not u.has_weights for u in rest)
    if squares[1:] and is_sum and is_closed(units, last):
        group(net, units, Idiom(WEIGHT_DECAY, Role.POOL))
