"""The auxiliary loss that spreads tokens over the experts of a mixture."""

from modelviz.passes.matching.grouping import group
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import CHOICES, JOINS, PRODUCTS, SUMS
from modelviz.passes.matching.search import following, private, upstream
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Idiom, Role

BALANCING_LOSS = "load-balancing loss"
_MULTIPLYING = PRODUCTS | {"mul"}
_MOST_STEPS = 1000
"""It may sum over the routers of a hundred layers, in a few steps for each."""


def find_balancing_loss(net: Net, product: Unit) -> None:
    """How often each expert is picked, times its mean score, summed to one number."""
    if product.op not in _MULTIPLYING or len(product.data) != 2:
        return
    means = [value.unit for value in product.data]
    if not all(mean.op in SUMS or mean.is_scaling for mean in means):
        return
    after = following(product, lambda unit: unit.op in SUMS or unit.is_scaling)
    if (after or [product])[-1].spec.size != 1:
        return
    making = (upstream([mean], _is_plain, _MOST_STEPS) for mean in means)
    scores, picks = sorted(making, key=_has_choice)
    if _has_choice(picks) and not _has_choice(scores) and {*scores} & {*picks}:
        units = [*private(scores + picks, [product]), product, *after]
        group(net, units, Idiom(BALANCING_LOSS, Role.OP))


def _is_plain(unit: Unit) -> bool:
    return unit.is_scalar_work or unit.op in JOINS


def _has_choice(units: list[Unit]) -> bool:
    """Whether one of them reads the indices that a top-k or an argmax has picked."""
    given = (value for unit in units for value in unit.data)
    return any(v.unit.op in CHOICES and v.unit.step.output(v.port).is_discrete for v in given)
