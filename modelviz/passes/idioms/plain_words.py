"""Names for the steps that are left, where the op's own would say little or be a riddle."""

import math
from collections import Counter
from itertools import product

from modelviz.ir.graph import NodeKind
from modelviz.passes.equality.spellings import one_form
from modelviz.passes.idioms.arithmetic import arithmetic
from modelviz.passes.idioms.linear import depth, stacked
from modelviz.passes.idioms.norm import LENGTHS, is_euclidean
from modelviz.passes.idioms.sinusoids import is_sinusoidal
from modelviz.passes.matching.axes import may_pair_along
from modelviz.passes.matching.grouping import group
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import LAYOUT, PRODUCTS, SCATTERS, names
from modelviz.passes.matching.passive import shift_of
from modelviz.passes.matching.search import LONGEST, applies_weight, numbers, upstream, with_weights
from modelviz.passes.matching.units import ROUNDING, Unit
from modelviz.passes.records import Fact, Idiom, Role
from modelviz.passes.vocabulary import SIGNS, THRESHOLDS

_WORDS = {
    "masked_scatter": "insert by mask",
    "masked_fill": "mask",
    "cumsum": "running sum",
    "cumprod": "running product",
    "histc": "count",
    "bincount": "count",
    "topk": "top-k",
    "top_k": "top-k",
    "index_copy": "scatter",
    "index_put": "scatter",
    "linalg_vector_norm": "L2 norm",
    "linalg_norm": "norm",
    "grouped_mm": "Linear for each expert",
    "ragged_dot": "Linear for each expert",
    "rev": "flip",
    "flip_sequences": "flip",
    "one_hot": "one-hot",
    "sum_pool": "sum pool",
}
_WORDS |= {op: "sum by index" if "add" in op or "sum" in op else "scatter" for op in SCATTERS}
_FOURIER = {f"{real}fft{axes}": "FFT" for real in ("", "r", "h") for axes in ("", "2", "n")}
_FOURIER |= {"fftshift": "FFT shift"}
_FOURIER |= {f"i{op}": f"inverse {name}" for op, name in _FOURIER.items()}
_WORDS |= _FOURIER | {f"fft_{op}": name for op, name in _FOURIER.items()}
_NARROWEST = 32
"""The root of a smaller width, such as 2 or 4, is as likely a plain number."""
_VOCABULARY = 10_000
"""A layer with more results gives logits, which may be scaled by the width that it reads."""
_LARGEST_POOL = 9
"""A window of 3×3. A longer axis is one of channels or of all tokens."""
_FORMULA = 3
"""One sum or product may be two ops, with its `alpha`. So many different ones are a formula."""
_TRANSPOSES = names("transpose swapaxes t T mT")
_LEARNED = {"mul": "learned scale", "add": "learned bias"}


def find_plain_word(net: Net, unit: Unit) -> None:
    if unit.idiom:
        return
    if unit.step.kind == NodeKind.CONST and any(u.op in ("add", "concat") for u in unit.users):
        name = "identity matrix" if unit.step.title == "eye" else "fixed table"
        name = "sinusoidal positions" if is_sinusoidal(net, unit) else name
        group(net, [unit], Idiom(name, Role.EMBEDDING))
    elif unit.op in _LEARNED and _has_features(unit) and applies_weight(unit, unit.op):
        units = with_weights([unit])
        shapes = [net.weight(other).shape for other in units if other.has_weights]
        shapes = [
            shape[shape[:1] == (stacked(net, unit),) and len(shape) > 1 :] for shape in shapes
        ]
        if shapes and all(sum(size > 1 for size in shape) < 2 for shape in shapes):
            group(net, units, Idiom(_LEARNED[unit.op], Role.NORM))
    elif unit.op in SIGNS and unit.is_arithmetic and len(ops := _working_ops(unit)) >= _FORMULA:
        group(net, [unit], arithmetic(ops))  # A library's formula, named after its first op.
    elif unit.op in SIGNS and unit.is_arithmetic and (option := _option(unit)):
        group(net, [unit], Idiom(option[0], Role.OP, (Fact("option", option[1]),)))
    elif unit.is_scaling and (scale := _scale(unit)):
        group(net, [unit], Idiom(scale[0], Role.OP, (Fact("number", scale[1]),)))
    elif _is_own_outer_product(net, unit):
        given = unit.data[0].unit.step
        name = f"pairs of {given.title}" if given.kind == NodeKind.INPUT else "outer product"
        group(net, [unit], Idiom(name, Role.OP))
    elif _applies_constant(net, unit):
        group(net, [unit], Idiom(SIGNS[unit.op], Role.OP, (Fact("number", "constant"),)))
    elif unit.op == "pad" and [value.spec for value in unit.data] == [unit.spec]:
        group(net, [unit], Idiom("shift", Role.OP, (Fact("by", shift_of(unit.step), "by {}"),)))
    elif unit.op in THRESHOLDS and unit.is_learned and (bound := _bound(unit)):
        group(net, [unit], Idiom("threshold", Role.ACTIVATION, (Fact("bound", bound),)))
    elif "zeros" in unit.op:
        group(net, [unit], Idiom("zeros", Role.OP))
    elif unit.op == "masked_scatter" and (count := _inserted_rows(unit)):
        rows = Fact(
            "rows", count, "{} placeholder tokens" if _is_by_id(unit) else "{} rows by mask"
        )
        group(net, [unit], Idiom("replace", Role.OP, (rows,)))
    elif _is_outer_product(unit):
        terms = (unit.step.flops or 0) // (2 * unit.spec.size)
        summed = Fact("terms", terms, "summed over {}", is_quiet=terms < 2)
        group(net, [unit], Idiom("outer product", Role.OP, (summed,)))
    elif _sums_by_softmax(net, unit):
        group(net, [unit], Idiom("weighted sum", Role.POOL))
    elif _multiplies_by_transpose(unit):
        group(net, [unit], Idiom("pairwise dot products", Role.OP))
    elif _adds_transpose(net, unit):
        group(net, [unit], Idiom("add its transpose", Role.OP))
    elif unit.op in ("max", "amax") and (count := _pooled_count(unit)):
        group(net, [unit], Idiom("max", Role.POOL, (Fact("count", count, "of each {}"),)))
    elif unit.op in _WORDS and unit.is_live:
        is_other = unit.op in LENGTHS and not is_euclidean(unit.step)
        group(net, [unit], Idiom("norm" if is_other else _WORDS[unit.op], Role.OP))


def find_product(net: Net, unit: Unit) -> None:
    """A product that is part of no formula. As a fact, its equation may differ within a panel."""
    if unit.op not in PRODUCTS or not unit.is_arithmetic:
        return
    if buffer := _buffer_read(net, unit):
        group(net, [unit], Idiom("product", Role.LINEAR, (Fact("buffer", buffer, "with {}"),)))
    elif equation := unit.step.settings.get("equation"):
        group(net, [unit], Idiom(unit.op, Role.LINEAR, (Fact("equation", equation),)))


def _option(unit: Unit) -> tuple[str, str] | None:
    """The words for a sum that scales its second term, or for a quotient that is rounded."""
    facts = unit.step.facts
    if mode := facts.get("rounding_mode"):
        return f"÷ {facts.get('right', '')}".strip(), f"and {mode}"
    if "alpha" in facts and len(unit.operands) == 2:
        return unit.op, f"with alpha {facts['alpha']}"
    return None


def _sums_by_softmax(net: Net, unit: Unit) -> bool:
    """Whether it is a product that pairs an axis of a softmax with one of another array."""
    if unit.op not in PRODUCTS or [v.unit.name == "Softmax" for v in unit.data] != [True, False]:
        return False
    weights = unit.data[0]
    return any(may_pair_along(net, unit, weights, axis) for axis in range(len(weights.spec.shape)))


def _bound(comparison: Unit) -> str:
    """As in "> 0", if it holds one array against a number."""
    facts = comparison.step.facts
    number = facts.get("other") or facts.get("right")
    return f"{THRESHOLDS[comparison.op]} {number}" if number else ""


def _has_features(unit: Unit) -> bool:
    """Whether it reads one array of floats. A weight times a mask scales nothing."""
    return bool(unit.source and not unit.source.spec.is_discrete)


def _pooled_count(unit: Unit) -> int:
    """How many of its features' values along one inner axis it reduces to one, or else 0."""
    if len(unit.operands) != 1 or not unit.is_learned or not unit.is_arithmetic:
        return 0
    given, result = unit.operands[0].spec, unit.spec
    axes = [axis % max(len(given.shape), 1) for axis in numbers(unit.step.settings.get("axis", ""))]
    is_inner = len(axes) == 1 and 0 < axes[0] < len(given.shape) - 1
    count = given.shape[axes[0]] if is_inner else 0
    return count if count <= _LARGEST_POOL and result.size * count == given.size else 0


def _applies_constant(net: Net, unit: Unit) -> bool:
    """Whether it is a sign whose second operand is a constant that has no box."""
    if unit.op not in SIGNS or not unit.is_arithmetic or unit.step.settings or len(unit.data) != 1:
        return False
    if unit.step.facts.keys() & {"alpha", "rounding_mode"} or net.may_lack_edges:
        return False
    given = [edge.source for edge in net.traced_into[unit.ops[-1].id]]
    others = [value.unit for value in unit.operands if not value.unit.is_live]
    if len(given) != 2 or any(other.step.id not in net.side for other in others):
        return False
    is_second = given[0] in {*unit.data[0].unit.step.covers} or unit.op in ("add", "mul")
    covers = {*unit.data[0].unit.step.covers}
    are_data = all(not covers.isdisjoint(_moved_from(net, name)) for name in given)
    return is_second and not are_data and not any(u.is_learned for u in others)


def _moved_from(net: Net, name: str) -> list[str]:
    """A traced op, and those before it for as long as each has one operand."""
    found = [name]
    while len(edges := net.traced_into[found[-1]]) == 1 and len(found) < LONGEST:
        found.append(edges[0].source)
    return found


def _is_own_outer_product(net: Net, unit: Unit) -> bool:
    """`mask[:, None] * mask[None, :]`."""
    if unit.op != "mul" or not unit.is_arithmetic or not unit.source or unit.step.settings:
        return False
    given, shape = unit.source.spec, unit.spec.shape
    is_squared = bool(given.shape) and unit.spec.size == given.size * given.shape[-1] > given.size
    factors = {spec.shape[-2:] for spec in net.given(unit.ops[-1])}
    is_alone = all(value.unit is unit.source for value in unit.operands)
    is_crossed = bool(shape) and factors == {(shape[-1], 1), (1, shape[-1])}
    return is_alone and is_squared and is_crossed and not unit.step.numbers


def _buffer_read(net: Net, unit: Unit) -> str:
    """The name of the stored array, such as a queue, by which it multiplies its one operand."""
    if len(unit.data) != 1:
        return ""
    given = (edge.source for op in unit.ops for edge in net.traced_into[op.id])
    ways = ([net.traced[step] for step in _moved_from(net, name)] for name in given)
    origins = (origin for *moves, origin in ways if all(op.title in LAYOUT for op in moves))
    names = {node.title.rpartition(".")[2] for node in origins if node.kind == NodeKind.STATE}
    return names.pop() if len(names) == 1 else ""


def _working_ops(unit: Unit) -> Counter[str]:
    return Counter(op.title for op in unit.ops if op.title not in LAYOUT and op.output().size > 1)


def _is_outer_product(unit: Unit) -> bool:
    """Whether it is a product of two activations that has more axes than either, and ends in the
    features of both."""
    ranks = [sum(size > 1 for size in s.shape) for s in (unit.spec, *(v.spec for v in unit.data))]
    is_product = unit.op in PRODUCTS and len(unit.data) == 2 and not unit.has_weights
    features = sorted(size for value in unit.data for size in value.spec.shape[-1:])
    is_of_features = unit.spec.size > 0 and sorted(unit.spec.shape[-2:]) == features
    return is_product and is_of_features and ranks[0] > max(ranks[1:])


def _multiplies_by_transpose(unit: Unit) -> bool:
    """`x @ x.T`, for rows that are not as many as they are long."""
    if unit.op not in ("matmul", "bmm", "mm") or len(unit.data) != 2 or unit.has_weights:
        return False
    first, second = unit.data
    is_turned = first.spec.shape[-2:] == second.spec.shape[:-3:-1] != second.spec.shape[-2:]
    moves = {step.title for value in unit.data for step in value.via}
    return first.key == second.key and is_turned and not moves.isdisjoint(_TRANSPOSES)


def _adds_transpose(net: Net, unit: Unit) -> bool:
    if unit.op != "add" or len(unit.operands) != 2 or len({v.key for v in unit.operands}) != 1:
        return False
    moves = [op for value in unit.operands for step in value.via for op in net.ops_of(step)]
    if len(moves) != 1 or unit.step.facts.keys() & {"alpha"} or unit.operands[0].spec != unit.spec:
        return False
    name, facts = one_form(moves[0], moves[0].facts, False)
    axes = numbers(facts.get("axes", ""))
    return name == "transpose" and sum(axis != place for place, axis in enumerate(axes)) == 2


def _is_by_id(unit: Unit) -> bool:
    """Whether its mask marks the places at which an input of integers has some value."""
    masks = upstream((v.unit for v in unit.data), lambda other: other.spec.is_discrete, 6)
    return any(u.op == "eq" for u in masks) and any(u.step.kind == NodeKind.INPUT for u in masks)


def _inserted_rows(unit: Unit) -> int:
    """How many rows of its own width are put into an array, as an image's tokens into a text."""
    given = [value.spec for value in unit.data if not value.spec.is_discrete][1:]
    is_rows = given and given[0].shape[1:] and given[0].shape[-1:] == unit.spec.shape[-1:]
    return math.prod(given[0].shape[:-1]) if is_rows else 0


def _scale(unit: Unit) -> tuple[str, str] | None:
    """A sign and a number, if they say more than the op does: "÷" and "√768" for a product with
    0.03608, if 768 is the width."""
    is_after_layer = (
        unit.source and unit.source.name == "Linear" and unit.source.width > _VOCABULARY
    )
    widths = *unit.spec.shape[-1:], depth(unit.source) if unit.source and is_after_layer else 0
    factor = unit.factor
    for width, (sign, power) in product(widths, (("×", 0.5), ("÷", -0.5))):
        if width >= _NARROWEST and abs(factor / width**power - 1) < ROUNDING:
            return sign, f"√{width}"
    if unit.step.settings or not factor:
        return None
    return ("×", f"{factor:.4g}") if unit.op == "mul" else ("÷", f"{1 / factor:.4g}")
