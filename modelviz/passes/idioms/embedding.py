"""Tables whose rows are looked up, positions, and learned tokens."""

from modelviz.passes.idioms.linear import stacked
from modelviz.passes.idioms.patches import PATCHES
from modelviz.passes.idioms.sinusoids import is_sinusoidal
from modelviz.passes.matching.grouping import group, group_first
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import COUNTING, JOINS, LAYOUT, LOOKUPS
from modelviz.passes.matching.search import (
    following,
    history,
    private,
    upstream,
    whole_call,
    with_weights,
    word,
)
from modelviz.passes.matching.units import IMAGE_RANK, Unit
from modelviz.passes.records import Fact, Idiom, Role

POSITIONS = "position embedding"
_CORNERS = 2, 4, 8, 16
"""So many rows are blended in a linear or a cubic interpolation."""
_MOST_PLACES = 200
"""In steps: the arithmetic that finds those rows and their weights."""
_SHORT_NUMBERS = 10_000
"""Larger ones are written with commas."""


def find_embedding(net: Net, unit: Unit) -> None:
    if unit.op in LOOKUPS and unit.source and not unit.is_learned and _is_fixed_table(net, unit):
        group(net, with_weights([unit]), Idiom("fixed positions", Role.EMBEDDING))
    if unit.name == "Linear" and (hot := unit.source) and _is_one_hot(net, hot, unit):
        group(net, [hot, unit], _table("Embedding", hot.spec.shape[-1], unit.width))
    table = net.weight(unit).shape if unit.op in LOOKUPS or unit.op == "slice" else ()
    if len(table) != 2 or unit.spec.shape[-1:] != table[1:]:
        return
    is_pairs = len(unit.spec.shape) == 3 and unit.spec.shape[0] == unit.spec.shape[1] > 1
    is_of_places = _counts(net, unit) and not (is_pairs or _are_tokens(unit))
    idiom = _table(POSITIONS if is_of_places else "Embedding", *table)
    scaling = following(unit, lambda other: other.is_scaling)[:1]
    units = [*with_weights([unit]), *scaling]
    checked = whole_call(net, units, lambda other: other.spec.is_discrete)
    scaled = idiom._replace(facts=(*idiom.facts, word("scaled", True))) if scaling else idiom
    if not group_first(net, [checked, units], scaled):
        group_first(net, [with_weights([unit]), [unit]], idiom)


def find_blended_rows(net: Net, total: Unit) -> None:
    """A few rows of a table, summed with weights that no layer makes, as in an interpolation."""
    product = total.source if total.op == "sum" else None
    if not (product and product.op == "mul" and product.reader is total and product.data[1:]):
        return
    shares, rows = sorted((value.unit for value in product.data[:2]), key=lambda u: u.is_learned)
    is_blend = rows.name == "Embedding" and rows.reader is product
    count = product.spec.size // max(total.spec.size, 1)
    if not (rows.idiom and is_blend and count in _CORNERS) or shares.is_learned:
        return
    given = (value.unit for unit in (product, rows) for value in unit.data)
    units = [rows, product, total]
    places = upstream(given, lambda u: u.is_arithmetic and not u.is_learned, _MOST_PLACES)
    idiom = rows.idiom._replace(then=(f"weighted sum of {count} rows",))
    group_first(net, [units + private(places, units), units], idiom)


def _is_one_hot(net: Net, unit: Unit, linear: Unit) -> bool:
    """Whether it makes a row for each id, for a product with a table that has no bias."""
    ids = [value.spec for value in unit.data if value.spec.is_discrete]
    is_counted = unit.op == "eq" and any(op.title in COUNTING for op in history(net, unit, 8))
    is_hot = (unit.op == "one_hot" or is_counted) and len(ids) == 1 and unit.reader is linear
    weights = [size for step in linear.steps for size in step.weights.values()]
    rows = unit.spec.shape[-1] if unit.spec.shape else 0
    return is_hot and weights == [rows * linear.width] and ids[0].size * rows == unit.spec.size


def _is_fixed_table(net: Net, lookup: Unit) -> bool:
    return lookup.data[0].spec.is_discrete and not lookup.spec.is_discrete and _counts(net, lookup)


def _table(name: str, rows: int, width: int) -> Idiom:
    size = f"{rows:,}×{width}" if rows >= _SHORT_NUMBERS else f"{rows}×{width}"
    return Idiom(name, Role.EMBEDDING, (Fact("table", size),))


def _are_tokens(rows: Unit) -> bool:
    """Whether they are joined to a sequence, as a learned prompt is."""
    last = [rows, *following(rows, lambda unit: unit.name == "Linear")][-1]
    joins = (reader for reader in last.readers if reader.op in JOINS and reader.data)
    return any(join.spec.shape[-1:] == last.spec.shape[-1:] for join in joins)


def _counts(net: Net, unit: Unit) -> bool:
    """Whether its indices are positions: counted up, or a buffer as long as the table is.

    Token types that are all zero are constant too. Of an input, only a mask may be counted.
    """
    making = upstream((value.unit for value in unit.data), lambda u: u.spec.dtype != "bool")
    if unit.is_live and not any(other.op == "cumsum" for other in making):
        return False
    if any(other.is_learned for other in making):
        return False
    ops = list(history(net, unit))
    if any(op.title == "gather" and op not in unit.ops for op in ops):
        return False
    rows = (net.weight(unit).shape or (0,))[0]
    if rows == 2 and any(op.title in ("gt", "ge") for op in ops):  # It tells two segments apart.
        return False
    return any(
        op.title in COUNTING or (op.output().is_discrete and op.output().size == rows > 2)
        for op in ops
    )


def find_positions(net: Net, unit: Unit) -> None:
    """A table with a row for each token, which is added to tokens that have just been embedded."""
    tables = (
        [value for value in unit.operands if not value.unit.is_live] if unit.op == "add" else []
    )
    if len(tables) != 1 or not unit.source or tables[0].unit.idiom:
        return
    if tables[0].spec.shape[:-1] == (stacked(net, unit),):  # It has a bias for each layer.
        return
    table, shape = tables[0].unit, tables[0].spec.shape
    steps = upstream([unit.source], lambda u: u.is_scaling or u.op in JOINS or u.op == "add", 3)
    layers = [unit.source, *(value.unit for step in steps for value in step.data)]
    is_fresh = any(u.name == PATCHES or (u.role == Role.EMBEDDING and u.is_learned) for u in layers)
    if not is_fresh or sum(size > 1 for size in shape) < 2:
        return
    units = with_weights([table])
    if weight := max((net.weight(other) for other in units), key=lambda spec: spec.size):
        if weight.shape[-1:] == shape[-1:]:
            group(net, units, _table(POSITIONS, weight.size // shape[-1], shape[-1]))
    elif not table.is_learned:
        name = "sinusoidal positions" if is_sinusoidal(net, table) else "fixed positions"
        group(net, [table], Idiom(name, Role.EMBEDDING))


def find_tokens(net: Net, unit: Unit) -> None:
    """Learned tokens that are joined to a sequence, or that are a sequence by themselves."""
    shape = unit.spec.shape
    if unit.op in JOINS and len(unit.data) == 1 and len(unit.data[0].spec.shape) == len(shape) > 1:
        units, count = with_weights([unit]), shape[-2] - unit.data[0].spec.shape[-2]
        own = [other for other in units if net.weight(other).size <= count * shape[-1]]
        weights = {k: size for u in units for s in u.steps for k, size in s.weights.items()}
        units = own if any(other.has_weights for other in own) else units  # Not the positions.
        if count and any(other.has_weights for other in units):
            is_one = [*weights.values()] == [shape[-1]]
            many = f"concat learned token ×{count}" if is_one else f"concat {count} learned tokens"
            name = "concat class token" if count == 1 else many
            facts = (word("last", count == 1 and _comes_first(net, unit), "at the end"),)
            group(net, units, Idiom(name, Role.EMBEDDING, facts))
    is_bare = not unit.operands and unit.op in LAYOUT | {"dropout"} and unit.has_weights
    if is_bare and shape[1:] and not any(reader.op in JOINS for reader in unit.readers):
        if len(shape) == IMAGE_RANK and sum(size > 1 for size in net.weight(unit).shape) > 2:
            name = "learned image"
        elif shape[2:]:
            are_many = max(shape[:-1]) > 1 and net.weight(unit).size > shape[-1]
            name = "learned tokens" if are_many else "learned token"
        else:
            name = "learned table"
        group(net, [unit], Idiom(name, Role.EMBEDDING))


def _comes_first(net: Net, join: Unit) -> bool:
    """Whether the data is the first of two parts, and is longer than the other."""
    op = next((op for op in join.ops if op.title in JOINS), join.step)
    sizes = [spec.size for spec in net.given(op)]
    return len(sizes) == 2 and sizes[0] == join.data[0].spec.size > sizes[1]
