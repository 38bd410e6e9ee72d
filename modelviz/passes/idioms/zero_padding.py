"""A shortcut with no weights, which widens its input by channels of zeros."""

import re

from modelviz.passes.matching.grouping import group
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import CUTS
from modelviz.passes.matching.units import IMAGE_RANK, Unit
from modelviz.passes.records import Fact, Idiom, Role

_NAME = "zero-pad"
_EVERY_NTH = re.compile(r"\[:,(?::,)?::(\d+),::\1\]").fullmatch


def find_zero_padding(net: Net, pad: Unit) -> None:
    """It takes in the choice of every second pixel before it, as in a ResNet for CIFAR."""
    total = pad.reader if pad.op == "pad" and len(pad.data) == 1 else None
    if not (total and total.op == "add" and len(pad.spec.shape) == IMAGE_RANK):
        return
    sizes = zip(pad.data[0].spec.shape, pad.spec.shape, strict=True)
    grown = [(axis, new) for axis, (old, new) in enumerate(sizes) if old != new]
    widths = {value.unit.width for value in total.data if value.unit.role == Role.CONV}
    is_of_channels = len(grown) == 1 and grown[0][0] in (1, 3) and grown[0][1] in widths
    is_of_channels &= pad.spec.size > pad.data[0].spec.size
    if not (is_of_channels and _pads_with_zeros(net, pad)):
        return
    facts, cut = (Fact("width", grown[0][1], "to {}"),), pad.data[0].unit
    nth = _EVERY_NTH(cut.step.part) if cut.op in CUTS and cut.reader is pad else None
    strided = (*facts, Fact("stride", int(nth[1]), "stride {}")) if nth else ()
    if not (strided and group(net, [cut, pad], Idiom(_NAME, Role.POOL, strided))):
        group(net, [pad], Idiom(_NAME, Role.POOL, facts))


def _pads_with_zeros(net: Net, pad: Unit) -> bool:
    """JAX gives the value as a second operand."""
    op = next((op for op in pad.ops if op.title == "pad"), pad.step)
    values = (net.traced[edge.source] for edge in net.traced_into[op.id][1:])
    told = [{*value.facts.values()} for value in values]
    told += ({text} for name, text in op.facts.items() if not name.startswith("pad"))
    return all(texts in ({"0"}, {"constant"}) for texts in told)
