"""Makes a block of the units that have matched an idiom."""

from collections.abc import Iterable, Set
from itertools import takewhile

from modelviz.ir.graph import END_KINDS, GraphKind
from modelviz.ir.measure import weights_of
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.search import block_around, units_in
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Block, Idiom, Item, Role
from modelviz.passes.vocabulary import is_call


def group(net: Net, units: Iterable[Unit], idiom: Idiom, merge: bool = False) -> Block | None:
    """Gives the units' block this idiom, or makes one around them.

    To later idioms a layer is one unit, and so is any other group if `merge` is set.

    Does nothing, and returns None, if that would cut a module in two, hold an input, an output
    or an error, or if a path would leave the group and come back.
    """
    members, tree = {unit.outermost for unit in units}, net.tree
    if len(members) == 1 and (known := next(iter(members)).block):  # A better name for a layer.
        known.idiom = idiom
        return known
    steps = {step.id for unit in members for step in unit.steps}
    steps |= {
        s.id
        for unit in members
        for v in unit.operands
        if v.unit in members
        for s in v.via
        if s.order < unit.step.order
    }
    parent = tree.common(steps)
    is_whole = tree.is_all(steps, parent) and not parent.idiom
    items: list[Item] = [parent] if is_whole else tree.neighbours(steps, parent)
    held = tree.steps(items)
    is_barred = any(s.error or s.kind in END_KINDS for s in held)
    is_loop = any(isinstance(i, Block) and i.kind == GraphKind.TRANSFORM for i in items)
    if not items or is_barred or is_loop or not _is_convex(net, {step.id for step in held}):
        return None
    first = items[0]
    block = first if isinstance(first, Block) and not items[1:] else tree.wrap(items)
    block.idiom = idiom
    if idiom.is_layer or merge:
        _merge(sorted(members, key=lambda unit: unit.rank), block)
    return block


def group_first(net: Net, options: Iterable[list[Unit]], idiom: Idiom) -> Block | None:
    """Groups the first of these lists of units that can be grouped."""
    return next(filter(None, (group(net, units, idiom) for units in options if units)), None)


def open_calls(net: Net, units: list[Unit]) -> None:
    """Dissolves the calls that each hold a part of the units, if that lets them be grouped.

    Besides those, a call may hold only what ends a block: dropout, a sum and a norm.
    """
    if not net.cuts_calls:
        return
    parent = block_around(net, units)
    calls: dict[str, Block] = {}
    for unit in units:
        around = net.tree.around(unit.block.id if unit.block else unit.step.id)
        calls |= {call.id: call for call in takewhile(lambda block: block is not parent, around)}
    for call in calls.values():
        held = units_in(net, call)
        rest = [unit for unit in held if unit not in units and unit.is_learned]
        is_plain = is_call(call) and not (call.idiom or call.weights or call.sharing)
        ends = (unit.op == "add" or unit.role in (Role.NORM, Role.RANDOM) for unit in rest)
        if not (is_plain and held and all(ends)):
            return
    for call in calls.values():
        net.tree.dissolve(call)


def dissolve_helpers(net: Net) -> None:
    """Dissolves each module that is no member of its caller, but uses the caller's weights."""
    tree = net.tree
    for block in tree.blocks():
        caller = tree.parents.get(block.id)
        if not caller or not block.kind == caller.kind == GraphKind.MODULE or not caller.path:
            continue
        if block.path.startswith(caller.path) or block.sharing or not (own := weights_of(block)):
            continue
        if all(name.startswith(caller.path + ".") for name in own):
            todo = [block]
            for inner in todo:  # The caller's own layers stay, as in a Sequential made on the spot.
                if not any(name.startswith(inner.path + ".") for name in weights_of(inner)):
                    todo += inner.subgraphs
                    if inner.kind == GraphKind.MODULE and not inner.weights:
                        tree.dissolve(inner)


def dissolve_sums(net: Net) -> None:
    """Dissolves each module that only adds two values, so that it is drawn as ⊕."""
    for block in net.tree.blocks():
        if block.kind == GraphKind.MODULE and not block.subgraphs and len(block.nodes) == 1:
            [step] = block.nodes
            is_sum = step.title == "add" and not step.weights and len(net.into[step.id]) == 2
            caller = net.tree.parents.get(block.id)
            if is_sum and caller and caller.id in net.tree.parents:
                net.tree.dissolve(block)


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


def _merge(members: list[Unit], block: Block) -> None:
    steps, ops = [s for m in members for s in m.steps], [op for m in members for op in m.ops]
    is_live, is_learned = any(m.is_live for m in members), any(m.is_learned for m in members)
    layer = Unit(steps, "", ops, members[-1].rank, is_live, is_learned, block=block)
    layer.take_in(members)
    layer.operands = [v for member in members for v in member.operands if v.unit is not layer]
    layer.users = [u for member in members for u in member.users if u.outermost is not layer]
