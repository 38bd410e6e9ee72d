"""Makes the view that a choice leads to."""

import string
import textwrap
from collections import defaultdict
from functools import cache

from modelviz.ir.measure import count_text
from modelviz.ir.overlay import Mark, Tone
from modelviz.ir.specs import NO_SPEC, Spec
from modelviz.passes.records import Block, Fact, Role
from modelviz.passes.regroup import depth_first
from modelviz.passes.vocabulary import is_call, is_end
from modelviz.view.choice import Choice, Part, Sheet, Unfolder, runs_of
from modelviz.view.heat import share_of
from modelviz.view.labels import texts
from modelviz.view.labels.phrases import LONGEST_LINE, LONGEST_TITLE, cut, joined, shape_text
from modelviz.view.labels.variation import Facts, Variation
from modelviz.view.outline import Outline
from modelviz.view.records import Box, Call, Form, Frame, Panel, View
from modelviz.view.slots import Slot
from modelviz.view.stubs import add_stubs
from modelviz.view.wiring import Port, Wiring

SIGNS = {Tone.ADDED: "+ ", Tone.REMOVED: "− ", Tone.CHANGED: "Δ "}
_MOST_CALLS = 4
"""A box with more changes from panel to panel than this counts the blocks of each instead."""
_MOST_NOTES = 4


class Builder:
    def __init__(self, outline: Outline) -> None:
        self.outline, self.unfolder = outline, Unfolder(outline)
        self._own_facts = cache(texts.own_facts)
        self._wirings: dict[object, Wiring] = {}
        self._panels: dict[object, tuple[Panel, Variation]] = {}

    def view(self, choice: Choice) -> View:
        sheets = self.unfolder.sheets(choice)
        called = {
            slot: self.unfolder.called(slot, choice) for s in sheets for slot in s.top.boxes()
        }
        by_pattern = {sheet.pattern: sheet for sheet in sheets}
        order = [sheets[0]]
        for sheet in order:  # Panels are lettered in the order in which a reader meets them.
            met = dict.fromkeys(pattern for slot in sheet.top.boxes() for pattern in called[slot])
            order += [by_pattern[p] for p in met if p >= 0 and by_pattern[p] not in order]
        letters = {s.pattern: n for s, n in zip(order, ["", *string.ascii_lowercase], strict=False)}
        given: dict[str, dict[str, Fact]] = {}
        panels = {}
        for sheet in reversed(sheets):
            calls = {s: [letters.get(p, "") for p in called[s]] for s in sheet.top.boxes()}
            facts = {slot: self._facts(slot, given) for slot in calls}
            key = (
                self._key(sheet),
                letters[sheet.pattern],
                str([*calls.values(), *facts.values()][: len(calls)]),
                tuple(map(tuple, facts.values())),
            )
            if key not in self._panels:
                variation = Variation(sheet.top.slot.uses, facts)
                panel = _PanelMaker(self, sheet, variation, facts, calls).panel(
                    letters[sheet.pattern]
                )
                self._panels[key] = panel, variation
            panels[sheet], variation = self._panels[key]
            given |= variation.given
        view = View([panels[sheet] for sheet in order])
        if self.outline.overlay.shares is not None:
            view.hottest = max((box.heat or 0 for box in view.boxes()), default=0)
        return view

    def wiring(self, sheet: Sheet) -> Wiring:
        if (key := self._key(sheet)) not in self._wirings:
            self._wirings[key] = Wiring(sheet, self.outline)
        return self._wirings[key]

    def _key(self, sheet: Sheet) -> object:
        return tuple((part.slot, part.parts is None) for part in sheet.top.walk())

    def _facts(self, slot: Slot, given: dict[str, dict[str, Fact]]) -> Facts:
        """Its own, and the values of the letters in its panels."""
        facts = dict(self._own_facts(slot))
        rows = [given.get(member.id, {}) for member in slot.members] if given else []
        for name in dict.fromkeys(name for row in rows for name in row):
            known = next(row[name] for row in rows if name in row)
            if name not in facts:
                facts[name] = [row.get(name, known._replace(is_quiet=True)) for row in rows]
        if "C" in facts:
            facts.pop("width", None)
        return facts


class _PanelMaker:
    def __init__(
        self,
        builder: Builder,
        sheet: Sheet,
        variation: Variation,
        facts: dict[Slot, Facts],
        calls: dict[Slot, list[str]],
    ) -> None:
        self.outline, self.sheet, self.wiring = builder.outline, sheet, builder.wiring(sheet)
        self.variation, self.facts, self.calls = variation, facts, calls
        self.given: dict[str, list[Spec]] = defaultdict(list)
        self.results: dict[str, list[Spec]] = defaultdict(list)
        for link in self.wiring.links:
            if link.tone != Tone.REMOVED:
                self.given[link.target] += link.specs[: 1 if link.loop else None]
                self.results[link.source] += link.specs

    def panel(self, letter: str) -> Panel:
        top, gradients = self.sheet.top, self.outline.gradients
        items = [self._item(part) for part in top.parts or ()]
        inlets, outlets = (
            [p for p in self.wiring.ports if p.is_inlet == way] for way in (True, False)
        )
        items = [*map(self._port, inlets), *items, *map(self._port, outlets)]
        title, *lines = self._panel_heading() if letter else self._heading()
        content = Frame(f"panel-{letter}", title, tuple(lines), items=items, uses=top.slot.uses)
        late = {slot.id for slot in top.boxes() if slot.members[0].id in gradients}
        links = [
            link._replace(is_saved=True)
            if link.target in late and link.source not in late and self._is_saved(link.source, late)
            else link
            for link in self.wiring.links
        ]
        panel = Panel(letter, _tidied(content), links)
        add_stubs(panel)
        return panel

    def _is_saved(self, source: str, late: set[str]) -> bool:
        """Whether the forward pass goes on from here, so that the line is not the main one."""
        return any(link.source == source and link.target not in late for link in self.wiring.links)

    def _heading(self) -> list[str]:
        root, overlay = self.outline.root, self.outline.overlay
        count = self.outline.params(root)
        whole = [slot.first for slot in self.sheet.opened[1:2] if slot.level == 0]
        kind = root.type or next((b.type for b in whole if isinstance(b, Block) and is_call(b)), "")
        size = f"{count_text(count)} parameter{'s' * (count > 1)}" * (count > 0)
        facts = joined(
            kind * (kind.lower() != root.title.lower()),
            "" if overlay.mutes else size,  # A diff's notes have the totals of both versions.
            self._active(count),
            ", ".join(f"{name} = {value}" for name, value in root.dimensions.items()),
        )
        return [root.title, facts, *overlay.notes, *textwrap.wrap(root.remark, 64, max_lines=5)]

    def _active(self, count: int) -> str:
        """The parameters that one token meets, if a router leaves some out."""
        idle = 0
        for block in (
            b
            for item in depth_first([self.outline.root])
            if (b := item if isinstance(item, Block) else item.layer)
        ):
            for fact in block.idiom.facts if block.idiom else ():
                idle += (
                    self.outline.params(block) - int(fact.value)
                    if fact.name == "active" and type(fact.value) is int
                    else 0
                )
        return f"{count_text(count - idle)} active" * (0 < idle < count)

    def _panel_heading(self) -> list[str]:
        title, line = texts.panel_heading(self.sheet.top.slot)
        return [title, line, "sizes differ from use to use" * self.variation.omits]

    def _item(self, part: Part) -> Box | Frame:
        slot = part.slot
        item = self._box(slot) if part.parts is None else texts.frame_of(slot)
        if isinstance(item, Frame):
            item.items = [self._item(inner) for inner in part.parts or ()]
        item.uses, item.copies = slot.uses, slot.copies
        mark = self._mark(slot, is_closed=part.parts is None)
        if slot.members[0].id in self.outline.gradients and not mark:
            _make_gradient(item)
        if mark:
            if isinstance(item, Box) and item.form in (Form.SUM, Form.PRODUCT):
                item.title, item.form = slot.first.title, Form.PILL
            item.title, item.tone = SIGNS[mark.tone] + item.title, mark.tone
            item.lines += mark.notes
        return _tidied(item)

    def _box(self, slot: Slot) -> Box:
        said = {name: self.variation.text(slot, name) for name in self.facts[slot]}
        calls, is_in_order = _calls(self.calls[slot][: slot.count])
        box = texts.box_of(slot, said, self.given[slot.id], all(self.calls[slot] or [""]))
        box.covers, box.share = slot.covers, slot.share
        box.calls, box.is_in_order = calls, is_in_order
        box.result = self._result(slot)
        is_new = box.result.shape not in [spec.shape for spec in self.given[slot.id]]
        is_stated = bool(self.sheet.pattern is not None and said.get("width"))
        if is_new and not is_stated and box.form != Form.STUB and self._has_one_shape(slot):
            box.shape = shape_text(box.result)
        overlay = self.outline.overlay
        if overlay.mutes and box.role not in (Role.DATA, Role.ERROR):
            box.role = Role.OP
        if overlay.shares is not None and box.role not in (Role.DATA, Role.ERROR):
            box.heat, text = share_of(box.covers, overlay)
            box.title = joined(box.title, text)
        return box

    def _result(self, slot: Slot) -> Spec:
        """What leaves it; of several things, what the module returns first."""
        leaving, last = self.results[slot.id], slot.members[slot.count - 1]
        if is_end(last) and (not leaving or getattr(last, "layer", None)):
            return NO_SPEC
        returned = (spec for spec in last.outputs if spec in leaving)
        return next(returned, leaving[-1] if leaving else NO_SPEC)

    def _has_one_shape(self, slot: Slot) -> bool:
        lasts = slot.members[slot.count - 1 :: slot.count]
        return len({last.outputs[:1] for last in lasts}) == 1

    def _port(self, port: Port) -> Box:
        outline, uses = self.outline, self.sheet.top.slot.uses
        others = [other for other in self.wiring.ports if other.is_inlet == port.is_inlet]
        block, step = uses[0], outline.steps[port.outside[0]]
        assert isinstance(block, Block)
        title = ""
        if others[1:]:
            names = [name for name, spec in block.inputs.items() if spec == port.spec]
            is_clear = len(names) == 1 and [other.spec for other in others].count(port.spec) == 1
            if port.is_inlet and is_clear and not names[0][-1].isdigit():
                title = names[0].partition(".")[0]
            elif all(is_end(outline.steps[number]) for number in port.outside) and (
                len(uses) == 1 or port is not others[0]
            ):
                title = step.title.partition(".")[0]
        box = Box(port.id, cut(title, LONGEST_TITLE), (), Role.DATA, Form.PORT, result=port.spec)
        box.covers = tuple(name for n in port.outside for name in outline.steps[n].covers)
        shapes = {tuple(use.inputs.values()) for use in uses if isinstance(use, Block)}
        if port.is_inlet and len(shapes) == 1 and (block.inputs or len(uses) == 1):
            box.shape = shape_text(port.spec)
        return box

    def _mark(self, slot: Slot, is_closed: bool) -> Mark | None:
        """Its own mark. A closed box also tells of the marks within it."""
        marks, first = self.outline.overlay.marks, slot.first
        if not marks or not slot.is_in(self.outline.marked):
            return None
        inner = first if isinstance(first, Block) else first.layer
        own = marks.get(first.id)
        if not inner or (own and own.is_whole) or not is_closed:
            return own
        found = [marks.get(item.id) for item in depth_first([inner]) if item is not inner or own]
        if not any(found):
            return None
        if all(mark and mark.is_whole and mark == found[0] for mark in found):
            return found[0]
        told = found if inner is not first else [own]
        notes = dict.fromkeys(note for mark in told if mark for note in mark.notes)
        return Mark(Tone.CHANGED, tuple(notes)[:_MOST_NOTES])


def _calls(letters: list[str]) -> tuple[tuple[Call, ...], bool]:
    """The calls, and whether they are in order."""
    runs = runs_of(letters) if any(letters) else []
    if len(runs) > _MOST_CALLS:
        return tuple(
            Call(letter, letters.count(letter)) for letter in dict.fromkeys(letters)
        ), False
    return tuple(Call(*run) for run in runs), True


def _make_gradient(item: Box | Frame) -> None:
    """Shapes and sizes are told once, on the way forward."""
    if isinstance(item, Box):
        if item.form not in (Form.BOX, Form.CLOSED, Form.PILL) or item.role == Role.ERROR:
            return
        item.shape = ""
    item.title, item.lines = f"∇ {item.title}", ()


def _tidied(item: Box | Frame) -> Box | Frame:
    item.title = cut(item.title, LONGEST_TITLE + 20 * (isinstance(item, Box) and not item.is_named))
    item.lines = tuple(cut(line, 2 * LONGEST_LINE) for line in item.lines if line)
    return item
