"""Rows of small bars with their text: large in a margin, or small under the text of a box."""

from collections.abc import Sequence

from msgspec import Struct

from modelviz.layout.scene import Mark, Point, Rect, Shape
from modelviz.layout.text import Line, Paragraph
from modelviz.view.labels.phrases import joined
from modelviz.view.records import Bar, Chart, Health, Topic

_GAP = 5
"""Between a row of bars and the text beside it."""
_MOST_BARS = 128
"""Beyond this a bar would be too thin to print, so each stands for the worst of a few."""
_COLORS = {Health.NON_FINITE: "faded.error.line", Health.CAUSE: "error.line"}


class BarSize(Struct, frozen=True):
    pitch: float
    height: float
    widest: float
    """Of a whole row. More bars are thinner."""


IN_BOX, IN_MARGIN = BarSize(4.4, 8, 66), BarSize(6.6, 13, 84)


class Row:
    """One chart, measured. Its text is beside its bars if it may be and both fit in `most`."""

    def __init__(self, chart: Chart, most: float, size: BarSize, may_be_beside: bool) -> None:
        each = -(-len(chart.bars) // _MOST_BARS) or 1
        groups = (chart.bars[start : start + each] for start in range(0, len(chart.bars), each))
        self._bars = [max(group, key=lambda bar: (bar.health, bar.height)) for group in groups]
        self.has_bars = bool(self._bars)
        self._color = "embedding.line" if chart.topic == Topic.GRADIENT else "linear.line"
        line = Line(chart.text, color="error.line" if chart.is_wrong else "detail")
        self._text = Paragraph.of([line], most)
        self._across, self._tall = min(size.pitch * len(self._bars), size.widest), size.height
        beside = self._across + _GAP + self._text.width
        self.is_beside = may_be_beside and self.has_bars and beside <= most and len(self._text) == 1
        self.width = beside if self.is_beside else max(self._across, self._text.width)
        self.height = (self._tall + 2) * self.has_bars + self._text.height * (not self.is_beside)

    def marks(
        self, x: float, top: float, is_centred: bool = False, widest: float = 0
    ) -> list[Mark]:
        """Centred rows with text beside their bars start where the `widest` does."""
        left = x - (widest if self.is_beside else self._across) / 2 * is_centred
        bars = [self._bar(left, top + self._tall + 1, *pair) for pair in enumerate(self._bars)]
        y = top + self.height - self._text.height
        if self.is_beside:
            return [*bars, *self._text.marks((left + self._across + _GAP, y), False)]
        return [*bars, *self._text.marks((x, y), is_centred)]

    def _bar(self, left: float, foot: float, place: int, bar: Bar) -> Shape:
        pitch = self._across / len(self._bars)
        start, height = left + place * pitch, max(bar.height * self._tall, 0.6)
        rect = Rect(start, foot - height, start + 0.8 * pitch, foot)
        return Shape(rect, 0, _COLORS.get(bar.health, self._color))


def rows_of(charts: Sequence[Chart], most: float, size: BarSize) -> list[Row]:
    """All have their text beside their bars, or all below."""
    rows = [Row(chart, most, size, True) for chart in charts]
    is_alike = all(row.is_beside for row in rows if row.has_bars)
    return rows if is_alike else [Row(chart, most, size, False) for chart in charts]


class Charted(Paragraph):
    """A paragraph with charts below it."""

    rows: list[Row]

    @staticmethod
    def below(text: Paragraph, charts: Sequence[Chart], most: float) -> Paragraph:
        if charts[1:] and not any(chart.bars or chart.is_wrong for chart in charts):
            charts = [Chart(joined(*(chart.text for chart in charts)))]
        charted = Charted(text)
        charted.rows = rows_of(charts, most, IN_BOX)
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


def left_inside(charts: Sequence[Chart], is_apart: bool) -> list[Chart]:
    """The cause stays in its box, even where the other charts stand apart in a margin."""
    return [chart for chart in charts if chart.topic == Topic.CAUSE or not is_apart]
