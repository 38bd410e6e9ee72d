"""A rectifier with a slope below zero, written as a choice: `where(x > 0, x, slope * x)`."""

from modelviz.passes.matching.grouping import group
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import names
from modelviz.passes.matching.search import applies_weight, is_closed, with_weights
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Idiom, Role


def find_leaky_rectifier(net: Net, choice: Unit) -> None:
    """It is a PReLU if the slope is learned."""
    if choice.op != "where" or len(choice.operands) != 3:
        return
    test, *options = choice.operands
    kept, other = options[::-1] if choice.has(names("select_n")) else options  # False comes first.
    sign, scaled = test.unit, other.unit
    bound = sign.step.facts.get("right") or sign.step.facts.get("other")
    if sign.op not in ("gt", "ge") or bound != "0" or scaled.op != "mul":
        return
    is_learned = applies_weight(scaled, "mul")
    is_of_one = all((v.key, v.via) == (kept.key, kept.via) for v in (*sign.operands, *scaled.data))
    is_sloped = is_learned or (scaled.is_scaling and 0 < scaled.factor < 1)
    if is_of_one and is_sloped and is_closed(units := [sign, scaled, choice], choice):
        group(
            net, with_weights(units), Idiom("PReLU" if is_learned else "LeakyReLU", Role.ACTIVATION)
        )
