"""Rotary position embedding."""

from modelviz.ir.graph import GraphKind
from modelviz.passes.idioms.rotary_signs import has_wrong_signs, has_wrong_swap
from modelviz.passes.matching.axes import axes_of
from modelviz.passes.matching.grouping import group, group_first
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import JOINS, LOOKUPS, names
from modelviz.passes.matching.search import is_closed, private, units_in, upstream
from modelviz.passes.matching.units import Unit, Value
from modelviz.passes.records import Block, Fact, Idiom, Role

ROTARY = Idiom("rotary embedding", Role.EMBEDDING)
_TURNS = names("neg flip rev roll view_as_complex complex")


def find_rotary(net: Net, unit: Unit) -> None:
    """`a * cos ± b * sin`, where a and b are parts of one array. The tables are fixed, or are the
    waves of learned angles. They may be the halves of one."""
    units = _turn(unit)
    if not units or any(has_wrong_swap(net, turn) for turn in units):
        return
    join = unit.reader
    idiom = ROTARY
    if join and join.op in JOINS and (halves := _halves(join)):  # Each is turned by itself.
        if has_wrong_signs([value.unit for value in join.operands[:2]]):
            return
        units = [*halves[0], *halves[1], join]
        if join.operands[2:]:
            part = f"{2 * unit.spec.shape[-1]} of {join.spec.shape[-1]} dims"
            idiom = ROTARY._replace(facts=(Fact("part", part, "on {}"),))
    if join and join.op == "write" and (second := join.reader) and second.op == "write":
        other = [u for v in second.operands if v.unit is not join for u in _turn(v.unit)]
        units += [join, *other, second] if other else []  # The halves are written to one array.
    if unit.op == "mul":
        ends = upstream(unit.readers, lambda u: u.op in ("real", "imag", "view_as_real"))
        units += ends + [r for end in ends[1:] for r in end.readers if r.op in JOINS]
    last = max(units, key=lambda unit: unit.rank)
    tables = (value.unit for found in units for value in found.data if _is_table(value))
    waves = private(upstream(tables, _makes_table), units)
    if is_closed(units, last) and (block := group_first(net, [units + waves, units], idiom)):
        _unwrap(net, block)


def _halves(join: Unit) -> list[list[Unit]]:
    """The steps that turn its first two operands, if any third is the rest of the same array."""
    turns, rest = [_turn(value.unit) for value in join.operands[:2]], join.operands[2:]
    read = {value.unit for units in turns for unit in units for value in unit.data}
    is_rest = all(
        v.part and v.unit in read and v.spec.shape[:-1] == join.spec.shape[:-1] for v in rest
    )
    return turns if len(turns) == 2 and all(turns) and is_rest and not rest[1:] else []


def find_partial_rotary(net: Net, join: Unit) -> None:
    """The channels or the tokens that were turned, joined to the others of the same array."""
    if join.op in JOINS and len(join.operands) == 2:
        rest, turned = sorted(join.operands, key=lambda value: value.unit.idiom == ROTARY)
        is_part = rest.part and any(value.unit is rest.unit for value in turned.unit.data)
        if turned.unit.idiom == ROTARY and turned.unit.reader is join and is_part:
            some, whole = turned.unit.spec.shape, join.spec.shape
            part = Fact("part", _share(turned.unit, whole), "on {}", some == whole)
            group(net, [turned.unit, join], ROTARY._replace(facts=(part,)))


def find_rotary_table(net: Net, unit: Unit) -> None:
    """The rows of a stored table that only rotations read."""
    takes_rows = unit.op in LOOKUPS or (unit.op == "slice" and unit.has(LOOKUPS))
    is_lookup = takes_rows and unit.is_live and not (unit.is_learned or unit.spec.is_discrete)
    if is_lookup and unit.readers and all(reader.name == ROTARY.name for reader in unit.readers):
        group(net, [unit], Idiom("rotary positions", Role.EMBEDDING))


def _share(turned: Unit, whole: tuple[int, ...]) -> str:
    """As in "24 of 96 dims", or "256 of 257 tokens" if a table has a row for each of those."""
    some = turned.spec.shape
    if some[:-1] == whole[:-1]:
        return f"{some[-1]} of {whole[-1]} dims"
    rows = {value.spec.shape[-2:-1] for value in turned.operands if not value.unit.is_learned}
    is_of_tokens = rows == {some[-2:-1]} and some[:-2] + some[-1:] == whole[:-2] + whole[-1:]
    return f"{some[-2]} of {whole[-2]} tokens" if is_of_tokens and some[-2] > 1 else "a part"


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
    waves = [_learned_wave(pair[1].unit) for pair in pairs if pair[1].unit.is_learned]
    if waves and {wave.op for wave in waves if wave} != {"cos", "sin"}:
        return []
    turns = upstream((pair[0].unit for pair in pairs), _is_turn, 8)
    read = [pair[0] for pair in pairs] + [value for turn in turns for value in turn.operands]
    taken = [value for value in read if value.unit not in turns]
    is_cut = any(value.part for value in taken) or any(u.op not in JOINS for u in turns)
    is_packed = pairs[0][1].spec.shape[-1:] == tuple(2 * n for n in unit.spec.shape[-1:]) != ()
    has_tables = is_packed or len({pair[1].key for pair in pairs}) == len(products)
    if len({value.unit for value in taken}) != 1 or not (has_tables and is_cut):
        return []
    sizes = {n * factor for n in unit.spec.shape[-2:] if n > 1 for factor in (0.5, 1, 2)}
    has_frequencies = not any(sizes.isdisjoint(pair[1].spec.shape[-3:]) for pair in pairs)
    if not has_frequencies or any(map(_moves_tokens, turns)):
        return []
    return list(dict.fromkeys([*turns, *products, unit]))


def _is_turn(unit: Unit) -> bool:
    """What both products read, directly or not, is the array itself and no part of the turn."""
    parts, ops = {v.part for v in unit.operands}, {v.unit.op for v in unit.operands}
    is_swap = unit.op in JOINS and (len(parts) > 1 or "neg" in ops)
    return (is_swap or unit.op in _TURNS) and len(unit.users) == 1


def _moves_tokens(turn: Unit) -> bool:
    """Whether it rolls or flips along another axis than those of the features and their pairs."""
    rank = len(turn.spec.shape)
    last = rank - 1 - (turn.spec.shape[-2:-1] == (2,))
    return turn.op in ("roll", "flip", "rev") and any(
        axis < last for axis in axes_of(turn.step, rank)
    )


def _is_table(value: Value) -> bool:
    unit = value.unit
    if unit.spec.is_discrete:
        return False
    if unit.is_learned:  # Its angles may be, as those of a class token are.
        return bool(_learned_wave(unit))
    waves = names("cos sin polar exp")
    return not unit.is_live or any(
        u.has(waves) or not u.is_live for u in upstream([unit], lambda u: u.op, 6)
    )


def _learned_wave(table: Unit) -> Unit | None:
    """The cosine or sine that is all its learned part, unless a layer makes the angles."""
    moved = upstream([table], lambda u: (u.op in JOINS or u.is_scaling) and not u.has_weights, 4)
    ends = {table, *(value.unit for unit in moved for value in unit.operands)} - {*moved}
    wave, *others = [end for end in ends if end.is_learned] or [table]
    if others or wave.op not in ("cos", "sin"):
        return None
    making = upstream([wave], lambda unit: unit.is_learned)
    return None if any(unit.idiom for unit in making) else wave


def _makes_table(unit: Unit) -> bool:
    return unit.is_arithmetic and unit.is_live and not (unit.is_learned or unit.spec.is_discrete)


def _unwrap(net: Net, block: Block) -> None:
    """A call that only turns the queries and the keys gives way to a box for each."""
    tree = net.tree
    while (parent := tree.parents[block.id]).kind in (GraphKind.MODULE, GraphKind.FUNCTION):
        units = [unit for unit in units_in(net, parent) if unit.is_live]
        is_all = all(unit.name == ROTARY.name for unit in units)
        if len(units) < 2 or not is_all or parent.weights:
            return
        tree.dissolve(parent)
