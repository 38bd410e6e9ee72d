"""What the axes of an operand stand for, as far as the ops around it tell."""

import re
from itertools import islice
from math import prod

from modelviz.ir.graph import Node
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.passive import is_identity
from modelviz.passes.matching.search import LONGEST, numbers
from modelviz.passes.matching.units import Unit, Value
from modelviz.passes.records import Role


def axes_of(op: Node, rank: int) -> set[int]:
    """Those that it works along, counted from the first. Empty if the trace does not say."""
    text = op.facts.get("axis") or op.settings.get("axis", "")
    return {axis % rank for axis in numbers(text) if rank}


def feature_axes(unit: Unit, shape: tuple[int, ...]) -> set[int]:
    """Those that may hold a unit's features, where its result has this shape. They have the width
    of one of the nearest layers behind it. Empty if they tell nothing, as after a split."""

    def is_intact(source: Unit, shape: tuple[int, ...]) -> bool:
        return source.spec.size == prod(shape) and len(shape) <= len(source.spec.shape)

    todo, sizes = [unit] * is_intact(unit, shape), set()
    for one in islice(todo, LONGEST):
        if one.role == Role.LINEAR and not _keeps_features_last(one):
            return set()  # It may mix the tokens.
        if one.role in (Role.LINEAR, Role.CONV):
            sizes.add(one.width)
        elif one.role == Role.EMBEDDING and one.has_weights:
            sizes.update(one.spec.shape[-1:])
        elif one.role != Role.ATTENTION and not one.step.flops:
            alike = (value for value in one.data if value.spec.shape == one.spec.shape)
            given = (value.unit for value in alike if is_intact(value.unit, value.spec.shape))
            todo += dict.fromkeys(other for other in given if other not in todo)
    return {axis for axis, size in enumerate(shape) if size in sizes and size > 1}


def _keeps_features_last(layer: Unit) -> bool:
    """Whether its width is its last axis, and no other has become the last on the way to it."""
    shapes = ((value.spec.shape, value.unit.spec.shape) for value in layer.data)
    is_turned = any(sorted(own) == sorted(made) and own[-1:] != made[-1:] for own, made in shapes)
    return layer.spec.shape[-1:] == (layer.width,) and not is_turned


def loses_features(unit: Unit) -> bool:
    """Whether it reduces or picks along the axis that holds the features of its operand."""
    given = unit.data[0]
    sizes = {given.spec.shape[axis] for axis in feature_axes(given.unit, given.spec.shape)}
    return bool(sizes) and sizes.isdisjoint(unit.spec.shape)


def is_moved(value: Value) -> bool:
    """Whether its axes may be others than those of what computed it."""
    return not all(map(is_identity, value.via))


def may_pair_along(net: Net, product: Unit, factor: Value, axis: int) -> bool:
    """Whether a product may sum over this axis of one factor together with one of the other's."""
    rank, place = len(factor.spec.shape), product.operands.index(factor)
    if is_moved(factor) or len(product.operands) != 2 or rank < 2:
        return True
    axis %= rank
    for op in (op for op in product.ops if op.flops or op.title == "einsum"):
        equation = re.fullmatch(r"(\w+),(\w+)->(\w*)", op.settings.get("equation", ""))
        if op.title == "einsum" and equation and len(own := equation[place + 1]) == rank:
            return own[axis] in equation[2 - place] and own[axis] not in equation[3]
        if op.title in ("matmul", "bmm"):
            return axis == rank - 1 - place
        sources = [edge.source for edge in net.traced_into[op.id]]
        sides = re.findall(r"\(([\d, ]*)\)", op.settings.get("axis", ""))
        for source, summed in zip(sources, sides, strict=False):
            if op.title == "dot_general" and source in factor.origin.step.covers:
                return axis in numbers(summed)
    return True
