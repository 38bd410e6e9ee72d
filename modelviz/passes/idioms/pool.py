"""Pooling and resizing."""

import re
from collections.abc import Iterable
from itertools import takewhile
from math import prod

from modelviz.ir.graph import NodeKind
from modelviz.passes.idioms.conv import extent, padding_before, scaling
from modelviz.passes.matching.axes import loses_features
from modelviz.passes.matching.grouping import group
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import RESIZES, names
from modelviz.passes.matching.search import numbers, private, upstream
from modelviz.passes.matching.units import IMAGE_RANK, Unit
from modelviz.passes.records import Fact, Idiom, Role

GLOBAL_AVERAGE = "global average pool"
_POOL = re.compile(r"(adaptive_)?(max|avg)_pool(\dd)?(_with_indices)?")
_RESIZES = RESIZES | names("pixel_shuffle pixel_unshuffle")


def find_pool(net: Net, unit: Unit) -> None:
    if not unit.op or unit.step.kind != NodeKind.OP or not unit.data:
        return
    given, result = unit.data[0].spec.shape, unit.spec.shape
    for step in takewhile(lambda step: "repeat" in step.title, unit.data[0].via):
        given = net.given(net.ops_of(step)[0])[0].shape  # Each axis is repeated by itself.
    if unit.op == "mean" and _ends_axis_by_axis(unit):
        group(net, [unit, unit.data[0].unit], Idiom(GLOBAL_AVERAGE, Role.POOL))
    elif (match := _POOL.fullmatch(unit.op)) and given and result:
        idiom = _window(unit, match[2] == "max", int((match[3] or "0")[0]))
        group(net, [*padding_before(net, unit), unit], idiom)
    elif unit.op.startswith("max_unpool"):
        size = Fact("size", "×".join(map(str, result[-numbers(unit.op)[0] :])), "to {}")
        group(net, [unit], Idiom("MaxUnpool", Role.POOL, (size,)))
    elif unit.op == "sum_pool" and unit.reader and unit.reader.op == "div" and given and result:
        group(net, [unit, unit.reader], _window(unit, False, 0))
    elif unit.op in ("mean", "max", "amax") and (_pools_image(unit) or _pools_sequence(unit)):
        name = GLOBAL_AVERAGE if unit.op == "mean" else "global max pool"
        group(net, [unit], Idiom(name, Role.POOL))
    elif unit.op == "div" and _is_masked_mean(unit):
        total, count = (value.unit for value in unit.operands)
        counting = private(upstream([count], lambda other: other.is_arithmetic), [unit])
        units = [unit, total, *private((value.unit for value in total.data), [total])]
        group(net, units + counting, Idiom("masked mean", Role.POOL))
    elif unit.op in _RESIZES and len(given) == len(result) and given != result:
        sizes = [(old, new) for old, new in zip(given, result, strict=True) if old != new]
        sizes = sizes[-2:] if "shuffle" in unit.op else sizes
        factors = {max(pair) / max(min(pair), 1) for pair in sizes}
        name, *others = {"upsample" if new > old else "downsample" for old, new in sizes}
        name, factors = ("resize", set()) if others else (name, factors)
        factor = int(min(factors)) if len(factors) == 1 and min(factors).is_integer() else 1
        mode = "pixel shuffle" if unit.op == "pixel_shuffle" else unit.step.settings.get("mode", "")
        group(net, [unit], resizing(name, factor, mode, [new for _, new in sizes]))


def resizing(name: str, factor: int, mode: str, sizes: Iterable[int]) -> Idiom:
    """An up- or downsampling to these sizes. A `factor` of 1 stands for one that is not whole."""
    size = Fact("size", "×".join(map(str, sizes)), "to {}")
    facts = Fact("factor", factor, "{}×", factor == 1), Fact("mode", mode, "{}", not mode), size
    return Idiom(name, Role.POOL, facts)


def _ends_axis_by_axis(unit: Unit) -> bool:
    """Whether it is the second of two means that leave one number for each channel of an image."""
    first = unit.data[0].unit
    image = first.source if first.op == "mean" and first.reader is unit else None
    if not image or not image.is_learned or len(image.spec.shape) < 3:
        return False
    return unit.spec.size * prod(image.spec.shape[-2:]) == image.spec.size


def _pools_image(unit: Unit) -> bool:
    rank = len(unit.data[0].spec.shape)
    if rank < IMAGE_RANK or not unit.is_learned or loses_features(unit):
        return False
    axes = sorted(axis % rank for axis in numbers(unit.step.settings.get("axis", "")))
    return axes in (list(range(1, rank - 1)), list(range(2, rank)))


def _pools_sequence(unit: Unit) -> bool:
    """Whether it leaves one number for each channel that a layer has given along one axis. The
    mean of a transformer's tokens has a word of its own."""
    given, result = unit.data[0].spec, unit.spec
    near = upstream([unit.data[0].unit], lambda u: u.role in (Role.NORM, Role.ACTIVATION), 2)
    layer = near[-1].source if near else unit.data[0].unit
    roles = (Role.CONV, *[Role.LINEAR] * (unit.op != "mean"))
    if not layer or layer.role not in roles or len(given.shape) != 3 or given.size == result.size:
        return False
    is_plain = given.shape[1:].count(layer.width) == 1
    if given.shape[1] == given.shape[2] and not unit.data[0].via:  # Only the axis tells.
        axes = [axis % 3 for axis in numbers(unit.step.settings.get("axis", ""))]
        is_plain = axes == [2 if layer.has(names("conv1d")) else 1]
    return is_plain and result.size == given.shape[0] * layer.width


def _is_masked_mean(unit: Unit) -> bool:
    """`sum(x * mask) / sum(mask)`."""
    if len(unit.data) != 2 or unit.data[0].unit.op != "sum" or unit.data[1].unit.is_learned:
        return False
    product, count = unit.data[0].unit.source, unit.data[1].unit
    sums = [u for u in upstream([count], lambda u: u.is_arithmetic, 2) if u.op == "sum"]
    factors = product.factors if product else []
    return any(total.source in factors for total in sums)


def _window(unit: Unit, is_max: bool, axes: int) -> Idiom:
    """`axes` is the number in the name of PyTorch's op, and 0 in JAX."""
    given, result = unit.data[0].spec.shape, unit.spec.shape
    settings = unit.step.facts | unit.step.settings
    kernel = numbers(settings.get("kernel", ""))
    left = result[-axes:] if axes else [n for m, n in zip(given, result, strict=False) if m != n]
    kernel = kernel * axes if axes and not kernel[1:] else kernel
    is_partial = axes and any(k < size for k, size in zip(kernel, given[-axes:], strict=False))
    is_whole = set(left) == {1} and (axes or len(left) == len(given) - 2) and not is_partial
    if is_whole and not loses_features(unit):
        return Idiom("global max pool" if is_max else GLOBAL_AVERAGE, Role.POOL)
    name = "MaxPool" if is_max else "AvgPool"
    if not kernel:
        return Idiom(name, Role.POOL, (Fact("size", "×".join(map(str, left)), "to {}"),))
    stride = unit.step.settings.get("stride", "1")
    padding = (numbers(settings.get("padding", "")) or [0])[-1]
    reach = (kernel[-1] - 1) * (numbers(settings.get("dilation", "")) or [1])[-1]
    is_strided = given[-1] >= 2 * result[-1] and result[-1] != given[-1] + 2 * padding - reach
    if axes and "stride" not in unit.step.settings and is_strided:
        stride = str(kernel[0])  # PyTorch's default.
    shapes = (op.output().shape for op in unit.ops if len(op.output().shape) > len(given))
    if not axes and kernel[2:] and kernel[0] == 1 and any(shape[1] == 1 for shape in shapes):
        kernel, stride = kernel[1:], _without_first(stride)  # It is a batch of one, under a vmap.
    return Idiom(name, Role.POOL, (extent("kernel", kernel), scaling("stride", stride)))


def _without_first(stride: str) -> str:
    sizes = stride.split("×")[1:] or [stride]
    return "×".join(sizes[:1] if len(set(sizes)) == 1 else sizes)
