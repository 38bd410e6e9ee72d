"""What differs between the uses of a panel, and how the figure says so.

The panel has a letter in the place of each number that differs, and each box that refers to the
panel gives its own values:

    in the panel    Conv k×k, C, stride s
    in a box        3×3, C = 128, s = 2
"""

from collections import defaultdict
from collections.abc import Mapping

from modelviz.passes.records import Fact, Item
from modelviz.view.kinds import kind_of
from modelviz.view.labels.names import module_around
from modelviz.view.labels.phrases import Phrase, periodic_text, series_phrase
from modelviz.view.labels.widths import Widths
from modelviz.view.outline import Outline
from modelviz.view.slots import Slot

Facts = Mapping[str, list[Fact]]
"""By name, a fact for each member of a slot."""

_LETTERS = {"kernel": "k", "stride": "s", "heads": "h", "window": "w"}
_LETTERS |= {"dilation": "d", "groups": "g"}
_SHOWN_BY_SHAPES = ("size",)


class Variation:
    def __init__(self, uses: list[Item], boxes: Mapping[Slot, Facts], widths: Widths) -> None:
        self.given: dict[str, dict[str, Fact]] = defaultdict(dict)
        """By the id of a use, the facts that a box which refers to it must state."""
        self.omits = False
        """Whether something differs that neither the panel nor those boxes state."""
        self.phrases: dict[Slot, dict[str, Phrase]] = defaultdict(dict)
        """What each box of the panel says of each of its facts."""
        self.legend = "Cin: channels of its input" * widths.follows_input
        self._uses, self._widths = uses, widths
        for letter, values in () if widths.is_nested else widths.letters.items():
            self._give(letter, [Fact(letter, value, f"{letter} = {{}}") for value in values])
        for slot, facts in boxes.items():
            for name, series in facts.items():
                self.phrases[slot][name] = self._phrase(slot, name, series)

    def _phrase(self, slot: Slot, name: str, series: list[Fact]) -> Phrase:
        size = len(series) // len(self._uses)
        parts = [tuple(series[i : i + size]) for i in range(0, len(series), size)]
        if len(set(parts)) == 1:
            return series_phrase(parts[0])
        if all(fact.is_quiet for fact in series) or name in _SHOWN_BY_SHAPES:
            return Phrase()
        if name == "width" and (width := self._widths.text(slot)):
            return Phrase(series[0].form.format(width))
        if name != "width" and all(len(set(part)) == 1 for part in parts):
            return self._passed_on(slot, name, [part[0] for part in parts])
        self.omits = True
        return Phrase()

    def _passed_on(self, slot: Slot, name: str, facts: list[Fact]) -> Phrase:
        own = [Fact(name, fact.value, "s = {}") for fact in facts] if name == "stride" else facts
        known = [self.given[use.id].get(name) for use in self._uses]
        if known[0] and known != own:  # Another box of the panel has taken that name.
            self.omits = True
            return Phrase()
        loud = list(dict.fromkeys(fact for fact in own if not fact.is_quiet))
        if loud[1:] and name in _LETTERS.keys() - {"dilation"}:  # Even the usual value is told.
            own = [fact._replace(is_quiet=not fact.value) for fact in own]
        self._give(name, own)
        if not loud[1:]:
            places = [place for place, fact in enumerate(own) if not fact.is_quiet]
            return Phrase(f"{series_phrase(loud).text} in {self._where(places, slot.outline)}")
        form = next(fact.form for fact in facts if not fact.is_quiet)
        is_letter = name in _LETTERS and form != "s = {}"
        return Phrase(form.format(_LETTERS[name]) if is_letter else "")

    def _where(self, places: list[int], outline: Outline) -> str:
        """What tells these uses from the others, as in "decoder" or "every second layer"."""
        starts = [outline.span(use).start for use in self._uses]
        if module := module_around([self._uses[place] for place in places], self._uses, outline):
            return module
        is_in_order = starts == sorted(starts)
        return (is_in_order and periodic_text(places, len(starts))) or "some layers"

    def _give(self, name: str, facts: list[Fact]) -> None:
        for use, fact in zip(self._uses, facts, strict=True):
            self.given[use.id][name] = fact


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
