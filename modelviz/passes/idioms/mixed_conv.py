"""Convolutions that each take a part of the channels, and whose results are concatenated."""

from modelviz.ir.specs import Spec
from modelviz.passes.matching.grouping import group
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Fact

_OWN = ("width", "kernel", "groups")
"""The facts in which the parts may differ."""


def find_mixed_conv(net: Net, join: Unit) -> None:
    """With one kernel, that is a grouped convolution. With several, it is "Conv 3×3 | 5×5"."""
    convs = [value.unit for value in join.operands] if join.op == "concat" else []
    idioms = [c.idiom for c in convs if c.idiom and c.name.startswith("Conv") and c.reader is join]
    rest = {(i.name, *(fact for fact in i.facts if fact.name not in _OWN)) for i in idioms}
    if not (1 < len(convs) == len(idioms) and len(rest) == 1 and _share_channels(net, convs, join)):
        return
    is_depthwise = convs[0].fact("depthwise")
    if not is_depthwise and len({(conv.data[0].spec, conv.width) for conv in convs}) > 1:
        return  # Groups are of one size.
    kernels = [fact for idiom in idioms for fact in idiom.facts if fact.name == "kernel"]
    groups = 1 if is_depthwise else sum(int(conv.fact("groups")) for conv in convs)
    mixed = Fact("kernel", " | ".join(fact.form.format(fact.value) for fact in kernels))
    own = {
        "kernel": mixed if len(set(kernels)) > 1 else kernels[0],
        "width": Fact("width", sum(conv.width for conv in convs)),
        "groups": Fact("groups", groups, "{} groups", groups == 1),
    }
    facts = tuple(own.get(fact.name, fact) for fact in idioms[0].facts)
    group(net, [*convs, join], idioms[0]._replace(facts=facts))


def _share_channels(net: Net, convs: list[Unit], join: Unit) -> bool:
    """Whether each has its own weights and the next part of one split, and that and the join are
    along the channels."""
    parts = [value.part[0] for conv in convs for value in conv.data if len(value.part) == 1]
    if not parts or parts != [(parts[0][0], port) for port in range(len(convs))]:
        return False
    split = net.steps[parts[0][0]]
    whole = net.given(net.ops_of(split)[0])[0]
    axis = _other_axis(join.spec, convs[0].spec)
    weights = {name for conv in convs for step in conv.steps for name in step.weights}
    return (
        [conv.data[0].spec for conv in convs] == [*split.outputs]
        and axis is not None
        and axis == _other_axis(whole, split.output())
        and all(conv.spec.shape[axis] == conv.width for conv in convs)
        and len(weights) == sum(len(step.weights) for conv in convs for step in conv.steps)
    )


def _other_axis(whole: Spec, part: Spec) -> int | None:
    """The one axis along which they differ."""
    axes = [n for n, (a, b) in enumerate(zip(whole.shape, part.shape, strict=False)) if a != b]
    return axes[0] if len(axes) == 1 and len(whole.shape) == len(part.shape) else None
