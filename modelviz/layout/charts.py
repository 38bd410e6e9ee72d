"""Rows of small bars under the text of a box or a frame."""

from collections.abc import Iterable

from modelviz.layout.scene import Mark, Point, Rect, Shape
from modelviz.layout.text import Line, Paragraph
from modelviz.view.records import Bar, Chart, Health

_PITCH, _WIDEST, _HEIGHT, _GAP = 3.2, 64, 6.5, 4
"""Of one bar, of a row of them, and between that and its text."""
_MOST_BARS = 128
"""Beyond this a bar would be too thin to print, so each stands for the worst of a few."""
_COLORS = {Health.SPOILED: "faded.error.line", Health.CAUSE: "error.line"}


class Charted(Paragraph):
    """A paragraph with charts below it. Each has its text beside it, or below if room is short."""

    rows: list["_Row"]

    @staticmethod
    def below(text: Paragraph, charts: Iterable[Chart], most: float) -> Paragraph:
        charted = Charted(text)
        charted.rows = [_Row(chart, most) for chart in charts]
        return charted if charted.rows else text

    @property
    def width(self) -> float:
        return max(super().width, *(row.width for row in self.rows))

    @property
    def height(self) -> float:
        return super().height + sum(row.height for row in self.rows)

    def marks(self, top: Point, is_centred: bool = True) -> list[Mark]:  # type: ignore[override]
        marks: list[Mark] = [*super().marks(top, is_centred)]
        x, y = top[0], top[1] + super().height
        widest = max((row.width for row in self.rows if row.is_beside), default=0)
        for row in self.rows:
            marks += row.marks(x, y, is_centred, widest)
            y += row.height
        return marks


class _Row:
    def __init__(self, chart: Chart, most: float) -> None:
        each = -(-len(chart.bars) // _MOST_BARS) or 1
        groups = (chart.bars[start : start + each] for start in range(0, len(chart.bars), each))
        self._bars = [max(group, key=lambda bar: (bar.health, bar.height)) for group in groups]
        self._color = "embedding.line" if chart.is_gradient else "linear.line"
        line = Line(chart.text, color="error.line" if chart.is_wrong else "detail")
        self._text = Paragraph.of([line], most)
        self._across = min(_PITCH * len(self._bars), _WIDEST)
        beside = self._across + _GAP + self._text.width
        self.is_beside = bool(self._bars) and beside <= most and len(self._text) == 1
        self.width = beside if self.is_beside else max(self._across, self._text.width)
        self.height = self._text.height + (_HEIGHT + 1.5) * bool(self._bars and not self.is_beside)

    def marks(self, x: float, top: float, is_centred: bool, widest: float) -> list[Mark]:
        """Rows with text beside their bars start where the `widest` does."""
        left = x - (widest if self.is_beside else self._across) / 2 * is_centred
        bars = [self._bar(left, top + _HEIGHT + 1, *pair) for pair in enumerate(self._bars)]
        if self.is_beside:
            return [*bars, *self._text.marks((left + self._across + _GAP, top), False)]
        return [*bars, *self._text.marks((x, top + self.height - self._text.height), is_centred)]

    def _bar(self, left: float, foot: float, place: int, bar: Bar) -> Shape:
        pitch = self._across / len(self._bars)
        start, height = left + place * pitch, max(bar.height * _HEIGHT, 0.4)
        rect = Rect(start, foot - height, start + 0.8 * pitch, foot)
        return Shape(rect, 0, _COLORS.get(bar.health, self._color))
