"""Convolutions that each take a part of the channels, and whose results are concatenated."""

from modelviz.passes.matching.grouping import group
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Fact

_ADDED = ("width", "kernel", "groups")
"""The facts in which the parts may differ."""


def find_mixed_conv(net: Net, join: Unit) -> None:
    """With one kernel, that is a grouped convolution. With several, it is "Conv 3×3 | 5×5"."""
    convs = [value.unit for value in join.operands] if join.op == "concat" else []
    idioms = [c.idiom for c in convs if c.idiom and c.name.startswith("Conv") and c.reader is join]
    if not convs[1:] or len(idioms) < len(convs) or any(len(conv.data) != 1 for conv in convs):
        return
    given, width = [conv.data[0] for conv in convs], sum(conv.width for conv in convs)
    is_cut = all(v.part for v in given) and len({v.key for v in given}) == len(given)
    is_whole = sum(v.spec.size for v in given) == given[0].origin.step.output(given[0].port).size
    rest = {(i.name, *(fact for fact in i.facts if fact.name not in _ADDED)) for i in idioms}
    is_by_channel = (
        len({conv.spec.size // conv.width for conv in convs} | {join.spec.size // width}) == 1
    )
    if not (
        is_cut and is_whole and is_by_channel and len(rest) == 1 == len({v.unit for v in given})
    ):
        return
    if width not in (join.spec.shape[1], join.spec.shape[-1], join.spec.shape[0]):
        return
    kernels = [fact for idiom in idioms for fact in idiom.facts if fact.name == "kernel"]
    groups = 1 if convs[0].fact("depthwise") else sum(int(conv.fact("groups")) for conv in convs)
    mixed = Fact("kernel", " | ".join(fact.form.format(fact.value) for fact in kernels))
    own = {
        "kernel": mixed if len(set(kernels)) > 1 else kernels[0],
        "width": Fact("width", width),
        "groups": Fact("groups", groups, "{} groups", groups == 1),
    }
    facts = tuple(own.get(fact.name, fact) for fact in idioms[0].facts)
    group(net, [*convs, join], idioms[0]._replace(facts=facts))
