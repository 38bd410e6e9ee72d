"""A scale and a shift that are computed from a condition, such as a timestep."""

from modelviz.passes.idioms.conv import chained
from modelviz.passes.idioms.linear import depth
from modelviz.passes.matching.grouping import group
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import CUTS
from modelviz.passes.matching.search import (
    applies_weight,
    block_around,
    private,
    units_in,
    upstream,
    whole_call,
    with_weights,
)
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Fact, Idiom, Role
from modelviz.passes.vocabulary import is_call


def find_modulation(net: Net, unit: Unit) -> None:
    """`x * (1 + scale) + shift`, with one scale and one shift for all positions of x."""
    if unit.op != "add" or len(unit.data) != 2:
        return
    shift, product = sorted(unit.data, key=lambda value: value.spec.size)
    if product.unit.op != "mul" or len(product.unit.data) != 2 or product.unit.reader is not unit:
        return
    scale, given = sorted(product.unit.data, key=lambda value: value.spec.size)
    units, factor = [unit, product.unit], scale.unit
    if factor.op == "add" and factor.number("left", "right") == 1 and factor.source:
        units, factor = units + private([factor], units), factor.source
    if not (_is_projected(factor) and _is_projected(shift.unit)):
        return
    if not scale.spec.size == shift.spec.size < given.spec.size:
        return
    norm = given.unit
    if norm.role == Role.NORM and norm.reader is product.unit:
        name = "adaLN" if norm.name == "LayerNorm" else f"adaptive {norm.name}"
        makers = {
            factor,
            shift.unit,
            *(u for u in [factor.source] if u and u.role == Role.ACTIVATION),
        }
        call = whole_call(net, [*units, norm], makers.__contains__)
        widths = [u.width for u in call if u.name == "Linear"]
        facts = (_condition(widths[0], scale.spec.shape),) if len(widths) == 1 else ()
        if group(net, call, idiom := Idiom(name, Role.NORM, facts)):
            _with_condition(net, unit.outermost, factor.outermost, idiom)
            return
    group(net, units, Idiom("modulation", Role.NORM))


def _condition(width: int, scale: tuple[int, ...]) -> Fact:
    """As in "with Linear 6×3072", for six scales, shifts and gates of the stream's width."""
    each = max(scale[1:], default=0) or width
    return Fact("condition", width if width % each else f"{width // each}×{each}", "with Linear {}")


def find_modulation_layer(net: Net, unit: Unit) -> None:
    """A module that is only an activation and a linear layer, which an adaptive norm reads."""
    activation = unit.source if unit.name == "Linear" else None
    if not (activation and activation.role == Role.ACTIVATION and activation.reader is unit):
        return
    module = block_around(net, [activation, unit])
    is_read = any(reader.name.startswith(("ada", "modulation")) for reader in unit.readers)
    if is_read and is_call(module) and units_in(net, module) == [activation, unit]:
        layers = [layer.idiom for layer in (activation, unit) if layer.idiom]
        group(net, [activation, unit], chained(layers, Role.LINEAR))


def find_modulation_table(net: Net, unit: Unit) -> None:
    """A block's own table, added to a condition that is then cut into scales, shifts and gates."""
    readers = unit.readers if unit.op == "add" else []
    norms = (reader for reader in readers if reader.name.startswith(("ada", "modulation")))
    is_read = any(value.spec.size > unit.spec.size for norm in norms for value in norm.data)
    if is_read and unit.source and applies_weight(unit, "add"):
        group(net, with_weights([unit]), Idiom("modulation table", Role.EMBEDDING))


def _with_condition(net: Net, norm: Unit, factor: Unit, idiom: Idiom) -> None:
    """Names a module that embeds the condition too, and does nothing else."""
    making = upstream([factor], lambda unit: unit.is_live)
    call = whole_call(net, units := [norm, factor], lambda u: u in making or not u.is_live)
    if factor is not norm and call is not units:
        group(net, call, idiom._replace(is_layer=False))


def _is_projected(unit: Unit) -> bool:
    """Whether it holds a linear layer, is a part of one, or adds a learned table to one."""
    return depth(unit) > 0 or (unit.op in CUTS | {"add"} and unit.is_learned and bool(unit.source))
