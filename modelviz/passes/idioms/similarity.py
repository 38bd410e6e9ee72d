"""The similarity of each vector of one set with each of another, or with its partner."""

from modelviz.passes.idioms.norm import L2
from modelviz.passes.matching.grouping import group
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import PRODUCTS
from modelviz.passes.matching.search import following, numbers, private, with_weights
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Idiom, Role

_COSINE = Idiom("cosine similarity", Role.ATTENTION)


def find_similarity(net: Net, unit: Unit) -> None:
    """A product of two arrays of unit vectors, with its temperature and bias."""
    if unit.op == "mul" and [value.unit.name for value in unit.operands] == [L2, L2]:
        _find_pairwise(net, unit)
    if unit.op not in PRODUCTS or len(unit.data) != 2:
        return
    given = [v.unit.source if v.unit.op == "mul" else v.unit for v in unit.data]
    if all(other and other.name == L2 for other in given):
        before = private((v.unit for v in unit.data if v.unit.op == "mul"), [unit])
        after = following(unit, lambda other: other.op in ("mul", "div", "add") and other.source)
        has_bias = any(other.op == "add" for other in after)
        is_scaled = bool(before) or any(other.op != "add" for other in after)
        scaled = _COSINE._replace(name="scaled " * is_scaled + _COSINE.name + " + bias" * has_bias)
        if not group(net, with_weights([*before, unit, *after]), scaled):
            group(net, [unit], _COSINE)


def _find_pairwise(net: Net, product: Unit) -> None:
    """Groups `(a * b).sum(axis)`, if that is the axis along which both have length 1."""
    total, rank = product.reader, len(product.spec.shape)
    if not (total and total.op == "sum" and rank) or any(value.via for value in product.operands):
        return
    ops = (op for unit in (total, *(value.unit for value in product.operands)) for op in unit.ops)
    axes = [
        op.facts.get("axis", "1") for op in ops if "axis" in op.facts or op.title == "normalize"
    ]
    if len({axis % rank for text in axes for axis in numbers(text)}) == 1:
        group(net, [product, total], _COSINE)
