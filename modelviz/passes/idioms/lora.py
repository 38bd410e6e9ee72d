"""A low-rank adapter beside the layer that it adapts."""

from collections.abc import Iterable
from itertools import pairwise, permutations

from modelviz.passes.idioms.linear import depth
from modelviz.passes.matching.grouping import group
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import CUTS
from modelviz.passes.matching.search import is_closed
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Fact, Idiom, Role


def find_lora(net: Net, unit: Unit) -> None:
    """`base(x) + scale * up(down(x))`, where `down` is far narrower than x and the result."""
    if unit.op != "add" or len(unit.operands) != 2:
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
        if is_beside and is_narrow and is_closed([unit, given, *adapter], unit):
            widths = depth(down), down.width, up.width
            halves = (adapter[adapter.index(down) :], adapter[: adapter.index(down)])
            if _name_halves(net, halves, widths) and given is base:
                group(net, [base, *adapter, unit], _adapted(base.idiom, widths[1]), merge=True)
            return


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
    idioms = (
        Idiom(f"LoRA {letter}", Role.EMBEDDING, (Fact("widths", f"{given} → {width}"),))
        for letter, (given, width) in zip("AB", pairwise(widths), strict=True)
    )
    return all(group(net, half, idiom) for half, idiom in zip(halves, idioms, strict=True))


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
