"""The key under a figure's heading: the scale of heat, or what its colours and signs mean."""

from modelviz.layout.looks import HEAT_STEPS, look_of_sign
from modelviz.layout.scene import Mark, Rect, Shape, Text
from modelviz.layout.text import SMALL, width_of
from modelviz.view.heat import percent
from modelviz.view.records import View

_SWATCH, _ROW, _GAP = 30, 13, 9
_SAMPLE = 11


def heat_scale(hottest: float) -> list[tuple[str, str]]:
    """The colours of heat, and the shares that they stand for."""
    steps = range(0, HEAT_STEPS + 1, 2)
    return [(f"heat.{step}", percent(hottest * (step / HEAT_STEPS) ** 2)) for step in steps]


class Legend:
    """Its marks have their top left at the origin."""

    def __init__(self, view: View, most: float) -> None:
        """`most` is the width at which a new row begins."""
        self.marks: list[Mark] = []
        self.width = self.height = 0.0
        for color, share in [] if view.hottest is None else heat_scale(view.hottest):
            self.marks.append(Shape(Rect(self.width, 3, self.width + _SWATCH, 9), 0, color))
            self.marks.append(Text((self.width + _SWATCH / 2, 16), share, SMALL, "detail"))
            self.width, self.height = self.width + _SWATCH, 18
        x = most
        for sample, meaning in view.legend:
            width = _SAMPLE + 3 + width_of(meaning, SMALL)
            if x == most or x + width > most:
                x, self.height = 0, self.height + _ROW
            y = self.height - _ROW / 2 + 1
            self.marks += look_of_sign(sample, Rect.at((x + _SAMPLE / 2, y), _SAMPLE, _SAMPLE))
            at = x + _SAMPLE + 3, y + 2.4
            self.marks.append(Text(at, meaning, SMALL, "detail", is_centred=False))
            self.width, x = max(self.width, x + width), x + width + _GAP
