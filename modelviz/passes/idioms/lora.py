"""A low-rank adapter beside the layer that it adapts."""

import re
from itertools import permutations

from modelviz.passes.idioms.linear import depth
from modelviz.passes.matching.grouping import group
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.search import is_closed
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Fact, Idiom, Role
from modelviz.passes.vocabulary import stem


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
            a, b = _names(down, up)
            pair = Fact("pair", f"{a} {depth(down)} → {down.width}, {b} {down.width} → {up.width}")
            if group(net, adapter, Idiom("LoRA", Role.EMBEDDING, (rank, pair))):
                own = (
                    f._replace(form="width {}") if f.name == "width" else f
                    for f in base.idiom.facts
                )
                facts = *own, rank
                adapted = base.idiom._replace(facts=facts, is_layer=False)
                group(net, [base, last, unit], adapted, merge=True)
            return


def _names(down: Unit, up: Unit) -> tuple[str, str]:
    """The words in which the paths of the two modules differ, or else the paper's letters."""
    paths = (re.split("[./]", unit.block.path if unit.block else "") for unit in (down, up))
    words = ((stem(a), stem(b)) for a, b in zip(*paths, strict=False))
    return next(((a, b) for a, b in words if a and b and a != b), ("A", "B"))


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
        unit.block.idiom = idiom._replace(name=idiom.name + " + LoRA" * (not idiom.is_layer))
