"""Tables whose rows are looked up."""

from modelviz.passes.idioms.matching import following, group, history, with_weights
from modelviz.passes.idioms.net import Net
from modelviz.passes.idioms.op_names import LOOKUPS
from modelviz.passes.idioms.units import Unit
from modelviz.passes.records import Fact, Idiom, Role


def find_embedding(net: Net, unit: Unit) -> None:
    table = net.weight(unit).shape if unit.op in LOOKUPS or unit.op == "slice" else ()
    if len(table) != 2 or unit.spec.shape[-1:] != table[1:]:
        return
    if (
        any(
            not value.spec.is_discrete and value.unit.is_live
            for value in unit.operands
            if not value.unit.op
        )
        and unit.op != "embedding"
    ):
        return
    name = "Embedding"
    if not unit.is_live and _counts(net, unit):
        name = "position embedding"
    idiom = Idiom(name, Role.EMBEDDING, (Fact("rows", table[0], "{} rows"),))
    scale = following(unit, lambda u: u.op == "mul" and len(u.operands) == 1 and not u.has_weights)
    _ = (scale and group(net, [unit, scale[0]], idiom)) or group(net, with_weights([unit]), idiom)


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
