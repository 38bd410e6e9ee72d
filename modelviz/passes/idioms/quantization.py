"""Vector quantization: each vector is replaced by the nearest row of a codebook."""

from modelviz.passes.matching.grouping import group_first
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.search import following, private, upstream, with_weights
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Fact, Idiom, Role


def find_quantization(net: Net, choice: Unit) -> None:
    """A choice by distances to the rows of a table, of which that row is then taken."""
    if choice.op not in ("argmin", "argmax") or not choice.data:
        return
    picks = [choice, *following(choice, lambda unit: unit.op == "one_hot")]
    lookup = next((unit for unit in picks[-1].readers if unit.has_weights), None)
    if not lookup:
        return
    codebook = {name for step in lookup.steps for name in step.weights}

    def compares(unit: Unit) -> bool:
        return any(not codebook.isdisjoint(step.weights) for step in unit.steps)

    work = upstream([choice], lambda unit: unit.is_arithmetic or compares(unit))
    given = [unit.source for unit in work if compares(unit) and unit.source]
    is_distance = any(unit.op in ("sub", "cdist") for unit in work)  # Else it is a tied output.
    if len(given) != 1 or not is_distance:
        return
    start = given[0].source if given[0].is_scaling and given[0].source else given[0]
    distances = private((u for u in work if u.rank > start.rank or not u.is_live), [choice])
    units = with_weights([*distances, *picks, lookup])
    # `x + stop_gradient(code - x)` is the code, with the gradient of x.
    steps = [u for u in lookup.readers if u.op == "sub" and u.reader and u.reader.op == "add"]
    through = [*steps, *filter(None, (unit.reader for unit in steps))]
    codes = Fact("codes", (choice.data[0].spec.shape or (1,))[-1], "{} codes")
    group_first(
        net, [units + through, units], Idiom("vector quantization", Role.EMBEDDING, (codes,))
    )
