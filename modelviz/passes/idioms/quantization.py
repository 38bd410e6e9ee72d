"""Vector quantization: each vector is replaced by the nearest row of a codebook."""

from modelviz.passes.matching.grouping import group, group_first
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.search import following, is_closed, private, upstream, with_weights
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Fact, Idiom, Role

_QUANTIZATION = "vector quantization"
_SQUARED_ERRORS = ("squared error loss", "mean squared difference")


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
    if len(given) != 1 or not is_distance or not _takes_nearest(net, choice, lookup):
        return
    start = given[0].source if given[0].is_scaling and given[0].source else given[0]
    distances = private((u for u in work if u.rank > start.rank or not u.is_live), [choice])
    units = with_weights([*distances, *picks, lookup])
    # `x + stop_gradient(code - x)` is the code, with the gradient of x.
    steps = [u for u in lookup.readers if u.op == "sub" and u.reader and u.reader.op == "add"]
    steps = [step for step in steps if step.operands[0].unit is lookup]
    through = [*steps, *filter(None, (unit.reader for unit in steps))]
    codes = Fact("codes", (choice.data[0].spec.shape or (1,))[-1], "{} codes")
    group_first(net, [units + through, units], Idiom(_QUANTIZATION, Role.EMBEDDING, (codes,)))


def _takes_nearest(net: Net, choice: Unit, lookup: Unit) -> bool:
    """It must choose along an axis of the codebook's, and an `argmax` needs negated distances."""
    distances = choice.data[0]
    count = distances.spec.size // max(choice.spec.size, 1)
    last = distances.unit
    is_sum = last.op == "sum" and last.source and last.source.is_square
    terms = upstream([last], lambda unit: unit.op in ("add", "sub"))
    added = [v.unit for term in terms for v in term.operands[: 1 if term.op == "sub" else 2]]
    is_plain = last.op == "cdist" or is_sum or sum(unit.op == "sum" for unit in added) == 2
    return count in net.weight(lookup).shape and not (choice.op == "argmax" and is_plain)


def find_commitment_loss(net: Net, total: Unit) -> None:
    """The sum of two squared errors between vectors and their codes, either of them scaled."""
    terms = [value.unit for value in total.operands] if total.op == "add" else []
    errors = [term.source if term.is_scaling and term.source else term for term in terms]
    if len({*errors}) != 2 or not all(error.name in _SQUARED_ERRORS for error in errors):
        return
    first, second = ({value.unit for value in error.data} for error in errors)
    is_of_codes = any(u.name == _QUANTIZATION and first == {u, u.source} for u in first)
    if first == second and is_of_codes and is_closed([*terms, *errors], total):
        group(net, [total, *terms, *errors], Idiom("codebook and commitment loss", Role.POOL))
