"""A penalty on the size of the weights, which is added to a loss."""

from modelviz.ir.graph import NodeKind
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
    loss = last.reader if is_number else None
    if not (loss and loss.op == "add" and loss.is_live and loss.spec.size == 1):
        return
    if not all(user.step.kind == NodeKind.OUTPUT or user.is_scaling for user in loss.users):
        return
    units = upstream([last], lambda unit: unit.is_learned and not unit.is_live, len(net.units))
    squares = [u for u in units if u.is_square and u.spec.size == sum(u.step.weights.values())]
    rest = {*units} - {*squares}
    is_sum = all(u.op in _TOTALS or (u.is_scaling and u.factor > 0) for u in rest)
    is_sum = is_sum and not any(unit.has_weights for unit in rest)
    if squares[1:] and is_sum and is_closed(units, last):
        group(net, units, Idiom(WEIGHT_DECAY, Role.POOL))
