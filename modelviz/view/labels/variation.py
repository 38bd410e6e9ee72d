"""What differs between the uses of a panel, and how the figure says so.

The panel has a letter in the place of each number that differs, and each box that refers to the
panel gives its own values:

    in the panel    Conv k×k, C, stride s
    in a box        3×3, C = 128, s = 2
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise

from modelviz.passes.records import Block, Fact, Item, Role, idiom_of
from modelviz.passes.vocabulary import is_sum
from modelviz.view.choosing.choice import Sheet
from modelviz.view.kinds import activation_after, attends, attends_both_ways, kind_of
from modelviz.view.labels.facts import role_of_block
from modelviz.view.labels.names import noun_for
from modelviz.view.labels.optional import (
    goes_with_sublayer,
    is_told_by_a_word,
    lacking_by_rule,
    lacks_only_first,
    optional_note,
    part_name,
    rule_for,
)
from modelviz.view.labels.phrases import Phrase, fan_phrase, runs_of, series_phrase
from modelviz.view.labels.where import where_of
from modelviz.view.labels.widths import Widths, keeps_width
from modelviz.view.records import Box
from modelviz.view.slots import Slot

Facts = Mapping[str, list[Fact]]
"""By name, a fact for each member of a slot."""

ByUse = Mapping[str, Mapping[str, Fact]]
"""By the id of a use of a panel, facts by name."""
_LETTERS = {"kernel": "k", "stride": "s", "heads": "h", "window": "w"}
_LETTERS |= {"dilation": "d", "groups": "g"}
ACTIVATION = "act"
"""It stands, as a letter does, for an activation that differs."""
DEPTH = "n"
"""It stands for a number of blocks that differs."""
_GROWING = 5
"""Fewer drop rates take little room in the boxes that refer to the panel."""
_SHOWN_BY_SHAPES = ("size",)


class Variation:
    def __init__(
        self,
        sheet: Sheet,
        boxes: Mapping[Slot, Facts],
        widths: Widths,
        alternatives: dict[Slot, Box],
    ) -> None:
        self.given: dict[str, dict[str, Fact]] = defaultdict(dict)
        """By the id of a use, the facts that a box which refers to it must state."""
        self.common: dict[str, Fact] = {}
        """The words that hold in all its uses, which the panel says itself."""
        self.omits = False
        """Whether something differs that neither the panel nor those boxes state."""
        self.phrases: dict[Slot, dict[str, Phrase]] = defaultdict(dict)
        """What each box of the panel says of each of its facts."""
        self.notes: dict[Slot, str] = {}
        """What a box of the panel says if some uses lack it."""
        self.alternatives = alternatives
        """The boxes that hold unlike blocks in its uses, and tell of each kind."""
        self.legend = ["Cin: channels of its input"] * widths.follows_input
        self._sheet, self._widths, uses = sheet, widths, sheet.top.slot.uses
        self._blanks: dict[str, Fact] = {}
        """What a use gives for a fact if it lacks every box that has it."""
        for letter, values in () if widths.is_nested else widths.letters.items():
            self._give(uses, [Fact(letter, n, f"{letter} = {{}}", not n) for n in values])
        for slot, facts in boxes.items():
            for name, series in facts.items():
                self.phrases[slot][name] = self._phrase(slot, name, series)
                is_common = len(set(series)) == 1 and slot not in sheet.optional
                if is_common and _is_word(series[0]) and not series[0].is_quiet:
                    self.common[name] = series[0]
        for use in uses if self._blanks else ():
            self.given[use.id] = self._blanks | self.given[use.id]
        if sheet.variants:
            self._tell_variants()

    def _tell_variants(self) -> None:
        sheet = self._sheet
        for slot in sheet.top.boxes():
            if slot.depths:
                facts = [Fact(DEPTH, depth, DEPTH + " = {}") for depth in slot.depths]
                self._give(sheet.uses_with(slot), facts)
            activations = [*map(activation_after, slot.uses[:: slot.copies])]
            if len(set(activations)) > 1:
                facts = [Fact(ACTIVATION, name, ACTIVATION + " = {}") for name in activations]
                self._give(sheet.uses_with(slot), facts)
                line = f"{ACTIVATION}: {' or '.join(sorted(set(activations)))}"
                self.legend += [line] * (line not in self.legend)
        by_rule, uses = defaultdict(list), sheet.top.slot.uses
        to_tell = defaultdict(list)
        self.legend += ["in self-attention, both inputs are the same"] * attends_both_ways(
            uses, sheet.top.slot.outline
        )
        for slot, having in sheet.optional.items():
            name, rule = part_name(slot, sheet), rule_for(slot, sheet)
            if rule or is_sum(slot.first):  # A ⊕ has no room for a word.
                by_rule[rule or "optional"].append(name)
            else:
                self.notes[slot] = optional_note(slot, sheet)
            is_told = rule or lacks_only_first(slot, sheet) or is_told_by_a_word(slot, sheet)
            if not (is_told or goes_with_sublayer(slot, sheet)):
                ids = {use.id for use in having}
                is_rare = attends(slot.first) and 2 * len(ids) < len(uses)
                ruled = set() if is_rare else lacking_by_rule(slot, sheet)
                is_said = ((use.id in ids) == is_rare and use.id not in ruled for use in uses)
                to_tell["with" if is_rare else "without", *is_said].append(name)
        for (verb, *said), names in to_tell.items():
            text = f"{verb} {(' and ' if verb == 'with' else ' or ').join(dict.fromkeys(names))}"
            self._give(uses, [Fact(text, text, is_quiet=not says) for says in said])
        self.legend += (
            f"{' and '.join(dict.fromkeys(names))} {rule}" for rule, names in by_rule.items()
        )

    def _phrase(self, slot: Slot, name: str, series: list[Fact]) -> Phrase:
        size = len(series) // len(self._sheet.uses_with(slot))
        parts = [tuple(series[i : i + size]) for i in range(0, len(series), size)]
        if len(set(parts)) == 1:
            is_in_fan = any(around.is_parallel for around in (slot, slot.parent) if around)
            return (fan_phrase if is_in_fan else series_phrase)(parts[0], noun_for(slot))
        if all(fact.is_quiet for fact in series) or name in _SHOWN_BY_SHAPES:
            return Phrase()
        if name == "width" and (width := self._widths.text(slot)):
            return Phrase(series[0].form.format(width))
        if name == "width" and keeps_width(slot):
            return Phrase()
        if name == "split":
            self.omits = True
            return Phrase("split")
        if name == "rate" and (growth := _growth(slot, series)):
            return Phrase(growth)
        if name != "width" and all(len(set(part)) == 1 for part in parts):
            return self._passed_on(slot, name, [part[0] for part in parts])
        self.omits = True
        return Phrase()

    def _passed_on(self, slot: Slot, name: str, facts: list[Fact]) -> Phrase:
        by_axis = _along_some_axes(facts) if name in ("kernel", "stride") else []
        facts = by_axis or facts
        own = [Fact(name, fact.value, "s = {}") for fact in facts] if name == "stride" else facts
        own = [fact._replace(form="drop rate {}") for fact in facts] if name == "rate" else own
        is_pool = (idiom := idiom_of(slot.first)) and idiom.role == Role.POOL
        if name == "kernel" and (by_axis or is_pool or not self._is_convolutional()):
            own = [fact._replace(form="k = {}") for fact in facts]
        uses = self._sheet.uses_with(slot)
        kernels = [self.given[use.id].get("kernel") for use in uses]
        if name == "stride" and [k and k.value for k in kernels] == [f.value for f in facts]:
            return Phrase(f"stride {_LETTERS['kernel']}")
        known = [self.given[use.id].get(name, fact) for use, fact in zip(uses, own, strict=True)]
        if known != own:  # Another box of the panel has taken that name.
            self.omits = True
            return Phrase("stride varies" * (name == "stride"))
        loud = list(dict.fromkeys(fact for fact in own if not fact.is_quiet))
        if loud[1:] and name in _LETTERS.keys() - {"dilation"}:  # Even the usual value is told.
            own = [fact._replace(is_quiet=not fact.value) for fact in own]
        self._give(uses, own)
        self._blanks.setdefault(name, own[0]._replace(value=0, is_quiet=True))
        if not loud[1:]:
            places = [place for place, fact in enumerate(own) if not fact.is_quiet]
            text, where = series_phrase(loud).text, where_of(places, uses, slot)
            if where.period:
                return Phrase(text, where.period, where.start)
            return Phrase(f"{text} {where.text}")
        form = next(fact.form for fact in facts if not fact.is_quiet)
        is_own = not slot.children or name in ("heads", "window")  # Else it is a layer's within.
        is_letter = name in _LETTERS and form != "s = {}" and is_own
        return Phrase(form.format(_LETTERS[name]) if is_letter else "")

    def _is_convolutional(self) -> bool:
        top = self._sheet.top.slot
        return isinstance(top.first, Block) and role_of_block(top.first, top.outline) == Role.CONV

    def _give(self, uses: list[Item], facts: list[Fact]) -> None:
        for use, fact in zip(uses, facts, strict=True):
            self.given[use.id][fact.name] = fact


def _along_some_axes(facts: list[Fact]) -> list[Fact]:
    """Kernels such as 1×3×3 and 1×7×7, as 3 and 7 in the form "1×{0}×{0}"; or else nothing."""
    sizes = [str(fact.value).split("×") for fact in facts]
    rank = max(map(len, sizes))
    axes = [*zip(*(own * rank if not own[1:] else own for own in sizes), strict=False)]
    varying = {axis for axis in axes if len(set(axis)) > 1}
    if rank == 1 or len(varying) != 1 or not all(size.isdigit() for own in sizes for size in own):
        return []
    form = facts[0].form.replace("{0}×", "").replace("{0}", "{}")
    form = form.format("×".join("{0}" if axis in varying else axis[0] for axis in axes))
    pairs = zip(facts, varying.pop(), strict=True)
    return [fact._replace(value=int(size), form=form) for fact, size in pairs]


def _is_word(fact: Fact) -> bool:
    """Whether it has no value to tell, as "rotary" has none."""
    return "{" not in fact.form


def _growth(slot: Slot, rates: list[Fact]) -> str:
    """As in "0.01 to 0.2, rising with depth", if each later use drops more than the one before."""
    if len(rates) != len(slot.members) or any(rate.is_quiet for rate in rates):
        return ""
    starts = (slot.outline.span(member).start for member in slot.members)
    values = [float(rate.value) for _, rate in sorted(zip(starts, rates, strict=True))]
    is_growing = len(values) >= _GROWING and all(a < b for a, b in pairwise(values))
    return f"{values[0]:g} to {values[-1]:g}, rising with depth" * is_growing


def with_given(own: Facts, members: list[Item], uses: int, given: ByUse, common: ByUse) -> Facts:
    """A box's own facts, and the values of the letters in its panels, in all `uses` of the box.
    A word that differs in one of those panels may be `common` to the uses of another."""
    facts, rows = dict(own), [given.get(member.id, {}) for member in members]
    kinds, each = [*map(kind_of, members)] if any(rows) else [], len(members) // uses
    said = {name for name, series in own.items() if not all(fact.is_quiet for fact in series)}
    for name in sorted({name for row in rows for name in row} - said):
        found = [
            row.get(name) or common.get(m.id, {}).get(name)
            for m, row in zip(members, rows, strict=True)
        ]
        blank = next(filter(None, found))._replace(value=0, is_quiet=True)
        having = {kind for kind, fact in zip(kinds, found, strict=True) if fact}
        is_undrawn = (
            k in having and m.id not in common for k, m in zip(kinds, members, strict=True)
        )
        if _is_word(blank) and any(is_undrawn):
            continue  # Nothing tells whether it holds for a block that has no panel.
        parts = (slice(start, start + each) for start in range(0, len(rows), each))
        facts[name] = [f for part in parts for f in _filled(found[part], kinds[part], blank)]
    if "C" in facts:
        facts.pop("width", None)
    return facts


def _filled(facts: list[Fact | None], kinds: list[str], blank: Fact) -> Iterator[Fact]:
    """A block whose panel lacks a letter takes its neighbour's value, and so adds nothing to say.

    So does one of another kind than those that have a fact, as a ResNet block among attentions is.
    """
    last = next(filter(None, facts), blank)
    having = {kind for kind, fact in zip(kinds, facts, strict=True) if fact}
    is_listed = len(runs_of(filter(None, facts))) > 2  # A value is then written for each block.
    for kind, fact in zip(kinds, facts, strict=True):
        is_lacking = is_listed or (kind in having and "=" not in last.form)
        yield (last := fact or (last._replace(is_quiet=True) if is_lacking else last))
