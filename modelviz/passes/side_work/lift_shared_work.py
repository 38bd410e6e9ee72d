"""Lifts out of the first of several blocks what it computes for all of them.

T5's first block holds the table of position biases, and hands the result to the other eleven.
With the table moved in front of that block, all twelve are equal.
"""

from collections import defaultdict
from itertools import takewhile

from modelviz.ir.graph import GraphKind
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import JOINS
from modelviz.passes.matching.search import block_around, upstream
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Item, Step
from modelviz.passes.vocabulary import is_call


def lift_shared_work(net: Net) -> None:
    """Moves what depends on no input but a mask, and a join that only the first block needs."""
    _lift_joins(net)
    for unit in net.current():
        if unit.step.id not in net.side:
            if not unit.is_live:
                _lift_table(net, unit)
        elif unit.users[1:] and (unit.is_live or unit.is_learned):
            _lift_mask(net, unit)


def _lift_joins(net: Net) -> None:
    """Of blocks that join two streams and cut their result again, only the first joins anything."""
    joins: dict[str, list[Step]] = defaultdict(list)
    for step in net.steps.values():
        if step.title in JOINS and len(net.into[step.id]) > 1:
            joins[step.source].append(step)
    for first, *later in joins.values():
        parent, unit = net.tree.parents[first.id], net.units.get(first.id)
        if not unit or unit.merged or not later or any(s.id not in net.passive for s in later):
            continue
        is_start = not any(net.tree.holds(parent.id, source) for source in net.before[first.id])
        if is_start and is_call(parent) and net.tree.parents[later[0].id].type == parent.type:
            net.tree.put_before(first, parent)


def _shown_readers(net: Net, unit: Unit) -> list[Unit]:
    """What reads the unit, directly or through side work, in order."""
    todo, seen = unit.readers, set(unit.readers)
    for reader in todo:
        fresh = [u for u in reader.readers if u not in seen] if reader.step.id in net.side else []
        seen.update(fresh)
        todo += fresh
    return sorted((u for u in todo if u.step.id not in net.side), key=lambda u: u.rank)


def _first_holder(net: Net, unit: Unit, readers: list[Unit]) -> Item | None:
    """The module that makes the unit and reads it, if its neighbours read it too."""
    if not readers[1:]:
        return None
    tree, parent = net.tree, block_around(net, [unit, *readers])
    first = tree.outermost_within(parent, unit.step.id)
    holders = {tree.outermost_within(parent, reader.step.id).id for reader in readers}
    if first.kind != GraphKind.MODULE or first.id not in holders or len(holders) < 2:
        return None
    within = takewhile(lambda block: block.id != first.id, tree.around(unit.step.id))
    is_each_round = any(block.kind == GraphKind.TRANSFORM for block in within)
    return None if is_each_round else first


def _lift_mask(net: Net, unit: Unit) -> None:
    """Side work that joins a mask to a table which has been lifted, or to zeros."""
    if first := _first_holder(net, unit, _shown_readers(net, unit)):
        varying = (n for n in net.before[unit.step.id] if n in net.live or n in net.learned)
        if not any(net.tree.holds(first.id, name) for name in varying):
            net.tree.put_before(unit.step, first)


def _lift_table(net: Net, unit: Unit) -> None:
    tree, readers = net.tree, _shown_readers(net, unit)
    if not (first := _first_holder(net, unit, readers)):
        return
    work = upstream([unit], lambda other: tree.holds(first.id, other.step.id))
    items: dict[str, Item] = {}
    for step in (step for other in work for step in other.steps):
        item: Item = step
        for block in tree.around(step.id):
            if tree.holds(block.id, readers[0].step.id):
                break
            item = block
        items[item.id] = item
    if not any(step.id in net.live for step in tree.steps(items.values())):
        for item in sorted(items.values(), key=lambda item: item.order):
            tree.put_before(item, first)
