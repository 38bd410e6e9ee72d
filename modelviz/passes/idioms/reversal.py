"""A recurrence between two flips of its sequence, which is one that runs backwards."""

from modelviz.ir.graph import Transform
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import FLIPS
from modelviz.passes.matching.search import numbers, units_in
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Role
from modelviz.passes.vocabulary import is_transform


def find_reversal(net: Net, cell: Unit) -> None:
    """Every sequence that its loop reads or gives must pass such a flip. An earlier cell of
    the same loop may have taken those already."""
    around = net.tree.around(cell.step.id) if cell.role == Role.RECURRENT else ()
    loop = next((block for block in around if is_transform(block, Transform.SCAN)), None)
    if not loop or loop.is_stack or not (inside := units_in(net, loop)):
        return
    given = (value for unit in inside for value in unit.data if value.unit not in inside)
    before = {value.unit for value in given if loop.repeat in value.unit.spec.shape}
    after = {
        reader
        for unit in inside
        for reader in unit.readers
        if reader not in inside
        if any(value.unit is unit and value.spec.size > unit.spec.size for value in reader.data)
    }
    is_private = all(reader in inside for flip in before for reader in flip.readers)
    flips = [unit for unit in before | after if unit.step.id not in net.side]
    if before and after and is_private and flips and all(_flips(u, loop.repeat) for u in flips):
        net.side.update(flip.step.id for flip in flips)
        loop.runs_backwards = not loop.runs_backwards


def _flips(unit: Unit, steps: int) -> bool:
    """Whether it reverses the one axis that has so many entries."""
    if unit.op not in FLIPS or len(unit.data) != 1 or unit.spec.shape.count(steps) != 1:
        return False
    axes = [numbers(op.facts.get("axis", "")) for op in unit.ops if op.title in FLIPS]
    return [[unit.spec.shape[axis] for axis in own] for own in axes] == [[steps]]
