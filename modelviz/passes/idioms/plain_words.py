"""Names for the steps that are left, where the op's own would say little or be a riddle."""

from modelviz.ir.graph import NodeKind
from modelviz.passes.idioms.sinusoids import is_sinusoidal
from modelviz.passes.matching.grouping import group
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import SCATTERS
from modelviz.passes.matching.search import applies_weight, with_weights
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Idiom, Role

_WORDS = {
    "masked_scatter": "insert by mask",
    "masked_fill": "mask",
    "cumsum": "running sum",
    "cumprod": "running product",
    "histc": "count",
    "bincount": "count",
    "topk": "top-k",
    "top_k": "top-k",
    "index_copy": "scatter",
    "index_put": "scatter",
    "linalg_vector_norm": "L2 norm",
    "linalg_norm": "norm",
    "grouped_mm": "Linear for each expert",
    "ragged_dot": "Linear for each expert",
    "rev": "flip",
    "flip_sequences": "flip",
    "one_hot": "one-hot",
    "sum_pool": "sum pool",
}
_WORDS |= {op: "sum by index" if "add" in op or "sum" in op else "scatter" for op in SCATTERS}
_LEARNED = {"mul": "learned scale", "add": "learned bias"}


def find_plain_word(net: Net, unit: Unit) -> None:
    if unit.idiom:
        return
    if unit.step.kind == NodeKind.CONST and any(user.op == "add" for user in unit.users):
        name = "sinusoidal positions" if is_sinusoidal(net, unit) else "fixed table"
        group(net, [unit], Idiom(name, Role.EMBEDDING))
    elif unit.op in _LEARNED and unit.source and applies_weight(unit, unit.op):
        units = with_weights([unit])
        shapes = [net.weight(other).shape for other in units if other.has_weights]
        if shapes and all(sum(size > 1 for size in shape) < 2 for shape in shapes):
            group(net, units, Idiom(_LEARNED[unit.op], Role.NORM))
    elif "zeros" in unit.op:
        group(net, [unit], Idiom("zeros", Role.OP))
    elif unit.op in _WORDS and unit.is_live:
        group(net, [unit], Idiom(_WORDS[unit.op], Role.OP))
