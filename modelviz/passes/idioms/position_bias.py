"""What an attention adds to its scores for each pair of positions."""

from modelviz.passes.matching.grouping import group, group_first
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import LOOKUPS, MASKING, PRODUCTS, names
from modelviz.passes.matching.search import private, upstream
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Idiom, Role

_RELATIVE = Idiom("relative position bias", Role.EMBEDDING)
_COMBINING = MASKING | names("add sub mul div concat")


def name_biases(net: Net, masks: list[Unit]) -> None:
    """Finds them among the masks of an attention, and among what those are sums of."""

    def is_table(unit: Unit) -> bool:
        return unit.is_learned and unit.step.id not in net.fed

    def with_own(last: Unit) -> list[Unit]:
        work = upstream([last], lambda u: u.step.id not in net.fed or u.is_arithmetic)
        return [last, *private(work, [last])]

    for mask in masks:  # The queries' products with a table of distances.
        units = with_own(mask) if mask.is_arithmetic and mask.step.id in net.fed else []
        if any(u.op in PRODUCTS and any(is_table(v.unit) for v in u.operands) for u in units):
            group(net, units, _RELATIVE)
            return
    sums = upstream(masks, lambda unit: unit.op in _COMBINING and not unit.is_scaling, 4)
    for table in [*masks, *(value.unit for unit in sums for value in unit.operands)]:
        is_new = table not in sums and not table.outermost.name.endswith("bias")
        if is_new and is_table(table) and sum(size > 1 for size in table.spec.shape) > 1:
            units = with_own(table)
            is_relative = any(u.role == Role.EMBEDDING or u.op in LOOKUPS for u in units)
            idiom = _RELATIVE if is_relative else _RELATIVE._replace(name="position bias")
            group_first(net, [units, [table]], idiom)
