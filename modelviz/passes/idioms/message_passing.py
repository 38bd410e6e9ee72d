"""Values that are gathered along the edges of a graph and summed at their ends."""

from modelviz.ir.graph import NodeKind
from modelviz.passes.matching.grouping import group, group_first
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import LOOKUPS, SCATTERS
from modelviz.passes.matching.search import LONGEST, private, upstream
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Idiom, Role


def find_message_passing(net: Net, unit: Unit) -> None:
    """A scatter of messages, which are made of rows that the same number of indices has taken."""
    indices = [v for v in unit.operands if v.spec.is_discrete and not v.unit.is_learned]
    if (
        unit.op not in SCATTERS
        or not indices
        or not indices[0].spec.shape
        or not unit.spec.shape[1:]
    ):
        return
    edges = indices[0].spec.shape[0]
    gathers: list[Unit] = []
    units = [unit]
    for found in units:  # Back through all that has a row an edge, as far as the gathers.
        is_gather = found.op in LOOKUPS and any(v.spec.is_discrete for v in found.operands)
        gathers += [found] * is_gather
        for value in () if is_gather or len(units) > 2 * LONGEST else found.data:
            other = value.unit
            is_message = other.spec.shape[:1] == (edges,) and not other.spec.is_discrete
            if is_message and other not in units and other.step.kind != NodeKind.INPUT:
                units.append(other)
    if not any(gather.spec.size > edges for gather in gathers):
        return
    given = (value.unit for found in units for value in found.operands)
    degrees = upstream(given, lambda other: other.is_arithmetic and not other.is_learned)
    own = private(units, [unit])
    options = [unit, *private(own + degrees, [unit])], [unit, *own]
    is_layer = not any(other.has_weights for other in own)
    idiom = Idiom("message passing", Role.ATTENTION, is_layer=is_layer)
    if group_first(net, options, idiom) and not is_layer:
        group(net, [unit], Idiom("aggregate at nodes", Role.POOL))
        for gather in gathers:
            group(net, [gather], Idiom("gather along edges", Role.OP))
