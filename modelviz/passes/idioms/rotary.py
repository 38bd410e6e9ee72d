"""Rotary position embedding, and the making of its table."""

from modelviz.ir.graph import GraphKind
from modelviz.passes.idioms.matching import following, group, is_closed, private, upstream
from modelviz.passes.idioms.net import Net
from modelviz.passes.idioms.op_names import CUTS, JOINS, names
from modelviz.passes.idioms.units import Unit, Value
from modelviz.passes.records import Block, Idiom, Role

ROTARY = Idiom("rotary embedding", Role.EMBEDDING)
_TURNS = JOINS | CUTS | names("neg flip roll view_as_complex complex")


def find_rotary(net: Net, unit: Unit) -> None:
    """`a * cos ± b * sin`, where a and b are parts of one array and the tables are not learned."""
    units = _turn(unit)
    if not units:
        return
    join = unit.reader
    if join and join.op in JOINS and len(join.operands) == 2:  # Each half is turned by itself.
        halves = [_turn(value.unit) for value in join.operands]
        units = [*halves[0], *halves[1], join] if all(halves) else units
    if unit.op == "mul":
        ends = upstream(unit.readers, lambda u: u.op in ("real", "imag", "view_as_real"))
        units += ends + [r for end in ends[1:] for r in end.readers if r.op in JOINS]
    last = max(units, key=lambda unit: unit.rank)
    source = {v.unit for u in units for v in u.data if v.unit not in units and v.unit.is_learned}
    for rest in following(last, lambda u: u.op in JOINS)[:1]:  # The channels that are not turned.
        if all(
            value.unit is last or (value.unit in source and value.part) for value in rest.operands
        ):
            units, last = [*units, rest], rest
    if is_closed(units, last) and (block := group(net, units, ROTARY)):
        _unwrap(net, block)


def _turn(unit: Unit) -> list[Unit]:
    """The steps of a rotation that ends in this unit, or none."""
    if unit.op == "mul" and unit.spec.dtype.startswith("complex"):
        products = [unit]
    elif unit.op in ("add", "sub") and [v.unit.op for v in unit.operands] == ["mul", "mul"]:
        products = [value.unit for value in unit.operands]
    else:
        return []
    pairs = [sorted(product.operands, key=_is_table) for product in products]
    if any(len(pair) != 2 or not _is_table(pair[1]) for pair in pairs):
        return []
    turns = upstream((pair[0].unit for pair in pairs), lambda u: _is_turn(u, products), 8)
    taken = [
        v
        for v in [*(p[0] for p in pairs), *(v for u in turns for v in u.operands)]
        if v.unit not in turns
    ]
    is_cut = any(value.part for value in taken) or any(u.op not in JOINS for u in turns)
    tables = {pair[1].key for pair in pairs}
    if len({value.unit for value in taken}) != 1 or len(tables) != len(products) or not is_cut:
        return []
    return list(dict.fromkeys([*turns, *products, unit]))


def _is_turn(unit: Unit, products: list[Unit]) -> bool:
    """What both products read, directly or not, is the array itself and no part of the turn."""
    return (
        unit.op in _TURNS
        and unit.op not in CUTS
        and len(unit.readers) == 1
        and (
            unit.op not in JOINS
            or len({v.part for v in unit.operands}) > 1
            or any(v.unit.op == "neg" for v in unit.operands)
        )
        and len(unit.users) == 1
    )


def _is_table(value: Value) -> bool:
    unit = value.unit
    if unit.is_learned or unit.spec.is_discrete:
        return False
    waves = names("cos sin polar exp")
    return not unit.is_live or any(
        u.has(waves) or not u.is_live for u in upstream([unit], lambda u: u.op, 6)
    )


def _unwrap(net: Net, block: Block) -> None:
    """A call that only turns the queries and the keys gives way to a box for each."""
    tree = net.tree
    while (home := tree.home[block.id]).kind in (GraphKind.MODULE, GraphKind.FUNCTION):
        items = tree.items[home.id].values()
        turns = (
            [i for i in items if isinstance(i, Block) and i.idiom == ROTARY]
            if len(items) < 30
            else []
        )
        if (
            len(turns) < 2
            or sum(tree.sizes[i.id] for i in turns) != tree.sizes[home.id]
            or home.weights
        ):
            return
        tree.dissolve(home)


def find_waves(net: Net, unit: Unit) -> None:
    """Sines and cosines of an input's positions: a rotary table, or a sinusoidal embedding."""
    if unit.op != "sin" or not unit.is_live or unit.is_learned or not unit.source:
        return

    def is_plain(other: Unit) -> bool:
        return other.op in _TURNS or other.op in ("mul", "div", "outer", "matmul", "einsum", "pad")

    angle = unit.source
    waves = [other for other in angle.readers if other.op in ("sin", "cos")]
    is_spread = any(
        v.unit.is_live and v.spec.size < u.spec.size
        for u in upstream([angle], is_plain, 4)
        for v in u.operands
    )
    if len(waves) != 2 or not is_spread:
        return
    units = waves + private(upstream([angle], lambda u: is_plain(u) and u.is_live), waves)
    for found in units:
        for reader in found.readers:
            is_next = is_plain(reader) and not reader.is_learned and reader not in units
            if is_next and all(value.unit in units for value in reader.data):
                units.append(reader)
    home = net.tree.common({unit.step.id for unit in units})
    ends = upstream([], is_plain)
    readers = {reader for found in units for reader in found.readers} - {*units}
    readers = {
        r for reader in readers for r in (reader.readers if reader.op in JOINS else [reader])
    }
    is_rotary = bool(readers) and all(reader.idiom == ROTARY for reader in readers)
    idiom = Idiom("rotary table" if is_rotary else "sinusoidal embedding", Role.EMBEDDING)
    if is_rotary and home.kind in (GraphKind.MODULE, GraphKind.FUNCTION):  # One for each axis.
        steps = list(net.tree.steps([home])) if net.tree.sizes[home.id] < 100 else []
        ends = [net.units[step.id] for step in steps if step.id in net.units]
    is_all = ends and not any(end.is_learned for end in ends)
    _ = (is_all and group(net, ends, idiom)) or group(net, units, idiom)
