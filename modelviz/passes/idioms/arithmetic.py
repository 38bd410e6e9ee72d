"""Long stretches of arithmetic between the layers of a model, each as one box."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from modelviz.ir.graph import NodeKind
from modelviz.passes.idioms.chunked_scan import SELECTIVE_SCAN
from modelviz.passes.matching.grouping import group_first
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import PRODUCTS, SUMS
from modelviz.passes.matching.search import with_weights
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Fact, Idiom, Role

_SHORTEST = 6
"""Fewer steps than this are a formula that a reader can follow box by box."""
_NAMED_OPS = 3
_GIVEN = (NodeKind.CONST, NodeKind.PARAM, NodeKind.STATE)


def find_arithmetic(net: Net) -> None:
    """In a function with no weights at all, the arithmetic is the story, and stays as it is."""
    units = net.current()
    if not any(unit.has_weights for unit in units):
        return
    shown = (u for u in units if u.step.id not in net.side and u.step.kind not in _GIVEN)
    for parent, found in groupby(shown, lambda unit: _parent_id(net, unit)):
        stretch = list(found)
        if stretch[-1].op == "add" and any(v.unit not in stretch for v in stretch[-1].data):
            stretch.pop()  # The end of a residual connection.
        for part in _connected(stretch) if parent and stretch[1:] else ():
            if part[1:] and (name := _counted_input(part)):
                group_first(net, [part], Idiom(f"f({name})", Role.OP))
            elif sum(bool(unit.op) for unit in part) >= _SHORTEST:
                idiom = _described(part)
                gate = _gate(part) if idiom.role == Role.RECURRENT else []
                part = [unit for unit in part if unit not in gate]
                group_first(net, [with_weights(part), part], idiom)


def _counted_input(units: list[Unit]) -> str:
    """The one input that they compute other integers from, such as lengths after a stride."""
    given = {value.unit for unit in units for value in unit.data} - {*units}
    if len(given) != 1 or not all(unit.spec.is_discrete for unit in (*given, *units)):
        return ""
    step = given.pop().step
    return step.title if step.kind == NodeKind.INPUT else ""


def _gate(units: list[Unit]) -> list[Unit]:
    """The product that ends them and its factor, if that is an activation of something else."""
    gates = [u for u in units[-1].factors if u.role == Role.ACTIVATION and u.source not in units]
    return gates and [*gates, units[-1]]


def _connected(units: list[Unit]) -> Iterator[list[Unit]]:
    """The parts that have no wire between them. One box would suggest that they meet."""
    left = dict.fromkeys(units)
    while left:
        part = [left.popitem()[0]]
        for unit in part:
            for other in (*unit.readers, *(value.unit for value in unit.operands)):
                if other in left:
                    del left[other]
                    part.append(other)
        yield sorted(part, key=lambda unit: unit.rank)


def _described(units: list[Unit]) -> Idiom:
    """A loop of `h = a * h + b` has a name. Other arithmetic is told by its commonest ops."""
    rounds: dict[Unit, int] = {}
    for unit in (unit for unit in units if unit.op == "add"):
        factors = (v.unit for term in unit.data if term.unit.op == "mul" for v in term.unit.data)
        rounds[unit] = max((rounds.get(factor, -1) + 1 for factor in factors), default=0)
    if max(rounds.values(), default=0) >= _SHORTEST:
        found = {unit.name or unit.op for unit in units}
        given = {value.unit.name for unit in units for value in unit.data}
        is_read_out = not found.isdisjoint(PRODUCTS | SUMS)  # Its state has one more axis.
        is_selective = "exp" in found and "Softplus" in found | given and is_read_out
        return Idiom(SELECTIVE_SCAN if is_selective else "recurrence", Role.RECURRENT)
    return arithmetic(Counter(unit.name or unit.op for unit in units))


def arithmetic(counts: Counter[str]) -> Idiom:
    """The idiom of a formula that has these ops so often. It names the commonest."""
    ops = [op for op, _ in counts.most_common(_NAMED_OPS)] + ["…"] * (len(counts) > _NAMED_OPS)
    return Idiom("arithmetic", Role.OP, (Fact("ops", ", ".join(ops), "({})"),))


def _parent_id(net: Net, unit: Unit) -> str:
    """The id of the block that the unit's box lies in, or "" if it is a layer or joins layers."""
    is_plain = unit.role in (Role.ACTIVATION, Role.OP) or unit.name.startswith("learned ")
    if not (is_plain or unit.is_arithmetic):
        return ""
    around = net.tree.around(unit.step.id)
    outer = [block for block in around if not (block.idiom and block.idiom.is_layer)]
    return "" if outer[0].idiom else outer[0].id
