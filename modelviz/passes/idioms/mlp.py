"""Two linear layers around an activation, with or without a gate, and squeeze-and-excite."""

from modelviz.passes.idioms.matching import back_to_one, group, is_closed
from modelviz.passes.idioms.net import Net
from modelviz.passes.idioms.pool import GLOBAL_AVERAGE
from modelviz.passes.idioms.units import Unit
from modelviz.passes.records import Fact, Idiom, Role

_GATES = ("Sigmoid", "Hardsigmoid")


def find_mlp(net: Net, last: Unit) -> None:
    if last.name != "Linear" or not (hidden := last.source):
        return
    units = [last, hidden]
    if hidden.role == Role.RANDOM and hidden.source:
        units.append(hidden := hidden.source)
    if hidden.op == "mul" and len(hidden.operands) == 2:
        name, (gate, linear) = (
            "gated MLP",
            sorted((v.unit for v in hidden.operands), key=_is_linear),
        )
    else:
        name, gate, linear = "MLP", hidden, hidden.source or hidden
    first = gate.source
    if gate.role != Role.ACTIVATION or "Softmax" in gate.name or not first:
        return
    units += [gate, first, linear]
    if not (_is_linear(first) and _is_linear(linear) and is_closed(units, last)):
        return
    if {v.key for v in first.data} != {v.key for v in linear.data} or _goes_on(first, last):
        return
    width = first.fact("width")
    if first is linear and (name != "MLP" or gate.name == "GLU"):  # One layer makes both halves.
        name, width = "gated MLP", int(width) // 2
    facts = Fact("width", width, "width {}"), Fact("activation", gate.name)
    group(net, units, Idiom(name, Role.LINEAR, facts, is_layer=False))


def _is_linear(unit: Unit) -> bool:
    return unit.name == "Linear"


def _goes_on(first: Unit, last: Unit) -> bool:
    """Whether these are but two layers of a longer stack, which is best shown layer by layer."""
    before, after = first.source, last.reader
    if before and before.role == Role.RANDOM:
        before = before.source
    is_late = (
        before and before.role == Role.ACTIVATION and before.source and _is_linear(before.source)
    )
    return bool(
        is_late or (after and after.role == Role.ACTIVATION and "Softmax" not in after.name)
    )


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
    if is_pooled and len(layers) == 2 and is_closed(units, unit):
        width = Fact("width", layers[-1].fact("width"), "width {}", is_quiet=True)
        group(net, units, Idiom("squeeze-and-excite", Role.ATTENTION, (width,), is_layer=False))
