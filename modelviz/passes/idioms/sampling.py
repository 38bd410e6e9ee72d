"""The reparameterisation trick of a variational autoencoder."""

from modelviz.passes.matching.grouping import group
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import names
from modelviz.passes.matching.search import private, upstream, with_weights, word
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Fact, Idiom, Role

_SAMPLE = Idiom("sample from a Gaussian", Role.RANDOM)


def find_sampling(net: Net, unit: Unit) -> None:
    """`mean + spread * noise`, where the model has computed both the mean and the spread."""
    if unit.op != "add" or len(unit.data) != 2 or not all(v.unit.is_learned for v in unit.data):
        return
    for product in (value.unit for value in unit.data if value.unit.op == "mul"):
        noise = [v.unit for v in product.data if v.unit.op in ("normal", "randn", "randn_like")]
        if noise and product.is_learned:
            units = [unit, product, *noise]
            if len(product.data) == 1:  # The spread is a weight, and does not follow the data.
                group(net, with_weights(units), Idiom("add scaled noise", Role.RANDOM))
                return
            spread = private(upstream((v.unit for v in product.data), _makes_spread), units)
            is_shared = word("shared", noise[0].spec.size < unit.spec.size, "with shared noise")
            sample = _SAMPLE._replace(facts=(is_shared,))
            whole = _SAMPLE._replace(facts=(_formula(spread, product), is_shared))
            if not group(net, units + spread, whole) and group(net, units, sample) and spread:
                group(net, spread, Idiom("standard deviation", Role.OP))  # The encoder made it.
            return


def _formula(spread: list[Unit], product: Unit) -> Fact:
    """What the layer's result stands for. The logarithm of the variance goes without saying."""
    ops = {unit.name or unit.op for unit in spread}
    # A loss may share some of these, so that they are not in `spread`.
    making = upstream((value.unit for value in product.data), _makes_spread)
    is_halved = any(
        unit.op == "sqrt" or (unit.is_scaling and unit.factor == 0.5) for unit in making
    )
    is_bare = any(value.unit.name == "Linear" for value in product.data)
    said = "by log std" if "exp" in ops and not is_halved else "by std" * is_bare
    return Fact("spread", said, is_quiet=not said)


def _makes_spread(unit: Unit) -> bool:
    return unit.is_scaling or unit.op in names("exp sqrt clamp clip") or unit.name == "Softplus"
