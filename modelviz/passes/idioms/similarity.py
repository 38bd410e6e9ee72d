"""The similarity of each vector of one set with each of another."""

from modelviz.passes.idioms.norm import L2
from modelviz.passes.matching.grouping import group
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import PRODUCTS
from modelviz.passes.matching.search import following, private, with_weights
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Idiom, Role


def find_similarity(net: Net, unit: Unit) -> None:
    """A product of two arrays of unit vectors, with its temperature and bias."""
    if unit.op not in PRODUCTS or len(unit.data) != 2:
        return
    given = [v.unit.source if v.unit.op == "mul" else v.unit for v in unit.data]
    if all(other and other.name == L2 for other in given):
        before = private((v.unit for v in unit.data if v.unit.op == "mul"), [unit])
        after = following(unit, lambda other: other.op in ("mul", "div", "add") and other.source)
        idiom = Idiom("cosine similarity", Role.ATTENTION)
        has_bias = any(other.op == "add" for other in after)
        is_scaled = bool(before) or any(other.op != "add" for other in after)
        scaled = idiom._replace(name="scaled " * is_scaled + idiom.name + " + bias" * has_bias)
        if not group(net, with_weights([*before, unit, *after]), scaled):
            group(net, [unit], idiom)
