"""Makes the view that a choice leads to."""

from functools import cache, partial
from itertools import chain

from modelviz.passes.records import Fact, Item
from modelviz.view.building.panels import make_panel
from modelviz.view.choosing.choice import Choice, Sheet, Unfolder
from modelviz.view.edits.ports import shown_ports
from modelviz.view.kinds import kind_of
from modelviz.view.labels.alternatives import alternatives_box, kind_name
from modelviz.view.labels.calls import Calls, calls_of, either_of, held_calls
from modelviz.view.labels.facts import own_facts
from modelviz.view.labels.headings import figure_heading, footnote, panel_heading
from modelviz.view.labels.legend import legend_of
from modelviz.view.labels.stand_ins import contexts_in
from modelviz.view.labels.variation import Variation, with_given
from modelviz.view.labels.widths import Widths
from modelviz.view.outline import Outline
from modelviz.view.records import Panel, View
from modelviz.view.size_limit import check_sheets
from modelviz.view.slots import Slot

_LETTERS = ["", *"abcdefghijklmnopqrstuvwxyz"]


class Builder:
    """It gives the same `Panel` again for what has not changed, so that its layout is kept too."""

    def __init__(self, outline: Outline, is_limited: bool = False) -> None:
        """If it `is_limited`, a final view that is too large to lay out is refused."""
        self._is_limited = is_limited
        self.outline, self.unfolder = outline, Unfolder(outline)
        self._own_facts = cache(own_facts)
        self._heading = cache(lambda *opened: figure_heading(opened, outline))
        self._footnote = footnote(outline)
        self._sheets: dict[object, list[Sheet]] = {}
        self._panels: dict[object, Panel] = {}
        self.view = cache(self._view)

    def sheets(self, choice: Choice) -> list[Sheet]:
        """The overview and the panels, each after all that use it."""
        sheets = self.unfolder.sheets(choice)
        if len({kind_of(sheet.top.slot.first) for sheet in sheets[1:]}) == len(sheets) - 1:
            return sheets
        from modelviz.view.building.families import with_families

        key = choice.listed, choice.many_forms, *map(_parts, sheets)
        if key not in self._sheets:
            called = partial(self.unfolder.called, choice=choice)
            self._sheets[key] = with_families(sheets, called, choice.many_forms)
        return self._sheets[key]

    def _view(self, choice: Choice) -> View:
        sheets = self.sheets(choice)
        heads = {variant: sheet.pattern for sheet in sheets for variant in sheet.variants}
        called = {
            slot: [heads.get(p, p) for p in self.unfolder.called(slot, choice)]
            for sheet in sheets
            for slot in sheet.top.boxes()
        }
        order = _in_reading_order(sheets, called)
        if choice.order:
            places = {pattern: place for place, pattern in enumerate((None, *choice.order))}
            order.sort(key=lambda sheet: places.get(sheet.pattern, len(places)))
        letters = dict(zip([sheet.pattern for sheet in order], _LETTERS, strict=False))
        variations, panels, contexts = self._variations(sheets, choice), [], frozenset[str]()
        for sheet in order:
            calls = {
                slot: self._calls(slot, [letters.get(p, "") for p in called[slot]], choice)
                for slot in sheet.top.boxes()
            }
            heading, letter = self._heading_of(sheet, sheets[1:]), letters[sheet.pattern]
            panels.append(self._panel(sheet, letter, heading, variations[sheet], calls, contexts))
            contexts = contexts if letter else contexts_in(panels[0])
        view = View(panels, has_title=self.outline.wishes.prints.title, footnote=self._footnote)
        if self.outline.overlay.shares is not None:
            view.hottest = max((box.heat or 0 for box in view.boxes()), default=0)
        view.legend = legend_of(view) if self.outline.wishes.prints.legend else []
        return view

    def final_view(self, choice: Choice) -> View:
        """The view, with the edits that it leaves out of sight."""
        if self._is_limited:
            check_sheets(self.unfolder.sheets(choice))
        view, targets = self.view(choice), self.outline.wishes.edited.targets
        sheets = self.unfolder.sheets(choice) if targets else []
        slots = [part.slot for sheet in sheets for part in sheet.top.walk()]
        slots += (slot for sheet in sheets for slot in sheet.opened)
        seen = {use.id for slot in slots for use in chain(*slot.stands_for, slot.members)}
        seen |= shown_ports(view, self.outline.wishes.edited.ports)
        view.unseen = [place for place, names in targets.items() if seen.isdisjoint(names)]
        return view

    def _heading_of(self, sheet: Sheet, panels: list[Sheet]) -> list[str]:
        if sheet.pattern is None:
            return self._heading(*sheet.opened[1:2])
        return panel_heading(sheet, panels)

    def _panel(
        self,
        sheet: Sheet,
        letter: str,
        heading: list[str],
        variation: Variation,
        calls: dict[Slot, Calls],
        contexts: frozenset[str],
    ) -> Panel:
        heading = [*heading, *variation.legend, "sizes differ from use to use" * variation.omits]
        said = [*variation.phrases.values(), *(b.lines for b in variation.alternatives.values())]
        key = _parts(sheet), letter, contexts, str([heading, *calls.values(), *said])
        if key not in self._panels:
            self._panels[key] = make_panel(sheet, letter, heading, variation, calls, contexts)
        return self._panels[key]

    def _calls(self, slot: Slot, letters: list[str], choice: Choice) -> Calls:
        """`letters` are those of its callees in all its uses."""
        own = letters[: len(letters) * slot.copies // len(slot.uses)]
        if choice.listed and slot.key in choice.listed:
            return held_calls(own, self.unfolder.callees(slot, choice), slot.first.title)
        if len(own) == 1 < len(set(letters)):
            by_use = dict(zip((use.id for use in slot.members), letters, strict=True))
            kinds = slot.alternatives or [slot]
            return either_of([(by_use[use.id], kind_name(k)) for k in kinds for use in k.members])
        return calls_of(own)

    def _variations(self, sheets: list[Sheet], choice: Choice) -> dict[Sheet, Variation]:
        """Letters for widths go from a panel to those within it, and their values the other way."""
        outer: dict[str, dict[str, int]] = {}
        callees = {s: self.unfolder.callees(s, choice) for x in sheets for s in x.top.boxes()}
        widths = {}
        for sheet in sheets:
            top, boxes = sheet.top.slot, [box for box in sheet.top.boxes() if not box.alternatives]
            own = {slot: some for slot in boxes if (some := self._own_facts(slot).get("width"))}
            found = widths[sheet] = Widths(sheet, own, outer)
            values = {use.id: found.values(place) for place, use in enumerate(top.uses)}
            for slot in boxes if found.differ else ():
                own_values = [values[use.id] for use in sheet.uses_with(slot)]
                rows = _by_use(slot, callees[slot], len(own_values))
                outer |= {m.id: n for n, row in zip(own_values, rows, strict=True) for m in row}
        given: dict[str, dict[str, Fact]] = {}
        common: dict[str, dict[str, Fact]] = {}
        variations = {}
        for sheet in reversed(sheets):
            facts = {
                s: with_given(
                    self._own_facts(s), callees[s], len(sheet.uses_with(s)), given, common
                )
                for s in sheet.top.boxes()
                if not s.alternatives
            }
            mixed = (slot for slot in sheet.top.boxes() if slot.alternatives)
            alternatives = {slot: alternatives_box(slot, given, common) for slot in mixed}
            variations[sheet] = Variation(sheet, facts, widths[sheet], alternatives)
            given |= variations[sheet].given
            common |= {use.id: variations[sheet].common for use in sheet.top.slot.uses}
        return variations


def _by_use(slot: Slot, callees: list[Item], count: int) -> list[list[Item]]:
    """All the blocks that a box holds, in each of so many uses of its panel."""
    if slot.depths:
        return slot.rows
    each = len(callees) // count
    return [callees[place * each : (place + 1) * each] for place in range(count)]


def _parts(sheet: Sheet) -> tuple[tuple[Slot, bool], ...]:
    return tuple([(part.slot, part.parts is None) for part in sheet.top.walk()])


def _in_reading_order(sheets: list[Sheet], called: dict[Slot, list]) -> list[Sheet]:
    """Panels are lettered in the order in which a reader meets them."""
    by_pattern, order = {sheet.pattern: sheet for sheet in sheets}, [sheets[0]]
    for sheet in order:
        met = dict.fromkeys(pattern for slot in sheet.top.boxes() for pattern in called[slot])
        order += [by_pattern[p] for p in met if p >= 0 and by_pattern[p] not in order]
    return order
