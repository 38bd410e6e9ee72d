"""Two linear layers around an activation, with or without a gate."""

import math

from modelviz.passes.idioms.linear import depth
from modelviz.passes.matching.grouping import group, group_first, open_calls
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.search import (
    block_around,
    is_closed,
    units_in,
    upstream,
    whole_call,
    word,
)
from modelviz.passes.matching.units import Unit, Value
from modelviz.passes.records import Fact, Idiom, Role
from modelviz.passes.vocabulary import is_call

GATE = "sigmoid gate"
GATED_MLP = "gated MLP"


def find_mlp(net: Net, last: Unit) -> None:
    if last.name != "Linear" or not (hidden := last.source):
        return
    units = [last, hidden]
    if hidden.role == Role.RANDOM and hidden.source:
        units.append(hidden := hidden.source)
    if hidden.op == "mul" and len(hidden.operands) == 2:
        name = GATED_MLP
        gate, linear = sorted((value.unit for value in hidden.operands), key=_is_linear)
    else:
        name, gate, linear = "MLP", hidden, hidden.source or hidden
    first = gate.source
    if gate.role != Role.ACTIVATION or "Softmax" in gate.name or not first:
        return
    units += [gate, first, linear]
    if not (_is_linear(first) and _is_linear(linear) and is_closed(units, last)):
        return
    if {v.key for v in first.data} != {v.key for v in linear.data}:
        return
    if (
        first is linear
        and name != "MLP"
        and {v.key for v in hidden.operands} & {v.key for v in gate.data}
    ):
        return  # It is the gate of the values that it was made from.
    if _goes_on(first, last) and not _are_own_module(net, units):
        return
    width = first.width
    if first is linear and (name != "MLP" or gate.name == "GLU"):  # One layer makes both halves.
        name, width = GATED_MLP, depth(last) or width // 2
    count = int(last.fact("groups"))
    facts = (
        *[Fact("experts", count, "×{}")] * (count > 1),
        word("across tokens", _mixes_tokens(net, first)),
        Fact("width", depth(last) if count > 1 else width, "width {}"),
        Fact("activation", gate.name),
    )
    call = whole_call(net, units, lambda unit: unit.role in (Role.NORM, Role.RANDOM))
    idiom = Idiom(name, Role.LINEAR, facts, is_layer=False)
    if not group_first(net, [call, units], idiom):
        open_calls(net, units)
        group(net, units, idiom)


def find_gated_linear(net: Net, product: Unit) -> None:
    """A linear layer times the sigmoid of another of the same input, and times any mask."""
    if product.op != "mul" or block_around(net, [product]).idiom:
        return
    products = upstream(
        [product], lambda u: u is product or (u.op == "mul" and u.reader is product)
    )
    given = [value for unit in products for value in unit.operands if value.unit not in products]
    factors = sorted(
        (v for v in given if not _is_mask(v, product)), key=lambda value: value.unit.name
    )
    if len(given) != len(products) + 1 or [v.unit.name for v in factors] != ["Linear", "Sigmoid"]:
        return
    linear, gate = (value.unit for value in factors)
    first = gate.source
    if not (first and _is_linear(first) and first is not linear and linear.idiom):
        return
    read = [[(value.key, value.via) for value in layer.data] for layer in (first, linear)]
    shapes = {product.spec, first.spec, linear.spec, *(value.spec for value in factors)}
    units = [*products, linear, gate, first]
    if read[0] == read[1] and len(shapes) == 1 and is_closed(units, product):
        group(net, [first, gate], Idiom(GATE, Role.ACTIVATION))
        group(net, units, linear.idiom._replace(then=(GATE,)))


def _is_mask(factor: Value, product: Unit) -> bool:
    """Whether it is given from outside, with one number for all the features of a place."""
    is_given = factor.unit.is_live and not factor.unit.is_learned
    return is_given and factor.spec.size == math.prod(product.spec.shape[:-1])


def _mixes_tokens(net: Net, first: Unit) -> bool:
    """Whether it reads the result of a layer norm, whose last axis has changed places with the
    tokens'."""
    given = first.data[0] if first.data else None
    if not given or given.unit.name not in ("LayerNorm", "RMSNorm"):
        return False
    *batch, tokens, features = (1, 1, *given.unit.spec.shape)
    is_swapped = (1, 1, *given.spec.shape) == (*batch, features, tokens) and tokens != features
    ops = (op.title for step in given.via for op in net.ops_of(step))
    return is_swapped and not {"transpose", "permute", "swapaxes"}.isdisjoint(ops)


def _is_linear(unit: Unit) -> bool:
    return unit.name == "Linear"


def _are_own_module(net: Net, units: list[Unit]) -> bool:
    module = block_around(net, units)
    is_own = is_call(module) and module.type != "Sequential"
    return is_own and set(units_in(net, module)) == set(units)


def _goes_on(first: Unit, last: Unit) -> bool:
    """Whether these are but two layers of a longer stack, which is best shown layer by layer."""
    before, after = first.source, last.reader
    if before and before.role == Role.RANDOM:
        before = before.source
    is_late = (
        before and before.role == Role.ACTIVATION and before.source and _is_linear(before.source)
    )
    return bool(
        is_late or (after and after.role == Role.ACTIVATION and "Softmax" not in after.name)
    )
