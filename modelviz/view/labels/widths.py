"""Letters for the widths that differ between the uses of a panel.

Widths in a fixed ratio share a letter, which stands for the least of them. Each box that refers to
the panel gives its own values, and a panel within another has the letters of that one:

    in the panel    Conv 1×1, C    then    Conv 1×1, 4C
    in a box        C = 128
"""

import math
from collections.abc import Mapping

from modelviz.ir.specs import NO_SPEC
from modelviz.passes.records import Block, Fact, idiom_of
from modelviz.view.choosing.choice import Sheet
from modelviz.view.labels.where import keeps_shape
from modelviz.view.slots import Slot

LETTERS = "CDE"
"""With more widths that are no multiples of each other, the panel leaves them all out."""
_PLAIN_FRACTION = 8
"""A ratio of two greater numbers, such as 128/13, is an accident to a reader."""

Series = tuple[int, ...]
"""A number for each use of the panel, or 0 for one that lacks the box."""


class Widths:
    def __init__(
        self, sheet: Sheet, boxes: Mapping[Slot, list[Fact]], outer: Mapping[str, Mapping[str, int]]
    ) -> None:
        """`boxes` has each box's width in each of its uses. `outer` has, by the id of a block, what
        the letters are in the panel around it, if widths differ there."""
        top, self._series = sheet.top.slot, dict[Slot, Series]()
        for slot, facts in boxes.items():
            ids = [use.id for use in sheet.uses_with(slot)]
            if found := dict(zip(ids, _varying(facts, len(ids)), strict=False)):
                self._series[slot] = tuple(found.get(use.id, 0) for use in top.uses)
        self.is_nested = any(use.id in outer for use in top.uses)
        self._of_input: dict[Series, int | None] = {}
        """How many times the channels of the block's input a width is; None if that differs."""
        own = () if self.is_nested else _last_widths(top)
        self.letters = _inherited(top, outer) if self.is_nested else self._own_letters(top, own)
        is_kept = self.letters.get("C") == own and all(map(keeps_shape, top.uses * bool(own)))
        self.follows_input = bool(self._of_input) and not is_kept
        self.differ = bool(self._series or own or self.is_nested)

    def values(self, place: int) -> dict[str, int]:
        """What its letters for widths are in one use."""
        return {k: series[place] for k, series in self.letters.items() if k in LETTERS}

    def _own_letters(self, top: Slot, own: Series) -> dict[str, Series]:
        layers = {slot: series for slot, series in self._series.items() if not slot.children}
        expansion: Series = ()
        for slot, series in layers.items():
            factors = _times_input(series, own, top)
            if len(distinct := {*factors} - {0}) == 1:
                self._of_input[series] = distinct.pop()
            elif distinct and not (expansion or keeps_width(slot) or _is_multiple(series, layers)):
                self._of_input[series], expansion = None, factors
        free = (s for k, s in layers.items() if s not in self._of_input and not keeps_width(k))
        least: list[Series] = []
        for series in sorted([*filter(None, [own]), *reversed([*free])], key=lambda s: s.count(0)):
            place = next((i for i, other in enumerate(least) if _ratio(series, other)), None)
            if place is None:
                least.append(series)
            elif all(series):
                least[place] = min(series, least[place])
        letters = dict(zip(LETTERS, least, strict=False)) if len(least) <= len(LETTERS) else {}
        return letters | ({"e": expansion} if expansion else {})

    def text(self, slot: Slot) -> str | None:
        """Such as 4C; empty if it is left out; None if it is the same in every use."""
        if not (series := self._series.get(slot)):
            return None
        if series in self._of_input:
            factor, letter = self._of_input[series], "Cin" if self.follows_input else "C"
            return _multiple(factor, 1, letter) if factor else f"e·{letter}"
        for letter, least in self.letters.items():
            if letter in LETTERS and (times := _ratio(series, least)):
                return _multiple(*times, letter)
        return ""


def _is_multiple(series: Series, layers: Mapping[Slot, Series]) -> bool:
    """Whether it is a fixed multiple or part of another layer's width, as 2D and D/2 are."""
    ratios = (_ratio(series, other) for other in layers.values() if all(other))
    return any(ratio and min(ratio) == 1 < max(ratio) for ratio in ratios)


def _inherited(top: Slot, outer: Mapping[str, Mapping[str, int]]) -> dict[str, Series]:
    """The letters of the panels around it that have a value in each of its uses."""
    found = {k: tuple(outer.get(use.id, {}).get(k, 0) for use in top.uses) for k in LETTERS}
    return {letter: series for letter, series in found.items() if all(series)}


def keeps_width(slot: Slot) -> bool:
    """Whether it is a depthwise convolution with the width of its input, which needs no letter."""
    outline = slot.outline
    for use in slot.uses:
        facts = idiom.facts if (idiom := idiom_of(use)) else ()
        said = {fact.name: fact.value for fact in facts if not fact.is_quiet}
        edges = outline.entering[outline.span(use).start]
        shapes = (outline.steps[source].output(edge.port).shape for source, edge in edges)
        if "depthwise" not in said or not any(said["width"] in s[1:2] + s[-1:] for s in shapes):
            return False
    return True


def _varying(facts: list[Fact], count: int) -> Series:
    """Nothing if all uses agree, or if a width differs even within one."""
    size = len(facts) // count
    parts = [{fact.value for fact in facts[i : i + size]} for i in range(0, len(facts), size)]
    series = tuple(value for part in parts for value in part if isinstance(value, int))
    return series if len(series) == count and len(set(series)) > 1 else ()


def _times_input(series: Series, own: Series, top: Slot) -> Series:
    """How many times the channels of each use's input it is, if it follows those rather than the
    block's `own`: always by one whole number, or by a few small ones, as expansion ratios are."""
    given = [next(iter(u.inputs.values()), NO_SPEC) for u in top.uses if isinstance(u, Block)]
    if not own or _ratio(series, own) or not all(spec.shape[1:] for spec in given):
        return ()
    for axis in (1, -1):
        pairs = zip(series, given, strict=True)
        times, rests = zip(*(divmod(w, max(spec.shape[axis], 1)) for w, spec in pairs), strict=True)
        distinct = {*times} - {0}
        is_few = 2 * len(distinct) <= len(times) and max(times) <= _PLAIN_FRACTION
        if not any(rests) and (len(distinct) == 1 or is_few):
            return times
    return ()


def _last_widths(top: Slot) -> Series:
    """Those of the last layer in each use, however deep: the width of the block itself. A layer
    of width 1 only makes a gate."""
    facts = []
    for use in top.uses:
        span = top.outline.span(use)
        idioms = map(idiom_of, reversed(top.outline.steps[span.start : span.stop]))
        found = (f for idiom in idioms if idiom for f in idiom.facts if f.name == "width")
        last = next((fact for fact in found if fact.value != 1), Fact("width", ""))
        is_own = any(last.value in spec.shape for spec in use.outputs) or not use.outputs
        facts.append(last if is_own else Fact("width", ""))
    return _varying(facts, len(facts))


def _ratio(series: Series, other: Series) -> tuple[int, int] | None:
    """How many times the other it is, in every use that has it, if that is one plain fraction."""
    pairs = [(a, b) for a, b in zip(series, other, strict=True) if a]
    ratios = {(a // math.gcd(a, b), b // math.gcd(a, b)) for a, b in pairs}
    ratio = ratios.pop() if len(ratios) == 1 else (0, 0)
    return ratio if 0 < min(ratio) <= _PLAIN_FRACTION else None


def _multiple(above: int, below: int, letter: str) -> str:
    """As in 4C, C/4, 2.5C or 8C/3."""
    letter = "·D" if above > 1 and letter == "D" else letter  # 2D would be two-dimensional.
    if above > 1 and 4 % below == 0:
        return f"{above / below:g}{letter}"
    return f"{above if above > 1 else ''}{letter}" + f"/{below}" * (below > 1)
