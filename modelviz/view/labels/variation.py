"""What differs between the uses of a panel, and how the figure says so.

The panel has a letter in the place of each number that differs, and each box that refers to the
panel gives its own values:

    in the panel    Conv k×k, C, stride s
    in a box        3×3, C = 128, s = 2
"""

from collections import defaultdict
from collections.abc import Mapping

from modelviz.passes.matching.search import word
from modelviz.passes.records import Fact, Item
from modelviz.view.choosing.choice import Sheet
from modelviz.view.kinds import activation_after, kind_of
from modelviz.view.labels.names import module_around
from modelviz.view.labels.optional import part_name, rule_for
from modelviz.view.labels.phrases import Phrase, periodic_text, series_phrase
from modelviz.view.labels.widths import Widths, keeps_width
from modelviz.view.outline import Outline
from modelviz.view.slots import Slot

Facts = Mapping[str, list[Fact]]
"""By name, a fact for each member of a slot."""

_LETTERS = {"kernel": "k", "stride": "s", "heads": "h", "window": "w"}
_LETTERS |= {"dilation": "d", "groups": "g"}
ACTIVATION = "act"
"""It stands, as a letter does, for an activation that differs."""
_SHOWN_BY_SHAPES = ("size",)


class Variation:
    def __init__(self, sheet: Sheet, boxes: Mapping[Slot, Facts], widths: Widths) -> None:
        self.given: dict[str, dict[str, Fact]] = defaultdict(dict)
        """By the id of a use, the facts that a box which refers to it must state."""
        self.omits = False
        """Whether something differs that neither the panel nor those boxes state."""
        self.phrases: dict[Slot, dict[str, Phrase]] = defaultdict(dict)
        """What each box of the panel says of each of its facts."""
        self.notes: dict[Slot, str] = {}
        """What a box of the panel says if some uses lack it."""
        self.legend = ["Cin: channels of its input"] * widths.follows_input
        self._sheet, self._widths, uses = sheet, widths, sheet.top.slot.uses
        for letter, values in () if widths.is_nested else widths.letters.items():
            self._give(uses, [Fact(letter, n, f"{letter} = {{}}", not n) for n in values])
        for slot, facts in boxes.items():
            for name, series in facts.items():
                self.phrases[slot][name] = self._phrase(slot, name, series)
        if sheet.variants:
            self._tell_variants()

    def _tell_variants(self) -> None:
        sheet = self._sheet
        for slot in sheet.top.boxes():
            activations = [*map(activation_after, slot.uses[:: slot.copies])]
            if len(set(activations)) > 1:
                facts = [Fact(ACTIVATION, name, ACTIVATION + " = {}") for name in activations]
                self._give(sheet.uses_with(slot), facts)
                line = f"{ACTIVATION}: {' or '.join(sorted(set(activations)))}"
                self.legend += [line] * (line not in self.legend)
        for slot in sheet.optional:
            name = part_name(slot, sheet)
            if rule := rule_for(slot, sheet):
                self.legend.append(f"{name} {rule}")
                continue
            having, uses = {use.id for use in sheet.optional[slot]}, sheet.top.slot.uses
            self._give(uses, [word(f"without {name}", use.id not in having) for use in uses])
            if slot.first.title == "add":  # A ⊕ has no room for a word.
                self.legend.append(f"{name} optional")
            else:
                self.notes[slot] = "optional"

    def _phrase(self, slot: Slot, name: str, series: list[Fact]) -> Phrase:
        size = len(series) // len(self._sheet.uses_with(slot))
        parts = [tuple(series[i : i + size]) for i in range(0, len(series), size)]
        if len(set(parts)) == 1:
            return series_phrase(parts[0])
        if all(fact.is_quiet for fact in series) or name in _SHOWN_BY_SHAPES:
            return Phrase()
        if name == "width" and (width := self._widths.text(slot)):
            return Phrase(series[0].form.format(width))
        if name == "width" and keeps_width(slot):
            return Phrase()
        if name != "width" and all(len(set(part)) == 1 for part in parts):
            return self._passed_on(slot, name, [part[0] for part in parts])
        self.omits = True
        return Phrase()

    def _passed_on(self, slot: Slot, name: str, facts: list[Fact]) -> Phrase:
        own = [Fact(name, fact.value, "s = {}") for fact in facts] if name == "stride" else facts
        uses = self._sheet.uses_with(slot)
        known = [self.given[use.id].get(name) for use in uses]
        if known[0] and known != own:  # Another box of the panel has taken that name.
            self.omits = True
            return Phrase()
        loud = list(dict.fromkeys(fact for fact in own if not fact.is_quiet))
        if loud[1:] and name in _LETTERS.keys() - {"dilation"}:  # Even the usual value is told.
            own = [fact._replace(is_quiet=not fact.value) for fact in own]
        self._give(uses, own)
        if not loud[1:]:
            places = [place for place, fact in enumerate(own) if not fact.is_quiet]
            return Phrase(f"{series_phrase(loud).text} in {_where(places, uses, slot.outline)}")
        form = next(fact.form for fact in facts if not fact.is_quiet)
        is_letter = name in _LETTERS and form != "s = {}"
        return Phrase(form.format(_LETTERS[name]) if is_letter else "")

    def _give(self, uses: list[Item], facts: list[Fact]) -> None:
        for use, fact in zip(uses, facts, strict=True):
            self.given[use.id][fact.name] = fact


def _where(places: list[int], uses: list[Item], outline: Outline) -> str:
    """What tells the uses at these places from the others, as in "decoder"."""
    starts = [outline.span(use).start for use in uses]
    if module := module_around([uses[place] for place in places], uses, outline):
        return module
    is_in_order = starts == sorted(starts)
    return (is_in_order and periodic_text(places, len(starts))) or "some layers"


def with_given(own: Facts, members: list[Item], given: Mapping[str, Mapping[str, Fact]]) -> Facts:
    """A box's own facts, and the values of the letters in its panels.

    A member whose panel lacks a letter takes its neighbour's value, and so adds nothing to say.
    So does one of another kind than those that have a fact, as a ResNet block among attentions is.
    """
    facts, rows = dict(own), [given.get(member.id, {}) for member in members]
    kinds = [*map(kind_of, members)] if any(rows) else []
    said = {name for name, series in own.items() if not all(fact.is_quiet for fact in series)}
    for name in sorted({name for row in rows for name in row} - said):
        last = next(row[name] for row in rows if name in row)
        having = {kind for kind, row in zip(kinds, rows, strict=True) if name in row}
        series = facts[name] = []
        for kind, row in zip(kinds, rows, strict=True):
            is_lacking = kind in having and "=" not in last.form
            last = row.get(name, last._replace(is_quiet=True) if is_lacking else last)
            series.append(last)
    if "C" in facts:
        facts.pop("width", None)
    return facts
