"""What a figure says of a box that some uses of its panel lack.

If a rule holds in every use, the heading gives it: "residual only where the shape stays".
Otherwise the box says "optional", and the boxes that refer to the panel say which of their blocks
lack it: "first: without expansion".
"""

from modelviz.ir.specs import NO_SPEC
from modelviz.passes.records import Block, Item, idiom_of
from modelviz.view.choosing.choice import Sheet
from modelviz.view.labels.names import class_of, name_of
from modelviz.view.slots import Slot

_ORDINALS = ("first", "second", "third", "fourth")


def rule_for(box: Slot, sheet: Sheet) -> str:
    """Empty unless the shapes that enter and leave a use tell whether it has the box."""
    having = {use.id for use in sheet.optional[box]}
    cases = {(use.id in having, _keeps_shape(use)) for use in sheet.top.slot.uses}
    for verb, keeps in (("stays", True), ("changes", False)):
        if cases == {(True, keeps), (False, not keeps)}:
            return f"only where the shape {verb}"
    return ""


def part_name(box: Slot, sheet: Sheet) -> str:
    """As in "expansion", "residual" or "first Conv"."""
    names = {other: _name(other) for other in sheet.top.boxes()}
    alike = [other for other, name in names.items() if name == names[box]]
    if not alike[1:]:
        return names[box]
    place = alike.index(box)
    return f"{_ORDINALS[place]} {names[box]}" if _ORDINALS[place:] else f"{names[box]} {place + 1}"


def _name(box: Slot) -> str:
    idiom, title = idiom_of(box.first), box.first.title
    if title == "add" and not idiom:
        return "residual"
    return name_of(box) or (idiom.name if idiom else class_of(box) or title)


def _keeps_shape(use: Item) -> bool:
    assert isinstance(use, Block)
    given, result = (next(iter(specs), NO_SPEC) for specs in (use.inputs.values(), use.outputs))
    return given.shape == result.shape
