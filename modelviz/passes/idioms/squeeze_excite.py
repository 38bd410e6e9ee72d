"""Squeeze-and-excite."""

from modelviz.passes.idioms.pool import GLOBAL_AVERAGE
from modelviz.passes.matching.grouping import group
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.search import back_to_one, is_closed
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Fact, Idiom, Role

_GATES = ("Sigmoid", "Hardsigmoid")


def find_squeeze_excite(net: Net, unit: Unit) -> None:
    """An array times a gate that two layers compute from its own average."""
    if unit.op != "mul" or len(unit.data) != 2:
        return
    gate = min(unit.data, key=lambda value: value.spec.size).unit
    if gate.name not in _GATES:
        return
    roles = (Role.LINEAR, Role.CONV, Role.ACTIVATION, Role.NORM, Role.POOL)
    units, _ = back_to_one(unit, lambda other: other.role in roles or other.op == "mean")
    layers = [other for other in units if other.role in (Role.LINEAR, Role.CONV)]
    is_pooled = units and (units[-1].name == GLOBAL_AVERAGE or units[-1].op == "mean")
    if is_pooled and len(layers) == 2 and layers[0].width > 1 and is_closed(units, unit):
        width = Fact("width", layers[-1].width, "width {}", is_quiet=True)
        group(net, units, Idiom("squeeze-and-excite", Role.ATTENTION, (width,), is_layer=False))
