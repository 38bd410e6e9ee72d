"""Makes the boxes, frames and links of one panel."""

from collections import Counter, defaultdict
from collections.abc import Set
from typing import TypeVar

from modelviz.ir.specs import Spec
from modelviz.passes.records import Group, Role, idiom_of
from modelviz.passes.vocabulary import is_end
from modelviz.view.building.stubs import add_stubs
from modelviz.view.building.wiring import Wiring
from modelviz.view.choosing.choice import Part, Sheet
from modelviz.view.heat import share_of
from modelviz.view.labels import texts
from modelviz.view.labels.bundles import show_bundles
from modelviz.view.labels.calls import Calls
from modelviz.view.labels.constants import constants_note
from modelviz.view.labels.learning import is_left_out, learning_note
from modelviz.view.labels.marks import add_marks
from modelviz.view.labels.meetings import mark_meetings
from modelviz.view.labels.names import with_stage
from modelviz.view.labels.operands import (
    name_handed_states,
    name_indices,
    name_initial_states,
    name_operands,
    name_routings,
    name_subtractions,
    part_last_states,
)
from modelviz.view.labels.optional import odd_uses_note
from modelviz.view.labels.phrases import (
    LONGEST_LINE,
    LONGEST_TITLE,
    cut,
    joined,
)
from modelviz.view.labels.ports import as_given, port_box
from modelviz.view.labels.range_texts import listed_layers
from modelviz.view.labels.shapes import (
    changing_layouts,
    concat_title,
    handed_on,
    joined_copies,
    remarks,
    result_of,
    shape_after,
)
from modelviz.view.labels.sharding import sharding_note
from modelviz.view.labels.short_titles import short_title
from modelviz.view.labels.variation import Variation
from modelviz.view.overlay import Tone
from modelviz.view.records import SMALL_FORMS, Box, Calling, Form, Frame, FrameForm, Link, Panel
from modelviz.view.slots import Slot

ItemT = TypeVar("ItemT", Box, Frame)


def make_panel(
    sheet: Sheet,
    letter: str,
    heading: list[str],
    variation: Variation,
    calls: dict[Slot, Calls],
    contexts: Set[str],
) -> Panel:
    maker, top = _Maker(sheet, variation, calls), sheet.top
    ports = [as_given(port, maker.wiring.ports, top.slot) for port in maker.wiring.ports]
    items = [
        *(port_box(port, ports, top.slot, contexts) for port in ports if port.is_inlet),
        *(maker.item(part, top.slot) for part in top.parts or ()),
        *(port_box(port, ports, top.slot, contexts) for port in ports if not port.is_inlet),
    ]
    title, *lines = heading
    content = Frame(f"panel-{letter}", title, tuple(lines), items=items, uses=top.slot.uses)
    panel = Panel(letter, _touched(content, top.slot, bool(letter)), maker.links())
    mark_meetings(panel)
    name_operands(panel)
    name_subtractions(panel, top.slot.outline, maker.wiring.origins)
    name_routings(panel)
    name_indices(panel)
    name_initial_states(panel)
    name_handed_states(panel)
    part_last_states(panel)
    _explain_loops(panel)
    add_stubs(panel, top.slot.outline, maker.inner_source)
    if not (letter or top.slot.outline.wishes.is_literal):
        show_bundles(panel, top.slot.outline.wishes.prints.shapes)
    if top.slot.outline.lit:
        _fade_lines(panel)
    for box in () if top.slot.outline.wishes.prints.shapes else panel.content.boxes():
        box.shape = ""
    return panel


class _Maker:
    def __init__(self, sheet: Sheet, variation: Variation, calls: dict[Slot, Calls]) -> None:
        self.sheet, self.variation, self.calls = sheet, variation, calls
        self.outline = sheet.top.slot.outline
        self.wiring = Wiring(sheet, self.outline)
        self.given: dict[str, list[Spec]] = defaultdict(list)
        self.data: dict[str, list[Spec]] = defaultdict(list)
        """What a box is given, but for weights and constants, whose shapes are not written."""
        self.results: dict[str, list[Spec]] = defaultdict(list)
        self._lines_into = Counter(link.target for link in self.wiring.links)
        ends = {slot.id for slot in sheet.top.boxes() if is_end(slot.first)}
        links = [link for link in self.wiring.links if link.tone != Tone.REMOVED]
        going_on = {link.source for link in links if link.target not in ends and not link.loop}
        self._handed = {slot.id: handed_on(slot) for slot in sheet.top.boxes()}
        tables = {slot.id for slot in sheet.top.boxes() if not self._lines_into[slot.id]} - ends
        for link in links:
            spec = self._handed.get(link.source)
            specs = (spec,) if spec else link.specs[: 1 if link.loop else None]
            self.given[link.target] += specs
            if link.source not in tables:
                self.data[link.target] += specs
            is_aside = link.target in ends and link.source in going_on
            if not is_aside:  # A box's shape is written beside the line that goes on.
                self.results[link.source] += link.specs

    def links(self) -> list[Link]:
        """A line into the backward pass is a saved activation if the forward pass goes on too."""
        links, is_late = self.wiring.links, self.outline.is_late
        late = {slot.id for slot in self.sheet.top.boxes() if is_late(slot.members[0])}
        ends = {slot.id for slot in self.sheet.top.boxes() if is_end(slot.first)}
        going_on = {link.source for link in links if link.target not in late | ends} - late
        idioms = ((slot.id, idiom_of(slot.first)) for slot in self.sheet.top.boxes() if late)
        # These keep their indices or their mask, and not what they hand on.
        keep_others = {
            k for k, idiom in idioms if idiom and idiom.role in (Role.EMBEDDING, Role.RANDOM)
        }

        def finished(link: Link) -> Link:
            values = link.values
            if link.source not in going_on:  # One output may be the transpose of another.
                values |= {link.target}
            is_saved = link.target in late and link.source in going_on
            values = frozenset({"saved"}) if is_saved and link.source in keep_others else values
            return link._replace(values=values, is_saved=is_saved)

        return [*map(finished, links)]

    def inner_source(self, link: Link) -> str:
        """The layers that it comes from, if its source is a range that lists them by name."""
        slot = next((slot for slot in self.sheet.top.boxes() if slot.id == link.source), None)
        if slot is None:  # It comes from a port.
            return ""
        origins = self.wiring.origins[link[:2]]
        if slot.first.kind == Group.RANGE and all(map(is_end, slot.steps)):
            return ", ".join(self.outline.steps[number].title for number in sorted(origins))
        givers = [k for k in listed_layers(slot) if origins & {*self.outline.span(k)}]
        is_all = origins <= {number for item in givers for number in self.outline.span(item)}
        return ", ".join(short_title(item, self.outline) for item in givers) * is_all

    def item(self, part: Part, around: Slot) -> Box | Frame:
        if part.parts is None:
            return self._finished(self._box(part.slot, around), part.slot, around)
        frame = texts.frame_of(part.slot)
        frame.items = [self.item(inner, part.slot) for inner in part.parts]
        return self._finished(frame, part.slot, around)

    def _finished(self, item: ItemT, slot: Slot, around: Slot) -> ItemT:
        item.uses, item.copies = slot.uses, slot.copies
        if note := learning_note(slot, around):
            first, *rest = item.lines or ("",)
            item.lines = joined(first, note), *rest
        item.lines += (sharding_note(slot, around, isinstance(item, Box)),)
        add_marks(item, slot)
        return _touched(item, slot, True)

    def _is_last_optional(self, slot: Slot) -> bool:
        """Whether some uses lack it, and have a box that reads it."""
        optional = {other.id for other in self.sheet.optional}
        readers = (link.target for link in self.wiring.links if link.source == slot.id)
        return slot.id in optional and not optional.issuperset(readers)

    def _box(self, slot: Slot, around: Slot) -> Box:
        said, given, calls = self.variation.phrases[slot], self.given[slot.id], self.calls[slot]
        box = self.variation.alternatives.get(slot) or texts.box_of(slot, said, given, calls)
        box.covers, box.share, (box.calls, box.calling) = slot.covers, slot.share, calls
        box.title = with_stage(slot, around, box.title)
        box.result = result_of(slot, self.results[slot.id])
        if box.form != Form.STUB:
            box.shape = shape_after(slot, box.result, self.data[slot.id], said, self.sheet.top.slot)
        if self._is_last_optional(slot):  # In a use without it, another shape goes on.
            box.shape = ""
        box.lines += (
            *remarks(slot, given),
            changing_layouts(slot),
            joined_copies(slot),
            self.variation.notes.get(slot, ""),
        )
        is_told = slot.alternatives or (calls.say_all and calls.calling != Calling.EITHER)
        if self.sheet.variants and not is_told:
            box.lines += (odd_uses_note(slot),)
        if not calls.say_all:
            box.lines += (constants_note(slot),)
        if box.title == "concat" and self.sheet.pattern is None:
            is_bundle = len(given) > 1 == self._lines_into[slot.id]
            box.title = concat_title(slot, box.result, is_bundle)
        overlay = self.outline.overlay
        is_plain = overlay.is_diff or is_left_out(slot, around)
        if is_plain and box.role not in (Role.DATA, Role.ERROR):
            box.role = Role.OP
        if overlay.shares is not None and box.role not in (Role.DATA, Role.ERROR):
            box.heat, text = share_of([n for step in slot.steps for n in step.covers], overlay)
            box.title = joined(box.title, text)
        return box


def _touched(item: ItemT, slot: Slot, may_fade: bool) -> ItemT:
    """With the user's edits, and with all other text cut short. A panel leaves the note to the
    boxes that refer to it."""
    outline, item.touch = slot.outline, slot.touch
    is_phrase = isinstance(item, Box) and not item.is_named
    if not item.touch.name:
        item.title = cut(item.title, 2 * LONGEST_LINE if is_phrase else LONGEST_TITLE)
    notes = item.touch.note.splitlines() if item.id == slot.id else []
    item.lines = tuple([cut(line, 2 * LONGEST_LINE) for line in item.lines if line] + notes)
    if outline.lit and may_fade:
        item.is_faded = all(outline.lit.isdisjoint(outline.span(use)) for use in slot.uses)
    return item


def _explain_loops(panel: Panel) -> None:
    looped = {link.loop for link in panel.links if not link.is_implied}
    for frame in (frame for frame in panel.content.frames() if frame.id in looped):
        frame.lines += (f"dashed: next {'copy' if frame.form == FrameForm.COPIES else 'step'}",)


def _fade_lines(panel: Panel) -> None:
    """A line stays as it is if a box at either end does. Ports and stand-ins follow their lines."""
    boxes = {box.id: box for box in panel.content.boxes()}
    small = {name for name, box in boxes.items() if box.form in SMALL_FORMS}
    lit = {k for k, box in boxes.items() if box.touch.highlight or not (box.is_faded or k in small)}
    panel.links = [link._replace(is_faded=lit.isdisjoint(link[:2])) for link in panel.links]
    near = {end for link in panel.links if not link.is_faded for end in link[:2]}
    for name in small:
        boxes[name].is_faded = name not in near
