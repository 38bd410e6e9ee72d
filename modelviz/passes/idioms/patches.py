"""Cutting an image into tokens, and merging each 2×2 of them."""

from math import prod

from modelviz.passes.idioms.conv import extent
from modelviz.passes.idioms.linear import depth
from modelviz.passes.matching.grouping import group, group_first
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import JOINS, TRANSPOSES
from modelviz.passes.matching.search import following, numbers
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Fact, Idiom, Role

PATCHES = "patch embedding"
_SURELY_PATCHES = 8
"""A stem's stride is smaller. Windows this wide are tokens even if they stay in a grid."""


def find_patch_embedding(net: Net, unit: Unit) -> None:
    """The first layer of an image, if its windows tile the image and become a sequence."""
    if unit.role not in (Role.CONV, Role.LINEAR):
        return
    first = unit.source if unit.source and unit.source.name == "LayerNorm" else unit
    if not unit.idiom or not first.source or first.source.is_learned or unit.idiom.then:
        return
    facts = {fact.name: fact for fact in unit.idiom.facts}
    if unit.role == Role.CONV and unit.name in ("Conv", "Conv3d"):
        is_flat = any(len(value.spec.shape) < len(unit.spec.shape) for value in unit.as_read)
        is_tiling = facts["kernel"].value == facts["stride"].value != 1
        is_large = numbers(str(facts["kernel"].value))[-1] >= _SURELY_PATCHES
        kernel = facts["kernel"] if is_tiling and (is_flat or is_large) else None
    else:
        kernel = _tile(net, unit, first) if unit.name == "Linear" else None
    if kernel:
        group(net, [first, unit], Idiom(PATCHES, Role.CONV, (kernel, facts["width"])))


def _tile(net: Net, linear: Unit, first: Unit) -> Fact | None:
    """The size of the squares that the layer sums: moved to one axis, or where they were cut."""
    given, weight = first.data[0].spec.shape, net.weight(linear).shape
    has_cut_axes = len(given) >= 5 and len(given) == len(first.data[0].unit.spec.shape) + 2
    for rows in (given[-4:], given[-5:-1]) if has_cut_axes else ():  # Channels first or last.
        if rows[1] == rows[3] > 1 and weight.count(rows[1]) >= 2 and len(weight) == 4:
            return extent("kernel", [rows[1]] * 2)
    is_unfolded = first.data[0].unit.op == "unfold"
    for op in (op for step in first.data[0].via for op in net.ops_of(step)):
        last = op.output().shape[-3:]
        is_cut = op.title in TRANSPOSES and len(op.output().shape) >= 5
        is_square = is_cut and prod(last) == depth(linear) and last[1] in (last[0], last[2])
        if is_square and (is_unfolded or _has_squares(net.given(op)[0].shape, last[1])):
            return extent("kernel", [last[1]] * 2)
    return None


def _has_squares(shape: tuple[int, ...], side: int) -> bool:
    """Whether an image is seen as [rows, side, columns, side] in it."""
    return any(shape[axis] == side == shape[axis + 2] for axis in range(1, len(shape) - 2))


def find_patch_merging(net: Net, unit: Unit) -> None:
    """Each 2×2 of an image's features, joined and projected, with a norm before or after."""
    if not (_projects(unit) or unit.op in JOINS) or not unit.source:
        return
    start = [unit] * (unit.op in JOINS)
    if not (_joins_quarters(unit) if start else _gathers_squares(net, unit)):
        return
    layers = [unit, *following(unit, _projects)][len(start) :][:2]
    layers = layers if len({layer.name == "Linear" for layer in layers}) == 2 else layers[:1]
    if linear := next((layer for layer in layers if layer.name == "Linear"), None):
        idiom = Idiom("patch merging", Role.POOL, (Fact("width", linear.width, "2×2, {}"),))
        group_first(net, [start + layers, [*start, linear] * (linear is layers[0])], idiom)


def _gathers_squares(net: Net, first: Unit) -> bool:
    """Whether it gets features that were seen as [rows, 2, columns, 2, C] and transposed."""
    value = first.data[0]
    for op in (op for step in value.via for op in net.ops_of(step) if op.title in TRANSPOSES):
        given, made = net.given(op)[0].shape[-5:], op.output().shape[-5:]
        if value.unit.is_learned and len(given) == 5 and given[1::2] == (2, 2):
            rows, _, columns, _, width = given
            is_of_features = width in value.unit.spec.shape and value.spec.shape[-1] == 4 * width
            return is_of_features and made == (rows, columns, 2, 2, width)
    return False


def _projects(unit: Unit) -> bool:
    return unit.role == Role.NORM or unit.name == "Linear"


def _joins_quarters(unit: Unit) -> bool:
    """Whether it joins four slices, each of every second row and column."""
    parts = {"".join(step.part for step in value.via) for value in unit.data}
    return len(unit.data) == len(parts) == 4 and all(part.count("::2") == 2 for part in parts)
