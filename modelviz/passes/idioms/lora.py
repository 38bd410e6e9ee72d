"""A low-rank adapter beside the layer that it adapts."""

import math
from collections.abc import Iterable
from itertools import pairwise, permutations

from modelviz.ir.graph import NodeKind
from modelviz.passes.idioms.linear import depth
from modelviz.passes.matching.grouping import group
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import CUTS, names
from modelviz.passes.matching.search import block_around, is_closed, units_in, upstream
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Block, Fact, Idiom, Role
from modelviz.passes.vocabulary import is_call

_DORA = "DoRA rank"
_IN_DORA = names("add sub mul div eye")
"""Its ops besides the layers and the norm. It gets B·A by giving them an identity matrix."""


def find_lora(net: Net, unit: Unit) -> None:
    """`base(x) + scale * up(down(x))`, where `down` is far narrower than x and the result."""
    if unit.op != "add" or len(unit.operands) != 2 or "alpha" in unit.step.facts:
        return
    for given, last in permutations(value.unit for value in unit.operands):
        base = _cut_from(given)
        adapter = _adapter(last) if base.role in (Role.LINEAR, Role.CONV) else []
        layers = [other for other in adapter if other.role == base.role]
        if len(layers) != 2 or not base.idiom or not base.data:
            continue
        up, down = layers
        width = base.width if given is base else given.spec.shape[-1]
        is_beside = [v.key for v in adapter[-1].data] == [v.key for v in base.data]
        is_narrow = 2 * down.width <= min(width, depth(base)) and up.width == width
        is_update = up.fact("kernel") in (0, 1) and down.fact("kernel") in (1, base.fact("kernel"))
        if is_beside and is_narrow and is_update and is_closed([unit, given, *adapter], unit):
            widths = depth(down), down.width, up.width
            halves = (adapter[adapter.index(down) :], adapter[: adapter.index(down)])
            if _name_halves(net, halves, widths) and given is base:
                group(net, [base, *adapter, unit], _adapted(base.idiom, widths[1]), merge=True)
            return


def find_dora(net: Net, total: Unit) -> None:
    """A module of a layer and such an adapter, which also divides a learned length for each
    feature by the norm of their joint weight. That arithmetic is not drawn."""
    base = total.operands[0].unit if total.op == "add" and total.operands[1:] else total
    if base.name != "Linear" or not base.idiom or not is_call(module := block_around(net, [total])):
        return
    units = units_in(net, module)
    norms = [u for u in units if u.op and u.step.kind != NodeKind.PARAM and u.op not in _IN_DORA]
    if len(norms) != 1 or units[-1] is not total or not _is_dora_norm(net, norms[0], base):
        return
    if any(unit.idiom and unit.role not in (Role.LINEAR, Role.RANDOM) for unit in units):
        return
    for up in (unit for unit in units if unit.name == "Linear" and unit.spec == base.spec):
        adapter = _adapter(up)
        layers = [unit for unit in adapter if unit.name == "Linear"]
        is_beside = layers[1:] and adapter[-1].source is base.source
        if is_beside and 2 * layers[1].width <= min(base.width, depth(base)):
            rank = Fact(_DORA, layers[1].width, _DORA + " {}")
            group(net, units, base.idiom._replace(facts=(*base.idiom.facts, rank)))
            return


def _is_dora_norm(net: Net, norm: Unit, base: Unit) -> bool:
    """Whether it is a norm of the base's weight plus a product, by which a weight is divided."""
    ratio, joint = norm.reader, upstream([norm], lambda unit: unit.step.id not in net.fed)
    if not (norm.op.endswith("norm") and ratio and ratio.op == "div" and ratio.has_weights):
        return False
    own = {name for step in base.steps for name in step.weights}
    has_base = any(own & unit.step.weights.keys() for unit in joint)
    divisions = (op for op in ratio.ops if op.title == "div")
    is_above = all(net.traced[net.traced_into[op.id][0].source].weights for op in divisions)
    return has_base and is_above and any(unit.name == "Linear" for unit in joint)


def _cut_from(unit: Unit) -> Unit:
    """What some features are cut from, before any write, as q is from a qkv. Or the unit."""
    whole, shape = unit.source, unit.spec.shape
    if unit.op not in CUTS or not (whole and shape) or whole.spec.shape[:-1] != shape[:-1]:
        return unit
    while whole.op == "write" and whole.data:
        whole = whole.data[0].unit
    return whole


def _adapted(base: Idiom, rank: int) -> Idiom:
    own = (fact._replace(is_quiet=True) if fact.name == "width" else fact for fact in base.facts)
    return base._replace(facts=(*own, Fact("rank", rank, "rank {}")), is_layer=False)


def _name_halves(net: Net, halves: Iterable[list[Unit]], widths: Iterable[int]) -> bool:
    """The paper's A, with any dropout, and its B, with any scaling."""
    for letter, half, (given, width) in zip("AB", halves, pairwise(widths), strict=True):
        scale = math.prod(unit.factor for unit in half if unit.is_scaling)
        times = Fact("scale", f"{scale:g}", "scale {}", is_quiet=scale in (0, 1))
        facts = Fact("widths", f"{given} → {width}"), times
        if not group(net, half, Idiom(f"LoRA {letter}", Role.EMBEDDING, facts)):
            return False
    return True


def _adapter(last: Unit) -> list[Unit]:
    """Back from the end: any scalings, two layers, and any dropout."""
    found: list[Unit] = []
    unit: Unit | None = last
    while unit and unit.is_scaling and len(found) < 2:
        found.append(unit)
        unit = unit.source
    for roles in ((Role.LINEAR, Role.CONV), (Role.LINEAR, Role.CONV), (Role.RANDOM,)):
        if unit and unit.role in roles and unit.reader:
            found.append(unit)
            unit = unit.source
    return found


def name_adapted(net: Net, unit: Unit) -> None:
    """An adapted layer has kept the name of its base until now, so that other idioms knew it."""
    if unit.block and (idiom := unit.idiom) and is_adapted(idiom):
        unit.block.idiom = idiom._replace(name=f"{idiom.name} + LoRA")


def is_adapted(idiom: Idiom) -> bool:
    """Whether it is a layer together with its adapter."""
    return any(fact.name == "rank" for fact in idiom.facts)


def adapters_in(block: Block) -> list[str]:
    """As in "LoRA rank 8", for each kind of adapter within it."""
    layers = (step.layer for step in block.all_nodes() if step.layer)
    facts = (
        f for b in (*block.walk(), *layers) if b.idiom and b is not block for f in b.idiom.facts
    )
    forms = {"rank": "LoRA rank", _DORA: _DORA}
    return sorted({f"{forms[fact.name]} {fact.value}" for fact in facts if fact.name in forms})
