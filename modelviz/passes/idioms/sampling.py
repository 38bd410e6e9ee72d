"""The reparameterisation trick of a variational autoencoder."""

from modelviz.passes.matching.grouping import group_first
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.search import private, upstream
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Idiom, Role


def find_sampling(net: Net, unit: Unit) -> None:
    """`mean + spread * noise`, where the model has computed both the mean and the spread."""
    if unit.op != "add" or len(unit.data) != 2 or not all(v.unit.is_learned for v in unit.data):
        return
    for product in (value.unit for value in unit.data if value.unit.op == "mul"):
        noise = [v.unit for v in product.data if v.unit.op in ("normal", "randn", "randn_like")]
        if noise and product.is_learned:
            spread = upstream(
                (v.unit for v in product.data),
                lambda u: (
                    u.is_scaling or u.op in ("exp", "sqrt", "clamp", "clip") or u.name == "Softplus"
                ),
            )
            units = [unit, product, *noise]
            idiom = Idiom("sample from a Gaussian", Role.RANDOM)
            group_first(net, [units + private(spread, units), units], idiom)
            return
