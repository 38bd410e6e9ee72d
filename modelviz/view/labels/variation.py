"""What differs between the uses of a panel, and how the figure says so.

The panel has a letter in the place of each number that differs, and each box that refers to the
panel gives its own values:

    in the panel    Conv 3×3, C, stride s    then    Conv 1×1, 4C
    in a box        C = 128, s = 2
"""

from collections import defaultdict
from collections.abc import Mapping

from modelviz.passes.records import Fact, Item
from modelviz.view.labels.phrases import series_text
from modelviz.view.slots import Slot

Facts = Mapping[str, list[Fact]]
"""By name, a fact for each use of a slot, or for each member of one."""

_LETTERS = {"kernel": "k", "stride": "s", "heads": "h", "window": "w"}
_WIDTHS = "CDE"
"""Letters for widths that are no multiples of each other. With more, widths are left out."""


class Variation:
    def __init__(self, uses: list[Item], boxes: Mapping[Slot, Facts]) -> None:
        self.given: dict[str, dict[str, Fact]] = defaultdict(dict)
        """By the id of a use, the facts that a box which refers to it must state."""
        self.omits = False
        """Whether something differs that neither the panel nor those boxes state."""
        self._uses = uses
        self._texts: dict[tuple[Slot, str], str] = {}
        widths = {}
        for slot, facts in boxes.items():
            for name, series in facts.items():
                size = len(series) // len(uses)
                parts = [tuple(series[i : i + size]) for i in range(0, len(series), size)]
                if len(set(parts)) == 1:
                    self._texts[slot, name] = series_text(parts[0], "layer")
                elif any(len(set(part)) > 1 for part in parts):
                    self._texts[slot, name], self.omits = "", True
                elif name in ("width", *_WIDTHS) and all(type(f.value) is int for f in series):
                    widths[slot, name] = [part[0] for part in parts]
                else:
                    self._texts[slot, name] = self._passed_on(name, [part[0] for part in parts])
        self._name_widths(widths)

    def text(self, slot: Slot, name: str) -> str:
        """What a box of the panel says of one of its facts."""
        return self._texts[slot, name]

    def _give(self, name: str, facts: list[Fact]) -> None:
        for use, fact in zip(self._uses, facts, strict=True):
            self.given[use.id][name] = fact

    def _passed_on(self, name: str, facts: list[Fact]) -> str:
        loud = next((fact for fact in facts if not fact.is_quiet), None)
        if not loud or name == "size":  # The shapes beside the lines tell the sizes.
            return ""
        own = facts
        if name == "stride":
            own = [Fact(name, fact.value, "s = {}") for fact in facts]
        known = [self.given[use.id].get(name) for use in self._uses]
        if known[0] and known != own:
            self.omits = True
            return ""
        self._give(name, own)
        if "{" not in loud.form:
            return f"{loud.form} in some"
        text = loud.form.format(_LETTERS[name]) if name in _LETTERS else ""
        return (
            ""
            if text == "s = s"
            else text
            + " in some" * (own is facts and loud != facts[0] and facts[0].is_quiet and bool(text))
        )

    def _name_widths(self, widths: dict[tuple[Slot, str], list[Fact]]) -> None:
        """Widths in a fixed ratio share a letter, which stands for the least of them."""
        families: dict[tuple[float, ...], list[int]] = {}
        for facts in reversed(widths.values()):
            values = [int(fact.value) for fact in facts]
            families[_ratios(values)] = min(values, families.get(_ratios(values), values))
        letters = (
            dict(zip(families, _WIDTHS, strict=False)) if len(families) <= len(_WIDTHS) else {}
        )
        self.omits |= len(letters) < len(families)
        for ratios, letter in letters.items():
            self._give(
                letter, [Fact(letter, value, f"{letter} = {{}}") for value in families[ratios]]
            )
        for (slot, name), facts in widths.items():
            ratios = _ratios([int(fact.value) for fact in facts])
            times = int(facts[0].value) / max(families[ratios][0], 1)
            width = f"{times:.3g}{letters.get(ratios)}".removeprefix("1" * (times == 1))
            text = facts[0].form.format(width) if letters and not facts[0].is_quiet else ""
            self._texts[slot, name] = "" if width == name else text.replace(" = ", " → ")


def _ratios(values: list[int]) -> tuple[float, ...]:
    return tuple(round(value / max(values[0], 1), 9) for value in values)
