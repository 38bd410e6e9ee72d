"""An attention together with its projections."""

from modelviz.passes.idioms.attention import ATTENTION
from modelviz.passes.matching.grouping import group, group_first
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import CUTS, JOINS
from modelviz.passes.matching.search import following, private, upstream, whole_call
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Idiom, Role

SELF, CROSS = "self-attention", "cross-attention"


def find_attention_block(net: Net, core: Unit) -> None:
    """Names the module that holds them, or puts a group around them if it holds more."""
    if core.name != ATTENTION or not core.idiom:
        return
    is_cross = any(fact.name == "cross" and fact.value for fact in core.idiom.facts)
    facts = tuple(fact for fact in core.idiom.facts if fact.name != "cross")
    idiom = Idiom(CROSS if is_cross else SELF, Role.ATTENTION, facts, is_layer=False)
    if net.weight(core).shape[1:]:  # One op holds the projections too.
        group(net, [core], idiom._replace(is_layer=True))
        return
    around = upstream((v.unit for v in core.data), lambda u: _prepares(u) and u.is_live)
    projections = [v.unit for u in [core, *around] for v in u.data if v.unit.name == "Linear"]
    if not projections:
        return
    units, near = [core, *private(around + projections, [core])], [core, *around, *projections]
    outputs = following(core, lambda unit: unit.name == "Linear")[:1]
    call = whole_call(net, near, lambda unit: _belongs(unit, core))
    options = [units + outputs, units] if all(unit in units for unit in projections) else []
    group_first(net, options if call is near else [call, *options], idiom)


def _prepares(unit: Unit) -> bool:
    """Whether it may stand between a projection and the attention."""
    is_position = unit.role == Role.EMBEDDING and not unit.has_weights
    return (
        is_position
        or unit.is_scaling
        or unit.op in JOINS | CUTS
        or (unit.role == Role.NORM and bool(unit.source and unit.source.name == "Linear"))
    )


def _belongs(unit: Unit, core: Unit) -> bool:
    """Whether a module that holds this besides the attention is still no more than that."""
    if unit.role == Role.ACTIVATION:
        return unit.name == "Sigmoid"  # The gate of the result.
    if unit.name == "Linear" and unit.rank > core.rank and unit.source:  # Or is it a later layer?
        gated = [value.unit for value in unit.source.data] if unit.source.op == "mul" else []
        return unit.source.rank <= core.rank or core in gated
    is_lookup = unit.role == Role.EMBEDDING and unit.has_weights and unit.is_live
    return not is_lookup and unit.role not in (Role.ATTENTION, Role.RECURRENT)
