"""LSTM and GRU cells, and the fused layers of PyTorch."""

import operator

from modelviz.passes.matching.grouping import group, group_first
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import JOINS, MASKING, PRODUCTS
from modelviz.passes.matching.search import setting, upstream, whole_call, with_weights, word
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Fact, Idiom, Role

_FUSED = {"lstm": "LSTM", "gru": "GRU", "rnn_tanh": "RNN", "rnn_relu": "RNN"}
_DEEPEST_SUM = 5
"""A gate adds two products and two biases, and a GRU's candidate is gated once more."""


def find_fused_recurrence(net: Net, unit: Unit) -> None:
    if not (name := _FUSED.get(unit.op.removesuffix("_cell"))) or not unit.spec.shape:
        return
    is_two_way, layers = setting(net, unit, "bidirectional") == "True", setting(net, unit, "layers")
    width, rate = unit.spec.shape[-1] // (1 + is_two_way), unit.step.facts.get("rate")
    state = (unit.step.outputs[-1].shape or (width,))[-1] if name == "LSTM" else width
    facts = (
        Fact("width", max(state, width)),
        Fact("projection", width, "projected to {}", is_quiet=state <= width),
        word("ReLU", unit.op.startswith("rnn_relu")),
        Fact("layers", layers, "{} layers", is_quiet=layers in ("", "1")),
        word("bidirectional", is_two_way),
        Fact("rate", rate or "", "dropout {}", is_quiet=not rate or layers in ("", "1")),
    )
    name += " cell" * unit.op.endswith("_cell")
    units = with_weights([unit])
    call = whole_call(net, units, lambda other: other.spec.is_discrete or _reorders(other))
    group_first(net, [call, units], Idiom(name, Role.RECURRENT, facts))


def find_packing(net: Net, layer: Unit) -> None:
    """The layer takes in the packing and the padding, and the sorting by length around them."""
    if layer.role != Role.RECURRENT or not layer.idiom:
        return
    packs = [v.unit for v in layer.data if v.unit.op == "pack_padded_sequence"][:1]
    pads = [reader for reader in layer.readers if reader.op == "pad_packed_sequence"]
    if not packs:
        return
    before = [v.unit for v in packs[0].data if v.unit.reader is packs[0]]
    after = [reader for unit in (layer, *pads) for reader in unit.readers]
    sorting = [u for u in before + after if _reorders(u)]
    idiom = layer.idiom._replace(facts=(*layer.idiom.facts, word("packed", True)))
    group_first(net, [[*packs, layer, *pads, *sorting], [*packs, layer]], idiom)


def _reorders(unit: Unit) -> bool:
    """Whether it sorts the sequences of a batch by length, or puts them back."""
    if unit.op != "index_select" or not any(value.spec == unit.spec for value in unit.data):
        return False
    making = upstream((value.unit for value in unit.data), lambda other: other.spec.is_discrete)
    return any(other.op == "sort" for other in making)


def find_lstm(net: Net, unit: Unit) -> None:
    """`sigmoid(o) * tanh(sigmoid(f) * c + sigmoid(i) * tanh(g))`."""
    output, squash = _factors(unit, "Sigmoid", "Tanh")
    cell = squash.source if squash else None
    if not (output and squash and cell and cell.op == "add" and len(cell.operands) == 2):
        return
    kept, fresh = sorted(
        (v.unit for v in cell.operands), key=lambda u: all(_factors(u, "Sigmoid", "Tanh"))
    )
    gates = [output, *_factors(kept, "Sigmoid"), *_factors(fresh, "Sigmoid", "Tanh")]
    sums = [_gate(gate) for gate in gates]
    read = [v for u in (unit, kept, fresh) for v in u.operands if v.unit in gates]
    if all(sums) and len({value.key for value in read}) == len(gates):
        _finish(net, [unit, squash, cell, kept, fresh, *(u for s in sums for u in s)], "LSTM cell")


def find_gru(net: Net, unit: Unit) -> None:
    """A gate that mixes the state with `tanh(a)`, where a second gate has scaled a part of a."""
    candidate = _gate(unit) if unit.name == "Tanh" else []
    if not any(other.name == "Sigmoid" for other in candidate):
        return
    for last in _later(unit, 3):
        # Either `(1 - z) * n + z * h` or `n + z * (h - n)`, with z and 1 - z either way round.
        terms = [v.unit for v in last.operands if v.unit.op == "mul"] if last.op == "add" else []
        inner = [v.unit for term in terms for v in term.operands if v.unit.op == "sub"]
        gates = {v.unit for u in terms + inner for v in u.operands if v.unit.name == "Sigmoid"}
        # With one gate for both, it is a minimal gated unit. One sigmoid may be cut in two.
        gates = {g for g in gates if g not in candidate or len({v.key for v in g.as_read}) > 1}
        is_mix = len(gates) == len(inner) == 1 and _mixes([*inner, *terms, last], unit, *gates)
        if is_mix and (update := _gate(gates.pop())):
            return _finish(net, [last, *terms, *inner, *update, *candidate], "GRU cell")


def _mixes(steps: list[Unit], candidate: Unit, gate: Unit) -> bool:
    """Runs the steps on numbers: a gate of 1/4 must lead a quarter of the way between the
    candidate and the state, from either end."""
    values, state = {candidate: 1.0, gate: 0.25}, 9.0
    for step in steps:
        left, right = ([n] if (n := step.number(side)) else [] for side in ("left", "right"))
        given = [*left, *(values.get(value.unit, state) for value in step.operands), *right]
        if len(given) != 2:  # The first state is zeros, which are no operand.
            return True
        values[step] = getattr(operator, step.op)(*given)
    return values[steps[-1]] in (0.75 + 0.25 * state, 0.25 + 0.75 * state)


def find_state_reset(net: Net, cell: Unit) -> None:
    """A cell in a loop whose state is replaced where a flag says so, as at an episode's end."""
    if cell.role != Role.RECURRENT or not cell.idiom:
        return
    own = {step.id for step in cell.steps}
    given = dict.fromkeys(value.unit for value in cell.operands)
    resets = [
        unit
        for unit in given
        if unit.op in MASKING and unit.is_arithmetic and unit.reader is cell
        if any(edge.loop and edge.source in own for edge in net.into[unit.step.id])
        if _replaces_whole_rows(unit)
    ]
    is_carried = any(edge.loop and edge.source in own for name in own for edge in net.into[name])
    if resets and not is_carried:
        facts = *cell.idiom.facts, word("reset", True, "state reset by a flag")
        group(net, [*resets, cell], cell.idiom._replace(facts=facts))


def _replaces_whole_rows(where: Unit) -> bool:
    """Whether it chooses by one flag for each sequence, which no layer has made."""
    flags = [value for value in where.data if value.spec.is_discrete]
    is_by_unit = any(flag.spec.shape[-1:] == where.spec.shape[-1:] for flag in flags)
    return len(flags) == 1 and not (is_by_unit or flags[0].unit.is_learned)


def _later(unit: Unit, steps: int) -> list[Unit]:
    """The sums and products that are at most this many steps after the unit."""
    near = [reader for reader in unit.readers if steps and reader.op in ("add", "sub", "mul")]
    return near + [other for reader in near for other in _later(reader, steps - 1)]


def _factors(unit: Unit, *layers: str) -> list[Unit | None]:
    """For each of these activations, the factor of a product that is one."""
    given = [value.unit for value in unit.operands] if unit.op == "mul" else []
    return [next((factor for factor in given if factor.name == name), None) for name in layers]


def _gate(activation: Unit | None, steps: int = _DEEPEST_SUM) -> list[Unit]:
    """An activation and the sum of linear layers that it reads; or none if it reads another."""
    if not activation or len(activation.operands) != 1:
        return []
    terms = _sum(activation.operands[0].unit, steps)
    return terms and [activation, *terms]


def _sum(unit: Unit, steps: int) -> list[Unit]:
    """The units of a sum of linear layers, in which a gate may scale a layer's input or result."""
    given = [value.unit for value in unit.operands]
    if unit.name == "Linear" or unit.role == Role.CONV or (unit.op in PRODUCTS and unit.is_learned):
        is_own = steps and len(given) == 1 and given[0].reader is unit
        gate, squash = _factors(given[0], "Sigmoid", "Tanh") if is_own else (None, None)
        reset = [] if squash else _gate(gate, steps - 1)  # With a tanh, it is an LSTM's result.
        return [unit, *reset, *given] if reset else [unit]
    (gate,) = _factors(unit, "Sigmoid")
    if not steps or not (gate or unit.op == "add"):
        return [unit] if unit.has_weights and not unit.is_live else []
    terms = [_gate(u, steps - 1) if u is gate else _sum(u, steps - 1) for u in given]
    return [unit, *(u for term in terms for u in term)] if terms and all(terms) else []


def _finish(net: Net, units: list[Unit], name: str) -> None:
    """The first unit gives the new state."""
    idiom = Idiom(name, Role.RECURRENT, (Fact("width", (units[0].spec.shape or (1,))[-1]),))
    if convs := [unit for unit in units if unit.role == Role.CONV]:
        facts, *others = {_window_facts(conv) for conv in convs}
        if others:  # One label could not be true of them all.
            return
        width = Fact("width", convs[0].width * units[0].spec.size // convs[0].spec.size)
        idiom = Idiom(f"Conv{name}", Role.RECURRENT, (*facts[:1], width, *facts[1:]))
    units = with_weights(list(dict.fromkeys(units)))
    call = whole_call(net, units, lambda unit: unit.op in JOINS or not unit.is_live)
    group_first(net, [call, units], idiom)


def _window_facts(conv: Unit) -> tuple[Fact, ...]:
    """All that is said of a convolution but its width, starting with its kernel."""
    return tuple(fact for fact in (conv.idiom.facts if conv.idiom else ()) if fact.name != "width")
