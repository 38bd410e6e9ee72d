"""Tables whose rows are looked up, and learned tokens."""

from modelviz.passes.matching.grouping import group, group_first
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import JOINS, LAYOUT, LOOKUPS
from modelviz.passes.matching.search import following, history, whole_call, with_weights
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Fact, Idiom, Role

POSITIONS = "position embedding"


def find_embedding(net: Net, unit: Unit) -> None:
    table = net.weight(unit).shape if unit.op in LOOKUPS or unit.op == "slice" else ()
    if len(table) != 2 or unit.spec.shape[-1:] != table[1:]:
        return
    name = POSITIONS if not unit.is_live and _counts(net, unit) else "Embedding"
    idiom = Idiom(name, Role.EMBEDDING, (Fact("rows", table[0]),))
    units = [*with_weights([unit]), *following(unit, lambda other: other.is_scaling)[:1]]
    checked = whole_call(net, units, lambda other: other.spec.is_discrete)
    group_first(net, [checked, units, with_weights([unit])], idiom)


def find_tokens(net: Net, unit: Unit) -> None:
    """Learned tokens that are joined to a sequence, or that are a sequence by themselves."""
    shape = unit.spec.shape
    if unit.op in JOINS and len(unit.data) == 1 and len(unit.data[0].spec.shape) == len(shape) > 1:
        units, count = with_weights([unit]), shape[-2] - unit.data[0].spec.shape[-2]
        if count and any(other.has_weights for other in units):
            name = "concat class token" if count == 1 else f"concat {count} learned tokens"
            group(net, units, Idiom(name, Role.EMBEDDING))
    is_bare = unit.op in LAYOUT | {"dropout"} and unit.has_weights and not unit.operands
    if is_bare and shape[1:] and not any(reader.op in JOINS for reader in unit.readers):
        group(
            net, [unit], Idiom("learned tokens" if shape[2:] else "learned table", Role.EMBEDDING)
        )


def _counts(net: Net, unit: Unit) -> bool:
    """Whether its indices are positions: counted up, or a buffer as long as the table is.

    Token types that are all zero are constant too.
    """
    ops = list(history(net, unit))
    if any(op.title == "gather" and op not in unit.ops for op in ops):
        return False
    rows = net.weight(unit).shape[0]
    return any(
        op.title in ("arange", "iota", "cumsum")
        or (op.output().is_discrete and op.output().size == rows > 2)
        for op in ops
    )
