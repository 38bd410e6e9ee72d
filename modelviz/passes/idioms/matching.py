"""What the idioms share: following wires, and making a group of what has matched."""

import re
from collections.abc import Callable, Iterable, Iterator, Set
from itertools import islice

from modelviz.ir.graph import GraphKind, Node, NodeKind
from modelviz.passes.idioms.net import Net
from modelviz.passes.idioms.units import Unit
from modelviz.passes.records import Block, Fact, Idiom, Item

Test = Callable[[Unit], object]
LONGEST = 24
"""No layer is written in more steps than this. Searches stop here, which keeps the cost linear."""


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
        fresh = dict.fromkeys(v.unit for v in unit.operands if v.unit not in found and test(v.unit))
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


def is_closed(units: list[Unit], last: Unit) -> bool:
    """Whether nothing else reads the values on the way to `last`."""
    return len(private(units, [last])) == len(set(units) - {last})


def with_weights(units: list[Unit]) -> list[Unit]:
    """The units, and what only prepares their parameters, such as `1 + scale`."""
    starts = (value.unit for unit in units for value in unit.operands)
    feeders = upstream(starts, lambda unit: not (unit.is_live or unit.idiom or unit.step.flops))
    return units + private(feeders, units)


def applies_weight(unit: Unit, op: str) -> bool:
    """Whether it is this op on one value and a parameter, as adding a bias is."""
    is_weighted = unit.has_weights or any(
        not v.unit.is_live and v.unit.is_learned for v in unit.operands
    )
    return unit.op == op and len(unit.data) <= 1 and is_weighted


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


def group(net: Net, units: Iterable[Unit], idiom: Idiom) -> Block | None:
    """Gives the units' block this idiom, or makes one around them. Layers become one unit.

    Does nothing, and returns None, if that would cut a module in two, hold an input, an output
    or an error, or if a path would leave the group and come back.
    """
    members, tree = {unit.outermost for unit in units}, net.tree
    steps = {step.id for unit in members for step in unit.steps}
    steps |= {
        s.id
        for unit in members
        for v in unit.operands
        if v.unit in members
        for s in v.via
        if s.order < unit.step.order
    }
    home = tree.common(steps)
    is_whole = tree.is_all(steps, home) and not home.idiom
    items: list[Item] = [home] if is_whole else tree.neighbours(steps, home)
    held = sorted(tree.steps(items), key=lambda step: step.order)
    is_barred = any(s.error or s.kind in (NodeKind.INPUT, NodeKind.OUTPUT) for s in held)
    is_loop = any(isinstance(i, Block) and i.kind == GraphKind.TRANSFORM for i in items)
    if not items or is_barred or is_loop or not _is_convex(net, {step.id for step in held}):
        return None
    first = items[0]
    block = first if isinstance(first, Block) and not items[1:] else tree.wrap(items)
    block.idiom = idiom
    if idiom.is_layer:
        _merge(sorted(members, key=lambda unit: unit.rank), idiom)
    return block


def _is_convex(net: Net, steps: Set[str]) -> bool:
    """Searches back from what enters, through the steps that ran after the group's first."""
    first = min((net.steps[name].order for name in steps if name in net.live), default=0)
    first = first or min(net.steps[name].order for name in steps)
    todo = [
        e.source for name in steps for e in net.into[name] if not e.loop and e.source not in steps
    ]
    seen = set(todo)
    for name in todo:
        for edge in net.into[name] if net.steps[name].order >= first else ():
            if edge.source in steps and not edge.loop:
                return False
            if edge.source not in seen and not edge.loop:
                seen.add(edge.source)
                todo.append(edge.source)
    return True


def _merge(members: list[Unit], idiom: Idiom) -> None:
    steps, ops = [s for m in members for s in m.steps], [op for m in members for op in m.ops]
    is_live, is_learned = any(m.is_live for m in members), any(m.is_learned for m in members)
    layer = Unit(steps, "", ops, members[-1].rank, is_live, is_learned, idiom=idiom)
    for member in members:
        member.merged = layer
    layer.operands = [v for member in members for v in member.operands if v.unit is not layer]
    layer.users = [u for member in members for u in member.users if u.outermost is not layer]
