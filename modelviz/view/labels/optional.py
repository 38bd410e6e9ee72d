"""What a figure says of a box that some uses of its panel lack, or have in another form.

If a rule holds in every use, the heading gives it: "residual only where the shape stays".
Otherwise the box says "optional", and the boxes that refer to the panel say which of their blocks
lack it: "first: without expansion".
"""

from collections import Counter

from modelviz.ir.graph import Edge
from modelviz.ir.measure import weights_of
from modelviz.passes.records import Item, Role, idiom_of
from modelviz.passes.vocabulary import is_sum
from modelviz.view.choosing.choice import Sheet
from modelviz.view.kinds import is_sublayer, kind_of
from modelviz.view.labels.names import class_of, module_around, name_of, noun_for
from modelviz.view.labels.phrases import series_phrase
from modelviz.view.labels.where import keeps_shape, where_of
from modelviz.view.slots import Slot

_ORDINALS = ("first", "second", "third", "fourth")


def rule_for(box: Slot, sheet: Sheet) -> str:
    """Empty unless the shapes that enter and leave a use tell whether it has the box. For a
    dropout in a block with no sum, that would be by chance."""
    having = {use.id for use in sheet.optional[box]}
    is_random = (idiom := idiom_of(box.first)) and idiom.role == Role.RANDOM
    if is_random and not any(is_sum(other.first) for other in sheet.top.boxes()):
        return ""
    cases = {(use.id in having, keeps_shape(use)) for use in sheet.top.slot.uses}
    for verb, keeps in (("stays", True), ("changes", False)):
        if cases == {(True, keeps), (False, not keeps)}:
            return f"only where the shape {verb}"
    return ""


def lacking_by_rule(box: Slot, sheet: Sheet) -> set[str]:
    """The uses that lack the whole shortcut on which the box lies, as the heading's rule says."""
    shortcut = _shortcut(sheet)
    if box not in shortcut or not any(rule_for(other, sheet) for other in shortcut):
        return set()
    having = {use.id for other in shortcut for use in sheet.optional[other]}
    return {use.id for use in sheet.top.slot.uses} - having


def is_told_by_a_word(box: Slot, sheet: Sheet) -> bool:
    """Whether just the uses that have the box say so themselves, as an attention says "rotary"."""
    having, layer = {use.id for use in sheet.optional[box]}, idiom_of(box.first)
    word = layer and layer.name.partition(" ")[0]

    def says_it(use: Item) -> bool:
        facts = idiom.facts if (idiom := idiom_of(use)) else ()
        return any(fact.form == word and not fact.is_quiet for fact in facts)

    return all(says_it(use) == (use.id in having) for use in sheet.top.slot.uses)


def goes_with_sublayer(box: Slot, sheet: Sheet) -> bool:
    """Whether it is the norm or the sum of an attention or an MLP that the same uses lack."""
    is_minor = is_sum(box.first) or ((idiom := idiom_of(box.first)) and idiom.role == Role.NORM)
    return bool(is_minor and _sublayer_with(box, sheet))


def _sublayer_with(box: Slot, sheet: Sheet) -> Slot | None:
    """The last attention or MLP up to the box that the same uses have, or else the next."""
    having, start = [use.id for use in sheet.optional[box]], box.outline.span(box.first).start
    others = (slot for slot, uses in sheet.optional.items() if [use.id for use in uses] == having)
    places = {slot: box.outline.span(slot.first).start for slot in others if is_sublayer(slot)}
    return min(places, key=lambda s: (places[s] > start, abs(places[s] - start)), default=None)


def optional_note(box: Slot, sheet: Sheet) -> str:
    """As in "optional, not in layers.3", if one module holds the uses that lack the box."""
    having, uses = {use.id for use in sheet.optional[box]}, sheet.top.slot.uses
    lacking = [use for use in uses if use.id not in having]
    module = module_around(lacking, uses, box.outline)
    if _is_first(lacking, sheet) and (uses[2:] or not module):
        return f"optional, not in the first {noun_for(box)}"
    return f"optional, not in {module}" if module else "optional"


def lacks_only_first(box: Slot, sheet: Sheet) -> bool:
    """Whether its own note says all: that the first use lacks this norm or dropout."""
    having, idiom = {use.id for use in sheet.optional[box]}, idiom_of(box.first)
    lacking = [use for use in sheet.top.slot.uses if use.id not in having]
    return bool(idiom and idiom.role in (Role.NORM, Role.RANDOM)) and _is_first(lacking, sheet)


def _is_first(some: list[Item], sheet: Sheet) -> bool:
    """Whether they are one use, before which no block of its kind runs."""
    if some[1:]:
        return False
    outline, kind = sheet.top.slot.outline, kind_of(some[0])
    others = (block for block in outline.root.walk() if kind_of(block) == kind)
    starts = (outline.span(block).start for block in (*others, *sheet.top.slot.uses))
    return outline.span(some[0]).start == min(starts)


def some_uses_note(having: list[Item], top: Slot) -> str:
    """As in "only in self_attn" or "not in decoder's self_attn", whichever is shorter."""
    ids, uses = {use.id for use in having}, top.uses
    notes = []
    for start, has in (("only", True), ("not", False)):
        where = where_of([n for n, use in enumerate(uses) if (use.id in ids) == has], uses, top)
        notes += [f"{start} {where.text}"] * where.is_exact
    return min(notes, key=len, default="optional")


def odd_uses_note(box: Slot) -> str:
    """As in "differs in every fourth layer", if a closed box holds unlike things in its uses."""
    outline, uses = box.outline, box.members if box.depths else box.uses
    patterns = [*map(outline.patterns.of, uses)]
    if not box.children or len(set(patterns)) == 1:
        return ""
    [(usual, count)] = Counter(patterns).most_common(1)
    if count == 1 and patterns[2:]:
        return f"differs from {noun_for(box)} to {noun_for(box)}"
    odd = [place for place, pattern in enumerate(patterns) if pattern != usual]
    return f"differs {where_of(odd, uses, box).text}"


def part_name(box: Slot, sheet: Sheet) -> str:
    """As in "expansion", "residual", "Conv 1×1" or "first GELU"."""
    if _is_on_shortcut(box, sheet):
        layers = _shortcut(sheet)
        is_whole = len(sheet.optional[box]) == max(len(sheet.optional[other]) for other in layers)
        if (name := name_of(box)) not in ("", "shortcut"):  # A block without it has a plain one.
            return name
        is_projection = is_whole and any(weights_of(o.first) for o in layers)
        return "projection shortcut" if is_projection else f"{_name(box)} in shortcut"
    if is_sum(box.first) and (sublayer := _sublayer_with(box, sheet)):
        return f"{_name(sublayer)} with its residual"
    names = {other: _name(other) for other in sheet.top.boxes()}
    alike = [other for other, name in names.items() if name == names[box]]
    if all(sheet.optional.get(other) == sheet.optional.get(box) for other in alike):
        return names[box]  # There is no other, or a use lacks all or none.
    kernels = [_kernel(other) for other in alike]
    if (kernel := _kernel(box)) and kernels.count(kernel) == 1:
        return f"{names[box]} {kernel}"
    place = alike.index(box)
    return f"{_ORDINALS[place]} {names[box]}" if _ORDINALS[place:] else f"{names[box]} {place + 1}"


def _shortcut(sheet: Sheet) -> list[Slot]:
    return [box for box in sheet.optional if _is_on_shortcut(box, sheet)]


def _is_on_shortcut(box: Slot, sheet: Sheet) -> bool:
    """Whether it is one of a few optional layers that lead from the block's input to a sum."""
    outline = box.outline
    layers = {outline.span(s.first).start for s in sheet.optional if not is_sum(s.first)}

    def beyond(edges: list[list[tuple[int, Edge]]]) -> list[int]:
        """The first steps in one direction that are not optional."""
        ends = [outline.span(box.first).start]
        for _ in layers:
            if len(ends) == 1 and ends[0] in layers:
                ends = [*{end for end, _ in edges[ends[0]]}]
        return ends

    span = outline.span(sheet.top.slot.first)
    sources, readers = beyond(outline.entering), beyond(outline.leaving)
    is_added = len(readers) == 1 and readers[0] in span and is_sum(outline.steps[readers[0]])
    return is_added and not any(source in span for source in sources)


def _kernel(box: Slot) -> str:
    """As in "1×1", if all its uses have the same."""
    facts = (fact for idiom in filter(None, map(idiom_of, box.uses)) for fact in idiom.facts)
    texts = {series_phrase([fact]).text for fact in facts if fact.name == "kernel"}
    return texts.pop() if len(texts) == 1 else ""


def _name(box: Slot) -> str:
    if is_sum(box.first):
        return "residual"
    idiom = idiom_of(box.first)
    title = "scale" if box.first.title in ("mul", "div") and box.first.settings else box.first.title
    return name_of(box) or (idiom.name if idiom else class_of(box) or title)
