"""A learned token that takes the place of the masked ones, as in masked image modelling."""

from itertools import permutations

from modelviz.passes.matching.grouping import group
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.search import applies_weight, is_closed, with_weights
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Idiom, Role


def find_mask_token(net: Net, total: Unit) -> None:
    """`x * (1 - mask) + token * mask`, where the mask has a truth value for each token."""
    is_sum = total.op == "add" and len(total.operands) == 2 and "alpha" not in total.step.facts
    terms = [value.unit for value in total.operands] if is_sum and total.spec.shape[1:] else []
    for kept, filled in permutations(terms, 2):
        mask = filled.source if applies_weight(filled, "mul") else None
        if not (mask and mask.spec.is_discrete):
            continue
        if mask.spec.size * total.spec.shape[-1] != total.spec.size:
            continue
        for rest in (unit for unit in kept.factors if unit.op == "sub" and unit.source is mask):
            units = [rest, kept, filled, total]
            if rest.number("left") == 1 and is_closed(units, total):
                group(net, with_weights(units), Idiom("mask token", Role.EMBEDDING))
                return
