"""A low-rank adapter beside the layer that it adapts."""

from collections.abc import Iterable
from itertools import pairwise, permutations

from modelviz.passes.idioms.linear import depth
from modelviz.passes.matching.grouping import group
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.search import is_closed
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Fact, Idiom, Role


def find_lora(net: Net, unit: Unit) -> None:
    """`base(x) + scale * up(down(x))`, where `down` is far narrower than x and the result."""
    if unit.op != "add" or len(unit.operands) != 2:
        return
    for base, last in permutations(value.unit for value in unit.operands):
        adapter = _adapter(last) if base.role in (Role.LINEAR, Role.CONV) else []
        layers = [other for other in adapter if other.role == base.role]
        if len(layers) != 2 or not base.idiom or not base.data:
            continue
        up, down = layers
        is_beside = [v.key for v in adapter[-1].data] == [v.key for v in base.data]
        is_narrow = 2 * down.width <= min(base.width, depth(base)) and up.width == base.width
        if is_beside and is_narrow and is_closed([unit, base, *adapter], unit):
            rank = Fact("rank", down.width, "rank {}")
            widths = depth(down), down.width, up.width
            halves = (adapter[adapter.index(down) :], adapter[: adapter.index(down)])
            if _name_halves(net, halves, widths):
                own = (
                    f._replace(is_quiet=True) if f.name == "width" else f for f in base.idiom.facts
                )
                facts = *own, rank
                adapted = base.idiom._replace(facts=facts, is_layer=False)
                group(net, [base, *adapter, unit], adapted, merge=True)
            return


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
    if unit.block and (idiom := unit.idiom) and any(fact.name == "rank" for fact in idiom.facts):
        unit.block.idiom = idiom._replace(name=f"{idiom.name} + LoRA")
