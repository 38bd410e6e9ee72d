"""A deep perceptron: each of its layers, with its norm, activation and dropout, is one box."""

from itertools import groupby

from modelviz.passes.idioms.conv import chained
from modelviz.passes.matching.grouping import group
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.search import block_around, following, units_in
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Fact, Idiom, Role
from modelviz.passes.vocabulary import RESHAPES, is_call


def find_dense_layers(net: Net, first: Unit) -> None:
    """Linear · ReLU where several follow each other, and Linear · BN · ReLU."""
    layers: list[list[Unit]] = []
    unit: Unit | None = first
    while unit and (layer := _hidden_layer(unit)):
        layers.append(layer)
        unit = _next_layer(layer[-1])
    if not (layers[1:] or (layers and layers[0][1].name == "BatchNorm")) or net.is_small:
        return
    for layer in (layer for layer in layers if not block_around(net, layer).idiom):
        drop = following(layer[-1], lambda other: other.name == "Dropout")[:1]
        for units in (layer + drop, layer):
            if group(net, units, chained([u.idiom for u in units if u.idiom], Role.LINEAR)):
                break


def find_deep_mlp(net: Net, first: Unit) -> None:
    """A module that is nothing but such layers, a last Linear and dropout, all in one row."""
    if first.name != "Linear" or not (first.idiom and first.idiom.then and first.block):
        return
    call = net.tree.parents[first.block.id]
    held = units_in(net, call) if is_call(call) and call.path and not call.idiom else []
    layers = [unit for unit in held if unit.role != Role.RANDOM]
    if not layers[1:] or layers[0] is not first or any(u.name != "Linear" for u in layers):
        return
    *hidden, last = (unit.idiom.then for unit in layers if unit.idiom)
    is_row = [*map(_next_layer, layers[:-1])] == layers[1:]
    is_turned = any(s.title in RESHAPES for u in layers[1:] for v in u.data for s in v.via)
    if is_row and not is_turned and {*hidden, last or hidden[0]} == {hidden[0]}:
        between = " · ".join(hidden[0]) + " after each" * bool(last)
        facts = Fact("widths", _widths(layers)), Fact("activation", between)
        group(net, held, Idiom("MLP", Role.LINEAR, facts, is_layer=False))


def _widths(layers: list[Unit]) -> str:
    """As in "512 → 256 ×4 → 10"."""
    runs = ((width, len([*run])) for width, run in groupby(unit.width for unit in layers))
    return " → ".join(f"{width}" + f" ×{count}" * (count > 1) for width, count in runs)


def _hidden_layer(unit: Unit) -> list[Unit]:
    """A linear layer, any norm, and an activation; or nothing."""
    if unit.name != "Linear" or (unit.idiom and unit.idiom.then):
        return []
    norm = following(unit, lambda u: u.name.endswith("Norm") and u.source)[:1]
    activation = [unit, *norm][-1].reader
    if not activation or activation.role != Role.ACTIVATION or "Softmax" in activation.name:
        return []
    return [unit, *norm, activation]


def _next_layer(unit: Unit) -> Unit | None:
    """What alone reads it, past any dropout."""
    return [unit, *following(unit, lambda other: other.role == Role.RANDOM)][-1].reader
