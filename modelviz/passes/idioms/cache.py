"""The keys and values that a decoder keeps from earlier tokens."""

from modelviz.ir.graph import NodeKind
from modelviz.passes.idioms.attention import ATTENTION
from modelviz.passes.matching.grouping import group_first
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import CUTS, WRITES
from modelviz.passes.matching.search import with_weights
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Idiom, Role

CACHE = Idiom("key/value cache", Role.OP)
_STORES = (NodeKind.STATE, NodeKind.CONST, NodeKind.INPUT)


def find_cache(net: Net, unit: Unit) -> None:
    """What is written into a stored array, or joined to one, which an attention then reads."""
    if unit.op not in WRITES and unit.op != "concat":
        return
    has_store = any(v.unit.step.kind in _STORES and not v.spec.is_discrete for v in unit.operands)
    if not has_store or not any(v.unit.is_learned for v in unit.data):
        return
    is_kept = any(reader.step.kind == NodeKind.OUTPUT for reader in unit.readers)
    if unit.op == "concat" and not is_kept:  # It may be a prefix, or another sequence.
        return
    units = [unit, *(reader for reader in unit.readers if reader.op in CUTS)]
    if any(reader.name == ATTENTION for found in units for reader in found.readers):
        group_first(net, [with_weights(units), units], CACHE)
