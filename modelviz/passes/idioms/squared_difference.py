"""The squared difference of two arrays, as a model computes it for its own loss."""

from modelviz.passes.matching.grouping import group
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Idiom, Role


def find_squared_difference(net: Net, unit: Unit) -> None:
    """`(a - b) ** 2` of one shape, with its mean. In `x - x.mean()` the shapes differ."""
    square = unit.reader if unit.op == "sub" and len(unit.data) == 2 else None
    if not (square and square.is_square) or len({value.spec.shape for value in unit.data}) > 1:
        return
    means = [reader for reader in [square.reader] if reader and reader.op == "mean"]
    name = "mean " * bool(means) + "squared difference"
    group(net, [unit, square, *means], Idiom(name, Role.POOL))
