"""Normalisation layers, fused or written out."""

import math

from modelviz.ir.graph import Edge, Node, NodeKind
from modelviz.passes.matching.axes import axes_of, feature_axes
from modelviz.passes.matching.grouping import group, group_first
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import LAYOUT, SUMS, TRANSPOSES, names
from modelviz.passes.matching.search import (
    applies_weight,
    back_to_one,
    following,
    history,
    is_closed,
    numbers,
    with_weights,
)
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Idiom, Role

L2 = "L2 normalize"
_FUSED = {"layer_norm": "LayerNorm", "rms_norm": "RMSNorm", "batch_norm": "BatchNorm"}
_FUSED |= {"batch_normalization": "BatchNorm"}
_FUSED |= {"group_norm": "GroupNorm", "instance_norm": "InstanceNorm"}
_FUSED |= {"local_response_norm": "LocalResponseNorm", "normalize": L2}
LENGTHS = names("norm linalg_norm linalg_vector_norm")
_SPREADS = names("var std var_mean std_mean")
_MOMENTS = SUMS | _SPREADS
_REDUCTIONS = _MOMENTS | LENGTHS
_ARITHMETIC = names("add sub mul div pow integer_pow square sqrt rsqrt reciprocal abs max maximum")
_ROUNDING = 2e-3
_LARGEST_GUARD = 0.01
"""A larger number beside a length is part of the formula, as in clipping to a length of 1."""
_ALLOWED = _ARITHMETIC | LENGTHS | _SPREADS | SUMS | LAYOUT | names("clamp clamp_min clip psum")


def find_norm(net: Net, unit: Unit) -> None:
    """Starts from the square root, and goes forward to where the data is divided by it."""
    if unit.op in _FUSED and unit.has(frozenset(_FUSED)):
        is_other = unit.op == "normalize" and not is_euclidean(unit.step)
        return None if is_other else _with_scale_and_shift(net, [unit], unit, _FUSED[unit.op])
    if unit.op == "batch_normalization" and any(map(_is_root, unit.ops)):  # Keras's, in JAX.
        return _with_scale_and_shift(net, [unit], unit, "BatchNorm")
    if unit.op == "standardize" and unit.number("axis") == len(unit.spec.shape) - 1:
        return _with_scale_and_shift(net, [unit], unit, "LayerNorm")
    if unit.op == "mul" and _is_frozen(net, unit):
        shift = unit.source  # It may subtract the stored mean first.
        is_own = shift and shift.op == "sub" and shift.source and shift.reader is unit
        units = [shift, unit] if shift and is_own and not shift.has_weights else [unit]
        return _with_scale_and_shift(net, units, unit, "BatchNorm")
    if not unit.op or not any(map(_is_root, unit.ops)):
        return None
    chain = [unit, *following(unit, _is_arithmetic)]
    is_running = not any(v.unit.has(_MOMENTS) or v.unit.is_live for v in unit.operands)
    is_running |= any(v.unit.step.kind == NodeKind.STATE for v in unit.operands)
    last = next((u for u in chain if len({v.unit for v in u.data}) > (not is_running)), None)
    if not last:
        return None
    chain = chain[: chain.index(last) + 1]
    units, source = back_to_one(last, _is_arithmetic)
    if is_running:
        is_state = any(op.kind == NodeKind.STATE for op in history(net, unit, 12))
        units, name = chain, "BatchNorm" * is_state
        if source and source.op == "sub" and source.source and source.reader is last:
            units.append(source)
    else:
        units += _centring(source) if source else []
        averages = _running_averages(net, units, last)
        name = _kind(net, units, chain) if units and is_closed(units, last, *averages) else ""
        units += averages
    return _with_scale_and_shift(net, units, last, name) if name else None


def find_input_norm(net: Net, unit: Unit) -> None:
    """`(x - mean) / spread` of an input, with a fixed mean and spread for each channel."""
    shift = unit.source if unit.op == "div" and not unit.is_learned else None
    if shift and shift.op == "sub" and shift.source and shift.reader is unit:
        steps = [shift, unit]
        if all(len(step.operands) == 2 and step.operands[0] in step.data for step in steps):
            group_first(net, [with_weights(steps), steps], Idiom("normalize input", Role.NORM))


def _running_averages(net: Net, units: list[Unit], last: Unit) -> list[Unit]:
    """The steps that mix the moments into stored averages, which a train step then returns."""
    found: list[Unit] = []
    for reader in {reader for unit in units if unit is not last for reader in unit.readers}:
        total = reader.reader if reader.is_scaling else reader
        if reader not in units and total and total.op == "add" and total.rank < last.rank:
            is_returned = all(user.step.kind == NodeKind.OUTPUT for user in total.users)
            if is_returned and any(op.kind == NodeKind.STATE for op in history(net, total, 6)):
                found += {reader, total}
    return found


def _is_frozen(net: Net, unit: Unit) -> bool:
    """Whether it multiplies by a constant that is made of a stored variance."""
    scales = [v.unit for v in unit.operands if not (v.unit.is_live or v.unit.is_learned)]
    ops = [op for scale in scales for op in history(net, scale, 8)]
    is_stored = any(op.kind == NodeKind.STATE for op in ops)
    return len(unit.data) == 1 and is_stored and any(op.title == "rsqrt" for op in ops)


def _is_root(op: Node) -> bool:
    is_power = op.title == "pow" and op.settings.get("right") in ("0.5", "-0.5")
    return is_power or op.title in ("sqrt", "rsqrt", "std", "std_mean") or op.title in LENGTHS


def _is_arithmetic(unit: Unit) -> bool:
    """A stored flag may choose between the moments and their running averages, as in Equinox."""
    if unit.op == "select" and len(unit.spec.shape) == 1:
        return not any(value.spec.is_discrete for value in unit.data)
    return bool(unit.op) and (unit.op in _ALLOWED or all(op.title in _ALLOWED for op in unit.ops))


def _centring(unit: Unit) -> list[Unit]:
    """The steps of `x - mean(x)`, if that is what the unit is."""
    units = back_to_one(unit, lambda u: u.op == "mean")[0] if unit.op == "sub" else []
    return units if len(units) == 2 else []


def _kind(net: Net, units: list[Unit], chain: list[Unit]) -> str:
    """Which norm the steps compute, from what they sum and over which axes; or "" for none."""
    ops = [op for unit in units for op in unit.ops]
    sums = [op for op in ops if op.title in _REDUCTIONS]
    if not sums or not _divides(chain) or not any(_is_square(net, op) for op in ops):
        return ""
    if not sums[1:] and _SPREADS.isdisjoint((sums[0].title, sums[0].call)):
        return _uncentred_kind(net, units, sums[0])
    is_centred = any(op.title == "sub" and op.call not in _SPREADS for op in ops)
    return _centred_kind(net, units, sums[0]) if is_centred else ""


def _divides(chain: list[Unit]) -> bool:
    """Whether the steps from a root on divide the data by it, as `x / rsqrt(v)` does not."""
    ops = [op for unit in chain for op in unit.ops]
    turns = sum(op.title in ("rsqrt", "reciprocal") or _is_negative_power(op) for op in ops)
    last = chain[-1]
    if last.op == "div" and chain[1:]:
        return not turns % 2 and last.operands[0].unit not in chain
    return bool(turns) or any(op.title == "div" for op in ops)


def _uncentred_kind(net: Net, units: list[Unit], total: Node) -> str:
    """Of steps whose one sum is this `total` of squares."""
    ops, shape = [op for unit in units for op in unit.ops], net.given(total)[0].shape
    is_mean = total.title == "mean" or any(
        op.title == "div" and op.call_id == total.call_id and "right" in op.settings for op in ops
    )
    count = math.prod(shape[axis] for axis in axes_of(total, len(shape)))
    factors = [n.value for unit in units for n in unit.step.numbers if n.op == "mul"]
    if is_mean or any(math.isclose(f * f * count, 1, rel_tol=_ROUNDING) for f in factors):
        return "RMSNorm" * _may_be_over_features(net, units, total)
    return L2 * (_gives_length_one(units, total) and not factors)


def _centred_kind(net: Net, units: list[Unit], total: Node) -> str:
    """Of steps that take off a mean, with `total` for their first sum."""
    shape = net.given(total)[0].shape
    rank = len(shape) or 1
    axes = {axis % rank for axis in numbers(total.settings.get("axis", ""))}
    if not axes and total.title == "reduce_sum":  # JAX leaves out a list of several axes.
        axes = set(range(len(total.output().shape), rank))
    is_mapped = total.id in net.averaged and axes == {*range(1, rank)} and rank > 2
    is_summed = any(op.title == "psum" and op.id in net.averaged for u in units for op in u.ops)
    if is_mapped or is_summed:  # Its batch is the axis of a vmap, unbound or bound.
        return "BatchNorm"
    if not axes or len(axes) == rank:
        return "LayerNorm" if rank == 1 or any(u.has_weights for u in units) else "standardize"
    if 0 in axes and len(axes) == rank - 1:
        return "BatchNorm"
    first = min(units, key=lambda unit: unit.rank)
    source = first.source
    if (len(axes) > 1 and source and rank > len(source.spec.shape)) or _is_in_groups(first, axes):
        return "GroupNorm"
    if 1 < len(axes) == rank - 2:
        return "InstanceNorm"
    if _may_be_over_features(net, units, total):
        return "LayerNorm"
    return "InstanceNorm" if rank == 3 and 0 not in axes_of(total, rank) else "standardize"


def _is_in_groups(first: Unit, axes: set[int]) -> bool:
    """Whether it sums over the last axis of `conv(x).view(batch, groups, -1)`."""
    if axes != {2} or not (conv := first.source) or conv.role != Role.CONV:
        return False
    shape, moves = first.data[0].spec.shape, {step.title for step in first.data[0].via}
    is_cut = len(shape) == 3 and 0 < shape[1] < conv.width and not conv.width % shape[1]
    return is_cut and conv.spec.shape[1:2] == (conv.width,) and moves.isdisjoint(TRANSPOSES)


def _may_be_over_features(net: Net, units: list[Unit], total: Node) -> bool:
    """A learned scale for each entry that it sums settles it. An input of three axes has its
    features last, unless a convolution follows."""
    shape = net.given(total)[0].shape
    axes, source = axes_of(total, len(shape)), min(units, key=lambda unit: unit.rank).source
    last = max(units, key=lambda unit: unit.rank)
    scaling = with_weights([*units, *following(last, lambda unit: applies_weight(unit, "mul"))])
    sizes = {size for unit in scaling for size in unit.step.weights.values()}
    if not (source and axes) or math.prod(shape[axis] for axis in axes) in sizes:
        return True
    is_sequence = len(shape) == 3 and all(reader.role != Role.CONV for reader in last.readers)
    features = {2} if is_sequence and not source.is_learned else feature_axes(source, shape)
    return not features or not features.isdisjoint(axes)


def _gives_length_one(units: list[Unit], total: Node) -> bool:
    """Whether a length is used once, with nothing but a guard against zero added to it."""
    last = max(units, key=lambda unit: unit.rank)
    bounds = ([n.value for n in u.step.numbers if n.op in ("add", "clamp", "max")] for u in units)
    is_guarded = all(min(own, default=0) < _LARGEST_GUARD for own in bounds)
    return is_euclidean(total) and is_guarded and all(u.reader for u in units if u is not last)


def is_euclidean(op: Node) -> bool:
    return op.facts.get("p", op.facts.get("ord", "2")) in ("2", "2.0", "fro", "None")


def _is_negative_power(op: Node) -> bool:
    return "pow" in op.title and op.settings.get("right") in ("-0.5", "-1")


def _is_square(net: Net, op: Node) -> bool:
    if op.title == "mul":
        edges = net.traced_into[op.id]
        return len(edges) == 2 and len({_formula(net, edge) for edge in edges}) == 1
    if op.title in ("pow", "integer_pow"):
        return op.settings.get("right") == "2"
    return op.title == "square" or op.title in _SPREADS | LENGTHS


def _formula(net: Net, edge: Edge) -> object:
    """Equal for a value and itself, also where `x - mean` is written twice."""
    op = net.traced[edge.source]
    unit = net.units.get(op.id)
    return (
        (*(v.key for v in unit.operands),)
        if unit and op.title == "sub" and unit.operands[1:]
        else (op.id, edge.port)
    )


def _gain(last: Unit) -> list[Unit]:
    """A learned scale and the root of the width, which make an RMSNorm of an L2 normalisation."""
    facts, shape = last.step.facts, last.spec.shape
    axes = numbers(facts.get("axis", "1"))
    if last.op != "normalize" or len(axes) != 1 or not shape[1:]:
        return []
    after = following(last, lambda unit: unit.is_scaling or applies_weight(unit, "mul"))[:2]
    factors = [unit.factor for unit in after if unit.is_scaling]
    is_root = len(factors) == 1 and math.isclose(factors[0] ** 2, shape[axes[0]], rel_tol=_ROUNDING)
    return after if is_root and len(after) == 2 else []


def _with_scale_and_shift(net: Net, units: list[Unit], last: Unit, name: str) -> None:
    """Takes along the learned scale and shift after a norm, unless it has applied its own."""
    gain = _gain(last) if name == L2 else []
    if gain and group(net, with_weights(units + gain), Idiom("RMSNorm", Role.NORM)):
        return
    after = []
    has = sum(len(unit.step.weights) for unit in with_weights(units))
    for op in ("mul", "add")[has:] if name != L2 and not (has and last.op in _FUSED) else ():
        is_fixed = name == "BatchNorm" and not has  # A frozen one keeps them with its statistics.
        reader = last.reader
        if reader and (
            applies_weight(reader, op) or (is_fixed and reader.op == op and reader.source)
        ):
            after.append(last := reader)
    options = [with_weights(units + after[:count]) for count in range(len(after), -1, -1)]
    group_first(net, [*options, units], Idiom(name, Role.NORM))
