"""Branches of convolutions that fork and are concatenated, where no module holds them."""

from modelviz.passes.matching.grouping import group
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import JOINS
from modelviz.passes.matching.search import back_to_one, block_around, is_closed
from modelviz.passes.matching.units import IMAGE_RANK, Unit
from modelviz.passes.records import Fact, Idiom, Role
from modelviz.passes.vocabulary import SMALL_MODEL

BRANCHES = "branches"
_FEWEST = 3
"""Two branches are a shortcut or a skip as often as not."""
_LAYERS = (Role.CONV, Role.POOL, Role.NORM, Role.ACTIVATION)


def find_branches(net: Net, unit: Unit) -> None:
    """Only in a long row of other layers, where they would take the room of the whole page."""
    if unit.op != "concat" or len(unit.data) < _FEWEST or len(unit.spec.shape) < IMAGE_RANK:
        return
    units, fork = back_to_one(unit, lambda other: other.role in _LAYERS or other.op in JOINS)
    ends = [value.unit for value in unit.data]
    if not (net.cuts_calls and fork and is_closed(units, unit)) or any(
        e.reader is not unit for e in ends
    ):
        return
    others = len(net.tree.items[block_around(net, units).id]) - len(units)
    if others >= SMALL_MODEL and sum(other.role == Role.CONV for other in units) >= _FEWEST:
        count = Fact("branches", len(ends), "concat of {}")
        group(net, units, Idiom(BRANCHES, Role.CONV, (count,), is_layer=False))
