"""Following the wires from a unit, and reading what the trace says of it."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from modelviz.ir.graph import GraphKind, Node
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Block, Fact

Test = Callable[[Unit], object]
LONGEST = 24
"""No layer is written in more steps than this. Searches stop here, which keeps the cost linear."""
_LARGEST_CALL = 100
"""In steps. A larger module is more than one idiom."""


def following(unit: Unit, test: Test) -> list[Unit]:
    """The units after this one, for as long as each is the only reader and passes the test."""
    found: list[Unit] = []
    while len(found) < LONGEST and (reader := unit.reader) and test(reader):
        found.append(unit := reader)
    return found


def back_to_one(last: Unit, test: Test) -> tuple[list[Unit], Unit | None]:
    """The units that compute `last` from a single value, and the unit that gave that value.

    Undoes the latest step until one value is left: for `x * f(g(x))` it gives `[*, f, g]` and x.
    It gives nothing if a step on the way fails the test.
    """
    found, frontier = [last], {value.unit for value in last.data}
    while len(frontier) > 1:
        latest = max(frontier, key=lambda unit: unit.rank)
        if len(found) > LONGEST or not test(latest):
            return [], None
        found.append(latest)
        frontier = (frontier - {latest}) | {value.unit for value in latest.data}
    return found, next(iter(frontier), None)


def upstream(starts: Iterable[Unit], test: Test, most: int = LONGEST) -> list[Unit]:
    """Those of the starts that pass the test, and what they read for as long as that does."""
    found = dict.fromkeys(unit for unit in starts if test(unit))
    todo = list(found)
    for unit in islice(todo, most):
        given = (value.unit for value in unit.operands[:most])
        fresh = dict.fromkeys(other for other in given if other not in found and test(other))
        found |= fresh
        todo += fresh
    return todo


def private(units: Iterable[Unit], readers: Iterable[Unit]) -> list[Unit]:
    """Those of the units whose results go to these readers and nowhere else."""
    inside, found = set(readers), []
    for unit in sorted(set(units) - inside, key=lambda unit: -unit.rank):
        if all(user.outermost in inside for user in unit.users):
            inside.add(unit)
            found.append(unit)
    return found


def is_closed(units: list[Unit], last: Unit, *others: Unit) -> bool:
    """Whether nothing else reads the values on the way to `last`, but for these `others`."""
    return len(private(units, [last, *others])) == len(set(units) - {last})


def with_weights(units: list[Unit]) -> list[Unit]:
    """The units, and what only prepares their parameters, such as `1 + scale`."""
    # A layer that is live although it reads no data reads learned tokens, which are not its own.
    fixed = [(unit, v.unit) for unit in units for v in unit.operands if not v.unit.is_live]
    starts = [given for unit, given in fixed if unit.data or not unit.is_live]
    return units + (private(upstream(starts, _is_preparation), units) if starts else [])


def _is_preparation(unit: Unit) -> bool:
    """A product counts only if it gives no matrix, as those of a spectral norm do."""
    return not (unit.is_live or unit.idiom or (unit.step.flops and unit.spec.shape[1:]))


def reads_weight(unit: Unit) -> bool:
    """Whether an operand is a parameter, or is made of parameters alone."""
    return unit.has_weights or any(not v.unit.is_live and v.unit.is_learned for v in unit.operands)


def applies_weight(unit: Unit, op: str) -> bool:
    """Whether it is this op on one value and a parameter, as adding a bias is."""
    return unit.op == op and len(unit.data) <= 1 and reads_weight(unit)


def history(net: Net, unit: Unit, most: int = 60) -> Iterator[Node]:
    """The nearest traced ops behind a unit. Of a constant, only the last has remained a step."""
    todo = [op.id for op in unit.ops if op.id in net.traced]
    seen = set(todo)
    for name in islice(todo, most):
        yield net.traced[name]
        fresh = [edge.source for edge in net.traced_into[name] if edge.source not in seen]
        seen.update(fresh)
        todo += fresh


def setting(net: Net, unit: Unit, name: str, levels: int = 1) -> str:
    """A setting of the module around a unit, or of one of the next few around that."""
    modules = (b for b in net.tree.around(unit.step.id) if b.kind == GraphKind.MODULE)
    return next((b.settings[name] for b in islice(modules, levels) if name in b.settings), "")


def numbers(text: str) -> list[int]:
    """The whole numbers in a setting such as `3×3` or `0,-1`."""
    return [int(number) for number in re.findall(r"-?\d+", text)]


def word(name: str, holds: object, form: str = "") -> Fact:
    """A fact that is said or not, such as "causal"."""
    return Fact(name, int(bool(holds)), form or name, is_quiet=not holds)


def units_in(net: Net, block: Block) -> list[Unit]:
    """The units of a block, in order; or none if it holds more than any one idiom does."""
    steps = net.tree.steps([block]) if net.tree.sizes[block.id] <= _LARGEST_CALL else ()
    found = {net.units[step.id].outermost for step in steps if step.id in net.units}
    return sorted(found, key=lambda unit: unit.rank)


def block_around(net: Net, units: Iterable[Unit]) -> Block:
    """The innermost block that holds all these units."""
    return net.tree.common({step.id for unit in units for step in unit.steps})


def whole_call(net: Net, units: list[Unit], test: Test) -> list[Unit]:
    """All units of the call that holds these, if its others pass the test. If not, just these."""
    parent = block_around(net, units)
    held = units_in(net, parent) if parent.kind in (GraphKind.MODULE, GraphKind.FUNCTION) else []
    return held if held and all(unit in units or test(unit) for unit in held) else units
