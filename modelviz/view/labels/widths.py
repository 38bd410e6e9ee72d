"""Letters for the widths that differ between the uses of a panel.

Widths in a fixed ratio share a letter, which stands for the least of them. Each box that refers to
the panel gives its own values, and a panel within another has the letters of that one:

    in the panel    Conv 1×1, C    then    Conv 1×1, 4C
    in a box        C = 128
"""

from collections.abc import Mapping

from modelviz.ir.specs import NO_SPEC
from modelviz.passes.records import Block, Fact, idiom_of
from modelviz.view.slots import Slot

LETTERS = "CDE"
"""With more widths that are no multiples of each other, the panel leaves them all out."""

Series = tuple[int, ...]
"""A number for each use of the panel."""


class Widths:
    def __init__(
        self, top: Slot, boxes: Mapping[Slot, list[Fact]], outer: Mapping[str, int]
    ) -> None:
        """`boxes` has each box's width in each of its uses. `outer` has, by the id of a block, what
        C is in the panel around it; or 0 if widths differ there but have no letter."""
        count = len(top.uses)
        self._series = {slot: found for slot in boxes if (found := _varying(boxes[slot], count))}
        self.is_nested = any(use.id in outer for use in top.uses)
        self.letters: dict[str, Series] = {}
        self._of_input: dict[Series, str] = {}
        families: dict[tuple[float, ...], Series] = {}
        if self.is_nested:
            candidates = [tuple(outer.get(use.id, 0) for use in top.uses)]
        else:
            layers = [series for slot, series in self._series.items() if not slot.children]
            own = _last_widths(top)
            self._of_input = {s: text for s in layers if (text := _by_input(s, own, top))}
            layers = [series for series in layers if series not in self._of_input]
            candidates = [*filter(None, [own]), *reversed(layers)]
        for series in (series for series in candidates if all(series)):
            families[_ratios(series)] = min(series, families.get(_ratios(series), series))
        if len(families) <= len(LETTERS) and (self._series or candidates):
            self.letters = dict(zip(LETTERS, families.values(), strict=False))
        self.follows_input = bool(self._of_input)
        self.differ = bool(self._series or candidates)

    def text(self, slot: Slot) -> str | None:
        """Such as 4C; empty if it is left out; None if it is the same in every use."""
        if not (series := self._series.get(slot)):
            return None
        if series in self._of_input:
            return self._of_input[series]
        for letter, least in self.letters.items():
            if _ratios(least) == _ratios(series):
                times = series[0] / least[0]
                if times < 1 and not least[0] % series[0]:
                    return f"{letter}/{least[0] // series[0]}"
                return letter if times == 1 else f"{times:.3g}{letter}"
        return ""


def _varying(facts: list[Fact], count: int) -> Series:
    """Nothing if all uses agree, or if a width differs even within one."""
    size = len(facts) // count
    parts = [{fact.value for fact in facts[i : i + size]} for i in range(0, len(facts), size)]
    series = tuple(value for part in parts for value in part if isinstance(value, int))
    return series if len(series) == count and len(set(series)) > 1 else ()


def _by_input(series: Series, own: Series, top: Slot) -> str:
    """As in "6Cin", if it follows the channels of a block's input rather than its `own`."""
    given = [next(iter(u.inputs.values()), NO_SPEC) for u in top.uses if isinstance(u, Block)]
    if not own or _ratios(series) == _ratios(own) or not all(spec.shape[1:] for spec in given):
        return ""
    for axis in (1, -1):
        times = {
            width / max(spec.shape[axis], 1) for width, spec in zip(series, given, strict=True)
        }
        if len(times) == 1 and (factor := times.pop()).is_integer():
            return "Cin" if factor == 1 else f"{factor:g}Cin"
    return ""


def _last_widths(top: Slot) -> Series:
    """Those of the last layer in each use, however deep: the width of the block itself."""
    facts = []
    for use in top.uses:
        span = top.outline.span(use)
        idioms = map(idiom_of, reversed(top.outline.steps[span.start : span.stop]))
        found = (f for idiom in idioms if idiom for f in idiom.facts if f.name == "width")
        facts.append(next(found, Fact("width", "")))
    return _varying(facts, len(facts))


def _ratios(series: Series) -> tuple[float, ...]:
    return tuple(round(value / max(series[0], 1), 9) for value in series)
