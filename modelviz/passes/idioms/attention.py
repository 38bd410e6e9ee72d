"""Attention, from the scores to the weighted sum."""

import math
from itertools import pairwise

from msgspec.structs import replace

from modelviz.ir.graph import GraphKind
from modelviz.passes.idioms.attention_facts import describe, heads_fact
from modelviz.passes.idioms.attention_operands import Operands, qkv_givers, written_givers
from modelviz.passes.idioms.linear import depth, is_projection
from modelviz.passes.idioms.position_bias import name_biases
from modelviz.passes.matching.axes import is_moved, may_pair_along
from modelviz.passes.matching.grouping import group, group_first
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import JOINS, MASKING, PRODUCTS, names
from modelviz.passes.matching.search import (
    LONGEST,
    following,
    numbers,
    private,
    upstream,
    with_weights,
)
from modelviz.passes.matching.units import Unit, Value
from modelviz.passes.records import Fact, Idiom, Role

_ON_SCORES = MASKING | names("add sub mul div tanh clamp clip max maximum concat")
"""A concatenation adds the column of a sink, which takes weight and has no value."""
ATTENTION, LINEAR_ATTENTION = "attention", "linear attention"


def find_attention(net: Net, unit: Unit) -> None:
    if unit.op == "attention" and not unit.has(names("exp")) and unit.operands:
        _fused(net, unit)
    elif unit.op == "multi_head_attention_forward" and unit.operands:
        _with_projections(net, unit)
    elif unit.op == "attention" and unit.operands:
        _library_call(net, unit)
    elif unit.op == "softmax" or unit.name == "Softmax":
        _written_out(net, unit, [])
    elif unit.op == "exp" and (division := _late_division(unit)):
        _written_out(net, unit, division)


def _late_division(power: Unit) -> list[Unit]:
    """The sum of a softmax and the division by it, if that comes only after the values."""
    last = "-1", str(len(power.spec.shape) - 1)
    totals = [r for r in power.readers if r.op == "sum" and r.step.settings.get("axis") in last]
    division = totals[0].reader if len(totals) == 1 and len(power.readers) == 2 else None
    if not division or division.op != "div" or len(division.data) != 2:
        return []
    product = division.data[0].unit
    return [*totals, division] * (product in power.readers and product.reader is division)


def _fused(net: Net, unit: Unit) -> None:
    """PyTorch's op takes [batch, heads, length, width]. A key may be joined from two parts."""
    op = next((op for op in unit.ops if "attention" in op.title), unit.step)
    count = len(net.given(op))
    query, key = unit.operands[0], unit.operands[:2][-1]
    if count < 3 or min(map(len, (query.spec.shape, key.spec.shape, unit.spec.shape))) < 2:
        return
    if key.spec.shape[-1] < query.spec.shape[-1]:  # It is the first of the parts that were written.
        key = replace(key, spec=net.given(op)[1])
    heads = unit.spec.shape[-3] if unit.spec.shape[3:] else 0
    masks = unit.operands[-1:] if count > 3 and unit.operands[1:] else []
    lengths = query.spec.shape[-2], key.spec.shape[-2]
    _finish(net, [unit], Operands(query, key, masks, lengths, heads, unit.spec.shape[-1]))
    if block := unit.outermost.block:
        block.operands = qkv_givers(net, op)


def _library_call(net: Net, unit: Unit) -> None:
    """`dot_product_attention` in JAX and Flax takes [batch, length, heads, width]."""
    query, key = _query_and_key(first_product(net, unit) or unit.operands, unit)
    if min(len(query.spec.shape), len(key.spec.shape), len(unit.spec.shape)) < 3:
        return
    shapes = query.spec.shape[-3:], key.spec.shape[-3:]
    masks = [v for v in unit.operands if v.spec.is_discrete or v.spec.shape[-3:] not in shapes]
    lengths = query.spec.shape[-3], key.spec.shape[-3]
    heads, width = query.spec.shape[-2:]
    _finish(net, [unit], Operands(query, key, masks, lengths, heads, width))


def first_product(net: Net, unit: Unit) -> list[Value]:
    """Those operands of a library's function that it multiplies first."""
    ends = {name: v for v in unit.operands for name in (*v.via, v.origin.step)[0].covers}
    found = []
    for edge in next((net.traced_into[op.id] for op in unit.ops if op.flops), []):
        while edge.source not in ends and not edge.loop and net.traced_into[edge.source]:
            edge = net.traced_into[edge.source][0]
        found += [ends[edge.source]] if edge.source in ends else []
    return found if len(found) == 2 else []


def _query_and_key(factors: list[Value], result: Unit) -> tuple[Value, Value]:
    """An einsum may take them in either order. There are as many results as queries, and only
    the heads of keys are repeated as those of the values are."""
    first, second = factors[0], factors[:2][-1]
    values = (value for value in result.operands if not value.spec.is_discrete and value != first)
    is_grouped = _is_repeated(first) > _is_repeated(second) and any(map(_is_repeated, values))
    is_key = first.spec.size != result.spec.size or is_grouped
    return (second, first) if second.spec.size == result.spec.size and is_key else (first, second)


def _is_repeated(value: Value) -> bool:
    return value.unit.is_live and any(after > before for after, before in pairwise(value.sizes))


def _with_projections(net: Net, unit: Unit) -> None:
    query = unit.operands[0]
    # It is [length, batch, width], with or without the batch. A mask has none. The transpose of
    # learned queries is no step, so the result tells their shape.
    shape = (unit.spec if unit.spec.size == query.spec.size else query.spec).shape
    like = (
        v for v in unit.operands[1:] if len(v.spec.shape) == len(shape) and not v.spec.is_discrete
    )
    arrays = [query, *(value for value in like if value.spec.shape[1:-1] == shape[1:-1])][:3]
    key, masks = arrays[:2][-1], [v for v in unit.operands if v not in arrays]
    edges = next((net.traced_into[op.id][:2] for op in unit.ops if op.title == unit.op), [])
    is_twice = len(edges) == 2 and len({(edge.source, edge.port) for edge in edges}) == 1
    # Queries that are a weight are no operand, and those that are the keys too are only one.
    if unit.spec.size != query.spec.size or is_twice:
        key = query
    lengths = (
        unit.spec.size // (math.prod(shape[1:]) or 1),
        ((shape if key is query else key.spec.shape) or (1,))[0],
    )
    _finish(net, [unit], Operands(query, key, masks, lengths, int(unit.number("heads") or 0), 0))


def _written_out(net: Net, softmax: Unit, division: list[Unit]) -> None:
    """A product of two activations, scaled and masked, whose softmax weights a third. With a late
    `division`, the `softmax` is only its exponential."""
    units = [softmax]
    while len(units) < LONGEST and (units[-1] is softmax or _is_on_scores(units[-1])):
        scores = [v.unit for v in units[-1].operands if _leads_to_scores(v.unit)]
        if not scores:
            return
        units.append(scores[0])
    told = (step.settings["axis"] for step in softmax.steps if "axis" in step.settings)
    scores_unit, axes = units[-1], numbers(next(told, "-1"))
    largest = (v.unit for unit in units for v in unit.data if v.unit.op in ("max", "amax"))
    units[1:1] = private(largest, units)
    after = following(softmax, _is_on_weights)
    weights = (after or [softmax])[-1]
    sums, shape = [unit for unit in weights.readers if _is_product(unit)], weights.spec.shape
    if len(sums) != 1 or not _is_product(scores_unit) or not shape or len(axes) != 1:
        return
    if sum("softmax" in (r.op or r.name).lower() for unit in units for r in unit.readers) > 1:
        return  # The scores align two sequences both ways.
    after += _noise(after)
    keys = shape[axes[0] % len(shape)]
    if depth(sums[0]) not in (0, keys) or any(u.width == keys for u in units + after):
        return
    read = next(value for value in sums[0].operands if value.unit is weights)
    is_unmoved = not any(is_moved(value) for unit in after for value in unit.data)
    if is_unmoved and not may_pair_along(net, sums[0], read, axes[0]):
        return
    query, key = _query_and_key(scores_unit.operands[-2:], sums[0])
    if not shape[1:]:  # One query, as in a step of a decoder with no batch.
        shape, axes = (1, keys), [-1]
        query, key = sorted((query, key), key=lambda value: value.spec.size)
    inside = {*units, *after}
    changing = (unit for unit in units[:-1] if unit.op != "concat")
    masks = [value for unit in changing for value in unit.operands if value.unit not in inside]
    masks += scores_unit.operands[:-2]
    queries = shape[-2] if axes[0] % len(shape) == len(shape) - 1 else shape[-1]
    width = sums[0].spec.size * keys // max(math.prod(shape), 1)
    heads = shape[1] if len(shape) == 4 and keys == shape[-1] else 0
    has_keys_first = axes[0] % len(shape) < len(shape) - 1 and shape[-1] == keys
    found = Operands(query, key, masks, (queries, keys), heads, width, has_keys_first)
    givers = written_givers(net, [*reversed(units), *after, *sums], found)
    _finish(net, [*units, *after, *sums, *division], found)
    if softmax.outermost.name == ATTENTION and (block := softmax.outermost.block):
        block.operands = givers


def find_additive_attention(net: Net, softmax: Unit) -> None:
    """Scores that one layer computes from `tanh(query + key)`, whose softmax weights values."""
    score = softmax.source if softmax.name == "Softmax" else None
    masked = [score] if score and score.op in MASKING else []
    if score and masked:
        score = next((value.unit for value in score.data if _gives_one_number(value.unit)), None)
    squash = score.source if score and _gives_one_number(score) else None
    total = squash.source if squash and squash.name == "Tanh" else None
    readers = softmax.readers if total else []
    sums = [reader for reader in readers if _is_product(reader) or reader.op == "mul"]
    if not (score and squash and total and total.op == "add" and len(sums) == 1):
        return
    sums += following(sums[0], lambda unit: unit.op == "sum")[:1]
    if sums[-1].op == "mul":
        return
    units = [total, squash, score, *masked, softmax, *sums]
    units += private((value.unit for value in total.data if value.unit.name == "Linear"), units)
    if group(net, units, Idiom("additive attention", Role.ATTENTION, is_layer=False)):
        group(net, sums, Idiom("weighted sum", Role.POOL))


def _gives_one_number(unit: Unit) -> bool:
    """Whether it is a layer of width 1, or a product with a learned vector."""
    is_vector = unit.op in PRODUCTS and unit.has_weights and unit.source
    is_summed = is_vector and unit.spec.size * depth(unit) == unit.data[0].spec.size
    return bool(is_summed) or (unit.name == "Linear" and unit.width == 1)


def find_linear_attention(net: Net, last: Unit) -> None:
    """`f(q) @ (f(k).T @ v)`: keys and values are summed over the tokens before any query comes."""
    if not _is_product(last) or len(last.data) != 2:
        return
    context, query = sorted(last.data, key=lambda value: not _is_product(value.unit))
    if not _is_product(context.unit) or context.unit.reader is not last:
        return
    given = [query, *context.unit.data]
    maps = upstream((value.unit for value in given), _is_feature_map)
    ends = [value for value in given + [v for u in maps for v in u.data] if value.unit not in maps]
    is_projected = (
        len({value.key for value in ends}) == 3 and len({v.unit.source for v in ends}) == 1
    )
    if is_projected and all(is_projection(value.unit) for value in ends):
        units = [last, context.unit]
        for unit in units:  # On through a division by the sum of the weights.
            after = (r for r in unit.readers if r.op in ("add", "div") and r not in units)
            units += [r for r in after if all(value.unit in units for value in r.operands)]
        own = private(maps, units)
        heads, *others = {_heads_cut(net, value) for value in ends}
        facts = heads_fact(0 if others else heads), _features(query, own)
        group(net, units + own, Idiom(LINEAR_ATTENTION, Role.ATTENTION, facts))


def _heads_cut(net: Net, value: Value) -> int:
    """Into how many parts a reshape on its way cuts the features of its projection, or 0."""
    for op in (op for step in value.via for op in net.ops_of(step)):
        before, after = net.given(op)[0].shape, op.output().shape
        if len(after) == len(before) + 1 and before.count(value.unit.width) == 1:
            axis = before.index(value.unit.width)
            if (*after[:axis], math.prod(after[axis : axis + 2]), *after[axis + 2 :]) == before:
                return after[axis]
    return 0


def _features(query: Value, maps: list[Unit]) -> Fact:
    """The activation, if the queries and one other operand pass the same."""
    activations = [unit for unit in maps if unit.role == Role.ACTIVATION]
    is_pair = len(activations) == 2 and activations[0].name == activations[1].name
    is_told = is_pair and not {*activations}.isdisjoint(upstream([query.unit], maps.__contains__))
    return Fact("features", activations[0].name if is_told else "", "{} features", not is_told)


def _is_feature_map(unit: Unit) -> bool:
    is_offset = unit.op in ("add", "pad") and len(unit.operands) == 1
    return unit.role == Role.ACTIVATION or unit.is_scaling or is_offset


def _is_product(unit: Unit) -> bool:
    return unit.op in PRODUCTS and not unit.has_weights and len(unit.operands) > 1


def _leads_to_scores(unit: Unit, steps: int = 8) -> bool:
    if _is_product(unit):
        return unit.is_live
    if _mixes_heads(unit):
        sources = unit.data
    elif unit.op in _ON_SCORES:
        sources = [v for v in unit.data if v.spec.shape[-2:-1] == unit.spec.shape[-2:-1]]
    else:
        return False
    return steps > 0 and any(_leads_to_scores(value.unit, steps - 1) for value in sources)


def _mixes_heads(unit: Unit) -> bool:
    """Whether it is a square layer on a number for each pair of tokens and each head."""
    if unit.name != "Linear" or len(unit.spec.shape) != 4:
        return False
    tokens = [size for size in unit.spec.shape[1:] if size != unit.width]
    return len(tokens) == 2 and tokens[0] == tokens[1] and unit.width == depth(unit)


def _is_on_scores(unit: Unit) -> bool:
    return unit.op in _ON_SCORES or _mixes_heads(unit)


def _is_on_weights(unit: Unit) -> bool:
    is_masking = unit.op in MASKING or unit.op in ("mul", "index")
    return unit.role == Role.RANDOM or is_masking or _mixes_heads(unit)


def _noise(units: list[Unit]) -> list[Unit]:
    """What makes the random mask of a dropout that is written as a product."""
    starts = (value.unit for unit in units for value in unit.operands)
    return private(upstream(starts, lambda u: bool(u.op) and not u.is_learned and u.is_live), units)


def _is_scaling(value: Value, units: list[Unit]) -> bool:
    return value.unit.is_scaling and value.unit.reader in units


def _finish(net: Net, units: list[Unit], found: Operands) -> None:
    parents = [net.tree.parents[unit.step.id] for unit in units]
    scopes = {b.id for b in parents if b.kind == GraphKind.FUNCTION and not b.type}
    has_named_parts = bool(scopes - {net.tree.common({unit.step.id for unit in units}).id})
    facts = describe(net, units, found)
    idiom = Idiom(ATTENTION, Role.ATTENTION, facts, is_layer=not has_named_parts)
    scalings = [value.unit for value in (found.query, found.key) if _is_scaling(value, units)]
    scalings += with_weights([u for u in units if u.op in ("mul", "concat")])  # Temperature, sinks.
    scalings += [u for u in with_weights(units) if u.op in JOINS and u.has_weights]  # Biases.
    if group_first(net, [units + scalings, units], idiom):
        net.masks |= {(mask.origin.step.id, u.step.id) for mask in found.masks for u in units}
        name_biases(net, [m.unit for m in found.masks if m.unit.role != Role.ATTENTION])
