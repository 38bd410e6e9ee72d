"""What a figure says of a box that some uses of its panel lack, or have in another form.

If a rule holds in every use, the heading gives it: "residual only where the shape stays".
Otherwise the box says "optional", and the boxes that refer to the panel say which of their blocks
lack it: "first: without expansion".
"""

from collections import Counter

from modelviz.ir.specs import NO_SPEC
from modelviz.passes.records import Block, Item, idiom_of
from modelviz.passes.vocabulary import is_sum
from modelviz.view.choosing.choice import Sheet
from modelviz.view.labels.names import class_of, module_around, name_of
from modelviz.view.labels.phrases import periodic_text
from modelviz.view.outline import Outline
from modelviz.view.slots import Slot

_ORDINALS = ("first", "second", "third", "fourth")


def rule_for(box: Slot, sheet: Sheet) -> str:
    """Empty unless the shapes that enter and leave a use tell whether it has the box."""
    having = {use.id for use in sheet.optional[box]}
    cases = {(use.id in having, keeps_shape(use)) for use in sheet.top.slot.uses}
    for verb, keeps in (("stays", True), ("changes", False)):
        if cases == {(True, keeps), (False, not keeps)}:
            return f"only where the shape {verb}"
    return ""


def odd_uses_note(box: Slot) -> str:
    """As in "differs in every fourth layer", if a closed box holds unlike things in its uses."""
    outline, patterns = box.outline, [box.outline.patterns.of(use) for use in box.uses]
    if not box.children or len(set(patterns)) == 1:
        return ""
    [(usual, _)] = Counter(patterns).most_common(1)
    odd = [place for place, pattern in enumerate(patterns) if pattern != usual]
    return f"differs in {where_text(odd, box.uses, outline)}"


def where_text(places: list[int], uses: list[Item], outline: Outline) -> str:
    """What tells the uses at these places from the others, as in "decoder"."""
    if module := module_around([uses[place] for place in places], uses, outline):
        return module
    order = sorted(range(len(uses)), key=lambda place: outline.span(uses[place]).start)
    chosen = set(places)
    ranks = [rank for rank, place in enumerate(order) if place in chosen]
    return periodic_text(ranks, len(uses)) or "some layers"


def part_name(box: Slot, sheet: Sheet) -> str:
    """As in "expansion", "residual" or "first Conv"."""
    names = {other: _name(other) for other in sheet.top.boxes()}
    alike = [other for other, name in names.items() if name == names[box]]
    if not alike[1:]:
        return names[box]
    place = alike.index(box)
    return f"{_ORDINALS[place]} {names[box]}" if _ORDINALS[place:] else f"{names[box]} {place + 1}"


def _name(box: Slot) -> str:
    if is_sum(box.first):
        return "residual"
    idiom = idiom_of(box.first)
    return name_of(box) or (idiom.name if idiom else class_of(box) or box.first.title)


def keeps_shape(use: Item) -> bool:
    assert isinstance(use, Block)
    given, result = (next(iter(specs), NO_SPEC) for specs in (use.inputs.values(), use.outputs))
    return given.shape == result.shape
