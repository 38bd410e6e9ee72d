"""Makes the boxes, frames and links of one panel."""

from collections import defaultdict
from collections.abc import Set
from typing import TypeVar

from modelviz.ir.overlay import Tone
from modelviz.ir.specs import NO_SPEC, Spec
from modelviz.passes.records import Block, Group, Item, Role, Step
from modelviz.passes.vocabulary import is_backward, is_end
from modelviz.view.choice import Part, Sheet
from modelviz.view.heat import share_of
from modelviz.view.labels import texts
from modelviz.view.labels.marks import add_marks
from modelviz.view.labels.phrases import (
    LONGEST_LINE,
    LONGEST_TITLE,
    cut,
    joined,
    runs_of,
    shape_text,
)
from modelviz.view.labels.variation import Variation
from modelviz.view.records import Box, Call, Calling, Form, Frame, Link, Panel
from modelviz.view.slots import Slot
from modelviz.view.stubs import add_stubs
from modelviz.view.wiring import Port, Wiring

ItemT = TypeVar("ItemT", Box, Frame)

_MOST_CALLS = 4
"""A box with more changes from panel to panel than this counts the blocks of each instead."""


def make_panel(
    sheet: Sheet,
    letter: str,
    heading: list[str],
    variation: Variation,
    calls: dict[Slot, list[str]],
    listed: Set[Slot],
) -> Panel:
    """`calls` has, for each box, the letter of the panel of each of its members; or if the box
    is `listed`, of each block that it holds."""
    maker, top = _Maker(sheet, variation, calls, listed), sheet.top
    ports = maker.wiring.ports
    items = [
        *(maker.port(port) for port in ports if port.is_inlet),
        *map(maker.item, top.parts or ()),
        *(maker.port(port) for port in ports if not port.is_inlet),
    ]
    title, *lines = heading
    content = Frame(f"panel-{letter}", title, tuple(lines), items=items, uses=top.slot.uses)
    panel = Panel(letter, _shortened(content), maker.links())
    add_stubs(panel)
    return panel


class _Maker:
    def __init__(
        self, sheet: Sheet, variation: Variation, calls: dict[Slot, list[str]], listed: Set[Slot]
    ) -> None:
        self.sheet, self.variation, self.calls, self.listed = sheet, variation, calls, listed
        self.outline = sheet.top.slot.outline
        self.wiring = Wiring(sheet, self.outline)
        self.given: dict[str, list[Spec]] = defaultdict(list)
        self.results: dict[str, list[Spec]] = defaultdict(list)
        for link in self.wiring.links:
            if link.tone != Tone.REMOVED:
                self.given[link.target] += link.specs[: 1 if link.loop else None]
                self.results[link.source] += link.specs

    def links(self) -> list[Link]:
        """A line into the backward pass is a saved activation if the forward pass goes on too."""
        links, gradients = self.wiring.links, self.outline.gradients
        late = {slot.id for slot in self.sheet.top.boxes() if _is_late(slot.members[0], gradients)}
        ends = {slot.id for slot in self.sheet.top.boxes() if is_end(slot.first)}
        going_on = {link.source for link in links if link.target not in late | ends} - late
        return [k._replace(is_saved=k.target in late and k.source in going_on) for k in links]

    def item(self, part: Part) -> Box | Frame:
        if part.parts is None:
            return self._finished(self._box(part.slot), part.slot)
        frame = texts.frame_of(part.slot)
        frame.items = [*map(self.item, part.parts)]
        return self._finished(frame, part.slot)

    def port(self, port: Port) -> Box:
        uses, steps = self.sheet.top.slot.uses, self.outline.steps
        title = cut(self._port_name(port), LONGEST_TITLE)
        box = Box(port.id, title, (), Role.DATA, Form.PORT, result=port.spec)
        box.covers = tuple(name for number in port.outside for name in steps[number].covers)
        shapes = {tuple(use.inputs.values()) for use in uses if isinstance(use, Block)}
        if port.is_inlet and len(shapes) == 1 and (shapes != {()} or len(uses) == 1):
            box.shape = shape_text(port.spec)
        return box

    def _port_name(self, port: Port) -> str:
        """One of several has the name of its argument, or of the input or output at its end."""
        others = [other for other in self.wiring.ports if other.is_inlet == port.is_inlet]
        block, ends = self.sheet.top.slot.first, [self.outline.steps[n] for n in port.outside]
        assert isinstance(block, Block)
        if not others[1:]:
            return ""
        names = [name for name, spec in block.inputs.items() if spec == port.spec]
        is_clear = len(names) == 1 and [other.spec for other in others].count(port.spec) == 1
        if port.is_inlet and is_clear and not names[0][-1].isdigit():
            return names[0].partition(".")[0]
        is_same_in_all = port is not others[0] or not self.sheet.top.slot.uses[1:]
        if is_same_in_all and all(map(is_end, ends)):
            return ends[0].title.partition(".")[0]
        uses = self.sheet.top.slot.uses
        readers = {n for n, _ in self.outline.leaving[port.outside[0]]}
        spans = map(self.outline.span, uses)
        is_common = len(uses) > 1 and all(any(n in span for n in readers) for span in spans)
        return texts.short_title(ends[0]) if port.is_inlet and is_common and ends[0].layer else ""

    def _finished(self, item: ItemT, slot: Slot) -> ItemT:
        item.uses, item.copies = slot.uses, slot.copies
        add_marks(item, slot)
        return _shortened(item)

    def _box(self, slot: Slot) -> Box:
        said, letters = self.variation.phrases[slot], self.calls[slot]
        own = letters[: len(letters) * slot.copies // len(slot.uses)]
        calls, calling = _calls(own, slot in self.listed)
        has_panel = any(own) if calling == Calling.HELD else all(own or [""])
        box = texts.box_of(slot, said, self.given[slot.id], calling if has_panel else None)
        box.covers, box.share, box.result = slot.covers, slot.share, self._result(slot)
        box.calls, box.calling = calls, calling
        is_new = box.result.shape not in [spec.shape for spec in self.given[slot.id]]
        is_told = self.sheet.pattern is not None and ("width" in said or "heads" in said)
        lasts = slot.members[slot.count - 1 :: slot.count]
        is_one_shape = len({last.outputs[:1] for last in lasts}) == 1
        if is_new and is_one_shape and not is_told and box.form != Form.STUB:
            box.shape = shape_text(box.result)
        overlay = self.outline.overlay
        if overlay.mutes and box.role not in (Role.DATA, Role.ERROR):
            box.role = Role.OP
        if overlay.shares is not None and box.role not in (Role.DATA, Role.ERROR):
            box.heat, text = share_of(box.covers, overlay)
            box.title = joined(box.title, text)
        return box

    def _result(self, slot: Slot) -> Spec:
        """What leaves it; of several things, the first that the module returns."""
        leaving, last = self.results[slot.id], slot.members[slot.count - 1]
        if (
            isinstance(last, Block)
            and last.kind == Group.RANGE
            and is_end(self.outline.items(last)[0])
        ):
            return NO_SPEC
        if is_end(last) and (not leaving or isinstance(last, Block) or last.layer):
            return NO_SPEC
        if self.outline.is_phase(last.layer if isinstance(last, Step) and last.layer else last):
            return NO_SPEC if len(set(leaving)) != 1 else leaving[0]
        returned = [spec for spec in last.outputs if spec.shape in [k.shape for k in leaving]]
        if isinstance(last, Block):  # It may have reshaped that, or stacked it in a scan.
            returned += (s for s in last.outputs if any(_is_form_of(s, k) for k in leaving))
            leaving = [] if any(block.repeat > 1 for block in last.walk()) else leaving
        return next(iter([*returned, *leaving[-1:]]), NO_SPEC)


def _is_late(item: Item, gradients: Set[str]) -> bool:
    layer = item.layer if isinstance(item, Step) else item
    return item.id in gradients or (layer is not None and is_backward(layer))


def _is_form_of(spec: Spec, inner: Spec) -> bool:
    return spec.size == inner.size or spec.shape[1:] == inner.shape


def _calls(letters: list[str], are_held: bool) -> tuple[tuple[Call, ...], Calling]:
    runs = runs_of(letters) if any(letters) else []
    if not runs or (len(runs) <= _MOST_CALLS and not are_held):
        return tuple(Call(*run) for run in runs), Calling.IN_ORDER
    counts = tuple(
        Call(letter, letters.count(letter))
        for letter in sorted(set(letters), key=lambda k: (not k, k))
    )
    return counts, Calling.HELD if are_held else Calling.COUNTED


def _shortened(item: ItemT) -> ItemT:
    is_phrase = isinstance(item, Box) and not item.is_named
    item.title = cut(item.title, LONGEST_LINE if is_phrase else LONGEST_TITLE)
    item.lines = tuple(cut(line, 2 * LONGEST_LINE) for line in item.lines if line)
    return item
