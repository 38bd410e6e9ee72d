"""A convolution whose kernel is scaled for each example, as in a style-based generator."""

from modelviz.passes.idioms.norm import L2
from modelviz.passes.matching.grouping import group
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.search import private, upstream, with_weights, word
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Role

MODULATED = "modulated"


def find_modulated_conv(net: Net, conv: Unit) -> None:
    """Its kernel is a weight times the result of a linear layer, and may then be normalised."""
    if conv.role != Role.CONV or not conv.idiom or conv.has_weights or not conv.operands[1:]:
        return
    kernel = conv.operands[1].unit
    work = upstream([kernel], lambda u: u.op == "mul" or (u is kernel and u.name == L2), 4)
    styles = {value.unit for unit in work for value in unit.data} - {*work}
    units = [conv, *with_weights(private(work, [conv]))]
    has_kernel = any(net.weight(unit).size > conv.width for unit in units if unit is not conv)
    if [style.name for style in styles] == ["Linear"] and has_kernel and {*work} <= {*units}:
        facts = *conv.idiom.facts, word("demodulated", kernel.name == L2)
        group(net, units, conv.idiom._replace(name=f"{MODULATED} {conv.name}", facts=facts))
