"""A recurrence whose state decays, computed chunk by chunk as in Mamba-2 and Gated DeltaNet.

Such code has no loop over tokens. It sums the logarithms of the decays, and weighs matrix products
with the exponentials of those sums.
"""

from itertools import pairwise

from modelviz.ir.graph import GraphKind, NodeKind
from modelviz.passes.matching.grouping import group_first
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import PRODUCTS, SUMS, WRITES
from modelviz.passes.matching.search import private, upstream, with_weights
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Idiom, Role

SELECTIVE_SCAN = "selective scan"
_MOST_STEPS = 2000
"""A triangular system that is solved row by row takes some hundred."""
_PRODUCTS = 3
"""Those of queries with keys, of the result with values, and of keys with values for the state."""
_MANY_ROWS = 15
"""So many writes into one chunk's matrix solve such a system."""


def find_chunked_scan(net: Net, total: Unit) -> None:
    if total.op != "cumsum" or not (total.is_live and _has_decays(total)):
        return
    home = _module_of(net, total)

    def is_part(unit: Unit) -> bool:
        is_plain = unit.step.kind == NodeKind.OP and not (unit.idiom or net.weight(unit).shape[1:])
        is_small = unit.name in ("Softplus", "L2 normalize")
        return (is_plain or is_small) and _module_of(net, unit) == home and not _is_gate(unit)

    body = {total: None}
    todo = [total]
    for unit in todo:
        fresh = [
            r for r in unit.readers if r not in body and is_part(r) and len(body) < _MOST_STEPS
        ]
        body |= dict.fromkeys(fresh)
        todo += fresh
    ops = [unit.op for unit in body]
    has_pairs = any(unit.op == "exp" and _is_square(unit) for unit in body)
    if not has_pairs or sum(op in PRODUCTS | SUMS for op in ops) < _PRODUCTS:
        return
    given = (value.unit for unit in body for value in unit.operands)
    units = [*body, *private(upstream(given, is_part, _MOST_STEPS), body)]
    writes = sum(u.op in WRITES and len({*u.spec.shape[-2:]}) == 1 for u in body)
    solves = writes >= _MANY_ROWS or any("solve" in op or op.endswith("inv") for op in ops)
    idiom = Idiom("gated delta rule" if solves else SELECTIVE_SCAN, Role.RECURRENT)
    if group_first(net, [with_weights(units), units, [*body]], idiom):
        _name_decay(net, total.outermost)


def _name_decay(net: Net, scan: Unit) -> None:
    """The steps in front of it that make the decay of a layer's result, if they are several."""
    for last in (v.unit for v in scan.data if v.unit.op == "mul" and _has_decays(v.unit)):
        units = private(upstream([last], _is_elementwise), [scan])
        if len({value.unit for unit in units for value in unit.data} - {*units}) == 1:
            group_first(net, [with_weights(units), units], Idiom("decay", Role.ACTIVATION))


def _is_elementwise(unit: Unit) -> bool:
    return (bool(unit.op) and not unit.step.flops) or unit.name == "Softplus"


def _has_decays(last: Unit) -> bool:
    """Whether it is made of the data times `exp(A)`, for a parameter A."""
    terms = upstream([last], _is_elementwise, 8)
    return any(unit.op == "exp" and unit.is_learned and not unit.is_live for unit in terms)


def _is_square(unit: Unit) -> bool:
    """Whether it has a value for each pair of a chunk's tokens."""
    return any(first == second > 1 for first, second in pairwise(unit.spec.shape))


def _is_gate(unit: Unit) -> bool:
    """Whether it multiplies by an activation of a layer's result, which a figure shows."""
    return unit.op == "mul" and any(
        value.unit.name == "SiLU"
        and value.spec.size == unit.spec.size
        and value.unit.reader is unit
        for value in unit.data
    )


def _module_of(net: Net, unit: Unit) -> str:
    around = net.tree.around(unit.block.id if unit.block else unit.step.id)
    return next((block.id for block in around if block.kind == GraphKind.MODULE), "")
