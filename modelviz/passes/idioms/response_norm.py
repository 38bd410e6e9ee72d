"""Global response normalisation, which lets the channels of an image compete."""

from modelviz.passes.idioms.norm import LENGTHS
from modelviz.passes.matching.grouping import group
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.search import (
    applies_weight,
    back_to_one,
    following,
    is_closed,
    with_weights,
)
from modelviz.passes.matching.units import IMAGE_RANK, Unit
from modelviz.passes.records import Idiom, Role


def find_response_norm(net: Net, ratio: Unit) -> None:
    """`x * (g / mean(g))`, where g is the length of each channel; with a scale, a bias and x."""
    if ratio.op != "div" or not (product := ratio.reader) or product.op != "mul":
        return
    units, length = back_to_one(ratio, lambda unit: unit.op in ("mean", "add"))
    mean = next((unit for unit in units if unit.op == "mean"), None)
    if not (length and mean and length.op in LENGTHS and (given := length.source)):
        return
    image = length.data[0].spec.shape
    if len(image) != IMAGE_RANK or {value.unit for value in product.data} != {ratio, given}:
        return
    if length.spec.size not in (image[0] * image[1], image[0] * image[3]):
        return
    if mean.spec.size != image[0]:
        return

    def goes_on(unit: Unit) -> bool:
        is_residual = unit.op == "add" and any(value.unit is given for value in unit.data)
        return is_residual or applies_weight(unit, "mul") or applies_weight(unit, "add")

    units += length, product, *following(product, goes_on)
    if is_closed(units, units[-1]):
        group(net, with_weights(units), Idiom("global response norm", Role.NORM))
