"""The similarity of each vector of one set with each of another, or with its partner."""

from itertools import islice

from modelviz.passes.idioms.linear import depth
from modelviz.passes.idioms.norm import L2
from modelviz.passes.matching.grouping import group
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import COUNTING, PRODUCTS, TRANSPOSES, names
from modelviz.passes.matching.search import (
    LONGEST,
    following,
    is_closed,
    numbers,
    private,
    with_weights,
)
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Idiom, Role

_COSINE = Idiom("cosine similarity", Role.ATTENTION)
_DIAGONALS = names("diag diagonal")


def find_similarity(net: Net, unit: Unit) -> None:
    """A product of two arrays of unit vectors, with its temperature and bias."""
    if unit.op == "mul" and [value.unit.name for value in unit.operands] == [L2, L2]:
        _find_pairwise(net, unit)
    if unit.op not in PRODUCTS or len(unit.data) != 2:
        return
    given = [v.unit.source if v.unit.op == "mul" else v.unit for v in unit.data]
    if all(
        other and other.name == L2 and _length(net, other) in (0, depth(unit)) for other in given
    ):
        before = private((v.unit for v in unit.data if v.unit.op == "mul"), [unit])
        after = following(unit, lambda other: other.op in ("mul", "div", "add") and other.source)
        has_bias = any(other.op == "add" for other in after)
        is_scaled = bool(before) or any(other.op != "add" for other in after)
        scaled = _COSINE._replace(name="scaled " * is_scaled + _COSINE.name + " + bias" * has_bias)
        if not group(net, with_weights([*before, unit, *after]), scaled):
            group(net, [unit], _COSINE)


def _length(net: Net, norm: Unit) -> int:
    """How many numbers each of its unit vectors has, or 0 if that is not known."""
    op = next((op for op in norm.ops if op.title == "normalize" or "axis" in op.facts), None)
    shape = net.given(op)[0].shape if op else ()
    axes = numbers(op.facts.get("axis", "1")) if op else []
    return shape[axes[0]] if len(axes) == 1 and -len(shape) <= axes[0] < len(shape) else 0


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


def find_contrastive_loss(net: Net, scores: Unit) -> None:
    """A cross-entropy over a square of similarities whose right answers lie on its diagonal, along
    one axis or both, with the arithmetic that makes one number of it."""
    shape = scores.spec.shape
    if _COSINE.name not in scores.name or len(shape) != 2 or shape[0] != shape[1]:
        return
    entropies = [reader for reader in scores.readers if _is_entropy(reader)]
    units = list(entropies)
    for unit in islice(units, LONGEST):
        after = (r for r in unit.readers if r.is_arithmetic and r not in units)
        units += [r for r in after if all(value.unit in units for value in r.data)]
    last = max(units, key=lambda unit: unit.rank, default=scores)
    if not last.spec.shape and is_closed(units, last):
        name = "symmetric " * (len({*map(_axis, entropies)}) == 2) + "contrastive loss"
        group(net, units, Idiom(name, Role.POOL))


def _is_entropy(unit: Unit) -> bool:
    """Whether it is a cross-entropy that takes the n-th score of the n-th row for the right one."""
    if unit.name == "LogSoftmax" and (pick := unit.reader):
        return pick.op in _DIAGONALS and pick.spec.shape == unit.spec.shape[:1]
    labels = [value.unit for value in unit.operands if not value.unit.is_live]
    ops = [op for label in labels for op in label.ops]
    is_counted = len(ops) == 1 and ops[0].title in COUNTING and ops[0].facts.keys() <= {"axis"}
    return "cross_entropy" in unit.op and is_counted and not labels[0].operands


def _axis(entropy: Unit) -> int:
    """Of the similarities, along which it runs."""
    turns = sum(step.title in TRANSPOSES for step in entropy.data[0].via)
    return (int(entropy.step.settings.get("axis", 1)) + turns) % 2
