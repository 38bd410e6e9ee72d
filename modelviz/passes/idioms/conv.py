"""Convolutions, alone and with the norm and the activation that follow."""

import math
import re
from collections.abc import Iterator

from modelviz.ir.graph import Node
from modelviz.passes.idioms.linear import depth, with_bias
from modelviz.passes.matching.grouping import group
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import CUTS, names
from modelviz.passes.matching.search import (
    applies_weight,
    block_around,
    following,
    is_closed,
    numbers,
    setting,
    units_in,
    with_weights,
    word,
)
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Block, Fact, Idiom, Role
from modelviz.passes.vocabulary import is_call

_CONV = re.compile(r"conv(_general_dilated|_transpose)?(\dd)?")
_STANDARDIZING = ("sub",), ("mean", "var_mean"), ("var", "std", "var_mean"), ("div", "rsqrt")
"""It takes one op of each of these."""
_SHORT = {"BatchNorm": "BN", "LayerNorm": "LN", "GroupNorm": "GN", "InstanceNorm": "IN"}


def find_conv(net: Net, unit: Unit) -> None:
    op = next((op for op in unit.ops if _CONV.fullmatch(op.title)), None) if unit.op else None
    kernel = numbers(op.settings.get("kernel", "")) if op else []
    if not op or not kernel or not op.output().shape[1:] or not unit.spec.shape:
        return
    groups = int(op.settings.get("groups", 1))
    given, *others = net.given(op)
    stride = op.settings.get("stride", "1")
    is_transposed = "transpose" in op.title + unit.op
    if op.title == "conv_general_dilated":
        channels = depth(unit) * groups // math.prod(kernel)
        width = _width(op, others[0].shape if others else (), kernel)
        spread = _spread(net, unit, op)
        stride, is_transposed = spread or stride, is_transposed or bool(spread)
        channels = width if spread else channels
    else:
        axis = -min(len(kernel) + 1, len(op.output().shape))
        width, channels = op.output().shape[axis], (given.shape[axis:] or (0,))[0]
    if groups > 1 and given.shape[:1] == (1,) and _has_kernel_for_each_example(net, unit, groups):
        width, groups = width // groups, 1
    is_depthwise = groups > 1 and groups == channels
    dilation = op.settings.get("dilation", "1")
    padding, trim = padding_before(net, unit), _trimming(unit, given.shape)
    reach = (kernel[-1] - 1) * numbers(dilation)[-1]
    pad = unit.source.step if unit.source and unit.source.op == "pad" else op
    is_padded_left = pad.settings.get("padding") == f"{reach},0"
    is_padded_left = is_padded_left or _padded_left(pad, reach) not in (0, channels)
    own = numbers(op.settings.get("padding", "")) if pad is not op else []
    is_padded_left &= not any(own) and pad.settings.get("mode") != "circular"
    is_trimmed = trim and unit.spec.shape[-1] - given.shape[-1] == reach
    sizes = extent("kernel", kernel), Fact("width", width)
    spacing = scaling("stride", stride), scaling("dilation", dilation)
    if is_depthwise and width == channels * math.prod(kernel) and _has_unit_kernel(unit):
        group(net, [unit], Idiom("patches", Role.OP, (sizes[0], *spacing)))
        return
    facts = (
        *(sizes if kernel[1:] else sizes[::-1]),  # "Conv 3×3, 64" but "Conv1d 64, kernel 3".
        *spacing,
        word("depthwise", is_depthwise),
        word("standardized", _is_standardized(unit), "WS"),
        word("causal", not kernel[1:] and reach and (is_padded_left or is_trimmed)),
        Fact("groups", 1 if is_depthwise else groups, "{} groups", groups == 1 or is_depthwise),
    )
    name = "Conv" + "Transpose" * is_transposed + f"{len(kernel)}d" * (len(kernel) != 2)
    with_bias(net, [*padding, unit, *trim], width, Idiom(name, Role.CONV, facts))


def _padded_left(pad: Node, reach: int) -> int:
    """The new size of the one axis before which JAX's pad puts so much; or 0."""
    sides = numbers(pad.facts.get("padding_config", ""))
    if [*filter(None, sides)] != [reach] or (place := sides.index(reach)) % 3:
        return 0
    return next(iter(pad.output().shape[place // 3 :]), 0)


def _has_unit_kernel(conv: Unit) -> bool:
    """Whether its kernel is an identity matrix, which is how JAX cuts an image into patches."""
    is_fixed = not conv.has_weights and len(conv.operands) == 1
    return is_fixed and conv.has(names("iota")) and conv.has(names("eq"))


def _is_standardized(conv: Unit) -> bool:
    """Whether its kernel loses its mean and is divided by its deviation before each use."""
    ops = {op.call or op.title for unit in with_weights([conv]) for op in unit.ops}
    is_by_hand = not any(map(ops.isdisjoint, _STANDARDIZING)) and ops.isdisjoint(("sign", "round"))
    return is_by_hand or "batch_norm" in ops


def _has_kernel_for_each_example(net: Net, conv: Unit, groups: int) -> bool:
    """Whether its groups are a batch that is folded into the channels, as in a modulated one. The
    kernel is then computed from the data, with one more axis."""
    moves = (net.traced[edge.source] for op in conv.ops for edge in net.traced_into[op.id][:1])
    if not any(net.given(op)[0].shape[:1] == (groups,) for op in moves):
        return False
    kernels = (value for value in conv.operands[1:] if value.unit.is_live)
    return any(
        v.unit.spec.shape == (groups, v.spec.shape[0] // groups, *v.spec.shape[1:])
        for v in kernels
        if v.spec.shape
    )


def _trimming(unit: Unit, given: tuple[int, ...]) -> list[Unit]:
    """The slice that drops the end of a padded sequence, which gives it its old length again;
    and any bias that is added before that."""
    bias = following(unit, lambda other: applies_weight(other, "add"))[:1]
    cut = [unit, *bias][-1].reader
    parts = [f"[{':,' * axes}:{given[-1]}]" for axes in (1, 2)] if len(given) == 3 else []
    is_trim = cut and cut.op in CUTS and cut.step.part in parts and cut.spec.shape[-1] == given[-1]
    return [*bias, cut] if cut and is_trim else []


def padding_before(net: Net, unit: Unit) -> list[Unit]:
    """The padding that only this unit reads, unless that was done far from it."""
    pad = unit.source
    if not pad or pad.op != "pad" or pad.reader is not unit:
        return []
    steps = {step.id for found in with_weights([pad, unit]) for step in found.steps}
    return [pad] if net.tree.neighbours(steps, net.tree.common(steps)) else []


def extent(name: str, sizes: list[int]) -> Fact:
    """A kernel, as in "3×3". One that is the same along each axis has a number for its value."""
    if len(set(sizes)) > 1:
        return Fact(name, "×".join(map(str, sizes)))
    return Fact(name, sizes[0], "×".join(["{0}"] * len(sizes)) if sizes[1:] else name + " {}")


def scaling(name: str, text: str) -> Fact:
    """A stride or a dilation."""
    return Fact(name, int(text) if text.isdigit() else text, name + " {}", is_quiet=text == "1")


def _width(op: Node, weight: tuple[int, ...], kernel: list[int]) -> int:
    """Of a convolution in JAX. If a trace does not say where its result has the channels, they are
    last if the weight starts with the kernel's axes, and else first."""
    result, weight = op.output().shape, weight[-len(kernel) - 2 :]
    axes = numbers(op.facts.get("dimension_numbers", ""))[-len(result) :]
    if sorted(axes) == [*range(len(result))]:
        return max(1, result[axes[1]])
    is_first = list(weight[2:]) == kernel and weight[0] == result[1]
    is_last = list(weight[:-2]) == kernel and result[-1] in weight[-2:]
    return max(1, result[1] if is_first and not is_last else result[-1])


def _spread(net: Net, unit: Unit, op: Node) -> str:
    """The stride of a transposed convolution in JAX, which spreads its input out instead."""
    if "stride" in unit.step.settings:
        return ""
    steps = op.facts.get("lhs_dilation", "1").split(",")
    own = "×".join(steps if len({*steps}) > 1 else steps[:1])
    return setting(net, unit, "stride") or own * (own != "1")


def find_separable_conv(net: Net, unit: Unit) -> None:
    """A module that is only a depthwise convolution and then a pointwise one."""
    first = unit.source
    if not (first and first.idiom and first.fact("depthwise") and first.reader is unit):
        return
    is_pointwise = unit.name == first.name and unit.fact("kernel") == unit.fact("stride") == 1
    module = block_around(net, [first, unit])
    if (
        is_pointwise
        and unit.fact("groups") == 1
        and is_call(module)
        and len(units_in(net, module)) == 2
    ):
        own = (fact for fact in first.idiom.facts if fact.name != "depthwise")
        facts = tuple(f._replace(value=unit.width) if f.name == "width" else f for f in own)
        group(net, [first, unit], Idiom(f"separable {first.name}", Role.CONV, facts))


def find_conv_block(net: Net, unit: Unit) -> None:
    """Conv · BN · ReLU or BN · ReLU · Conv, where nothing else reads the values in between."""
    if unit.role != Role.CONV or not unit.idiom:
        return

    def joins(*units: Unit) -> Block | None:
        return group(net, units, chained([link.idiom for link in units if link.idiom]))

    drop = [unit.source] if unit.source and unit.source.name == "Dropout" else []
    activation = [unit, *drop][-1].source
    norm = activation.source if activation and activation.role == Role.ACTIVATION else None
    before = [norm, activation, *drop] if activation and norm and norm.name in _SHORT else []
    if before and is_closed(before, unit) and joins(*before, unit):
        return
    after = following(unit, lambda u: u.role in (Role.NORM, Role.ACTIVATION) and u.source)[:2]
    is_forked = before and not before[1].reader
    if is_forked and after[1:] and (later := after[1].reader) and later.role == Role.CONV:
        return  # A shortcut shares its own norm, and these belong to the next convolution.
    is_strided = any(fact.name == "stride" and not fact.is_quiet for fact in unit.idiom.facts)
    norm = unit.source
    if is_strided and not after and norm and norm.name in _SHORT and norm.reader is unit:
        joins(norm, unit)
    after = after[:1] if after[1:] and after[0].role == after[1].role else after
    while after and not joins(unit, *after):
        after.pop()


def find_norm_pair(net: Net, norm: Unit) -> None:
    """A batch norm of images and its activation are one box, and so is a module that is only a
    batch norm with an activation or a linear layer."""
    for other in (norm.reader, norm.source) if norm.name == "BatchNorm" else ():
        is_mate = other and (other.name == "Linear" or other.role == Role.ACTIVATION)
        if other and is_mate and (module := block_around(net, [norm, other])).path:
            pair = units_in(net, module)
            if pair[1:] and not pair[2:] and pair[0].reader is pair[1]:
                main = Role.LINEAR if other.name == "Linear" else Role.NORM
                group(net, pair, chained([unit.idiom for unit in pair if unit.idiom], main))
                return
    after = norm.reader if norm.name == "BatchNorm" and norm.spec.shape[3:] else None
    if norm.idiom and after and after.idiom and after.role == Role.ACTIVATION:
        group(net, [norm, after], chained([norm.idiom, after.idiom], Role.NORM))


def chained(layers: list[Idiom], main: Role = Role.CONV) -> Idiom:
    """The one idiom for these in a row, of which one has the `main` role."""
    end = 1 + [layer.role for layer in layers].index(main)
    rates = (f for layer in layers[:end] for f in layer.facts if f.name == "rate")
    facts = *layers[end - 1].facts, *(rate._replace(form="drop rate {}") for rate in rates)
    name = " · ".join(_SHORT.get(layer.name, layer.name) for layer in layers[:end])
    return layers[end - 1]._replace(name=name, facts=facts, then=(*map(short_name, layers[end:]),))


def short_name(layer: Idiom) -> str:
    rates = (str(fact.value) for fact in layer.facts if fact.name == "rate" and not fact.is_quiet)
    return " ".join([_SHORT.get(layer.name, layer.name), *rates])


def chain_parts(block: Block) -> list[Block]:
    """The layers that `find_conv_block` has joined in a block, or none if it is no such chain."""

    def layers_in(outer: Block) -> Iterator[Block]:
        for inner in sorted(outer.subgraphs, key=lambda inner: inner.order):
            yield from [inner] if inner.idiom else layers_in(inner)

    parts = list(layers_in(block)) if block.idiom and block.idiom.role == Role.CONV else []
    return parts if parts[1:] else []
