"""How a box, a frame and a line look: their sizes, and their marks once they have a place."""

import math
import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from itertools import product

from modelviz.layout.charts import Charted, left_inside
from modelviz.layout.scene import Mark, Path, Point, Rect, Shape, Text
from modelviz.layout.text import NORMAL, SMALL, Line, Paragraph, width_of
from modelviz.passes.records import Role
from modelviz.view.records import SMALL_FORMS, Box, Calling, Form, Frame, FrameForm, Link, Word

HEAT_STEPS = 10
"""A theme has the colours `heat.0` to `heat.10`."""
FADED = "faded."
"""Before the name of a colour, it names a paler one."""
BADGE = 5.2
"""The radius of the disc around a panel's letter."""
CARDS = 4
"""How far the cards behind a frame or a box of copies stick out."""
_CIRCLE, _ARROW = 11, 4.5
_RADII = {Form.END: 7, Form.STUB: 5}
_PADDINGS = {Form.END: (16, 4.4), Form.STUB: (7, 2.6), Form.PORT: (2, 0), Form.TAP: (3, 1)}
_DASHED, _DOTTED = (2.5, 1.8), (0.8, 1.6)
_BOLD = 1.3
"""The weight of what is marked, highlighted or has failed."""
_BESIDE_BARS = 20
"""The least height of a box with bars in a margin, which leaves a gap to those of the next."""
_CALLS_HEIGHT = 2 * BADGE + 1.5
_ONE_LINE = 1.25
"""A container's text may be so much wider than its calls, rather than take another line."""
_CALLS_SLACK = 1.4
"""A row of calls may be wider than a line of text by this factor, since two rows are tall."""


class Detail(Enum):
    """How much the boxes say."""

    FULL = auto()
    TERSE = auto()
    """Only heavy closed boxes say what they hold."""
    BARE = auto()
    """Only the heaviest do, and shapes are given only at the ends and where streams meet."""
    TIGHT = auto()
    """None does, and titles are as small as other text, with little room around them."""


_TELLING = {Detail.TERSE: 0.1, Detail.BARE: 0.33, Detail.TIGHT: 1}
"""A closed box with this share of the model says what it holds even where room is short."""


def shape_of(box: Box, detail: Detail) -> str:
    is_kept = box.form == Form.END or (box.keeps_shape and detail == Detail.BARE)
    return box.shape if detail in (Detail.FULL, Detail.TERSE) or is_kept else ""


class Look:
    """A box, measured."""

    def __init__(
        self, box: Box, most: float, holds_shape: bool, detail: Detail, is_apart: bool = False
    ) -> None:
        """`most` is the width of text. Where lines have no room beside them, it `holds_shape`.
        If `is_apart`, its charts stand in a margin."""
        self.box = box
        is_small = box.form in SMALL_FORMS
        title = Line(box.title, SMALL if detail == Detail.TIGHT else NORMAL, box.is_named, "text")
        lines = [Line(box.title) if is_small else title, *map(Line, box.lines)]
        self.is_round = box.form in (Form.SUM, Form.PRODUCT)
        is_telling = min(box.share, 1) > _TELLING.get(detail, 0) and not box.calls
        is_bare = not any(box.lines) and not box.calls
        lines += [Line(box.contents)] * (detail == Detail.FULL or is_telling or is_bare)
        shape = shape_of(box, detail) * holds_shape
        lines += [Line("→ " * (box.form not in (Form.END, Form.PORT)) + shape)] * bool(shape)
        self.has_badge = len(box.calls) == 1 and box.calling != Calling.HELD
        self._calls = [] if self.has_badge else _rows_of(box.call_phrases(), most * _CALLS_SLACK)
        rows = [*map(_width, self._calls)]
        most = max([most, *rows]) * (_ONE_LINE if rows and box.calling == Calling.HELD else 1)
        text = Paragraph.of([] if self.is_round else lines, most)
        self.is_wrapped = len(text) > sum(bool(line.text) for line in lines) or len(rows) > 1
        self.text = Charted.below(text, left_inside(box.charts, is_apart), most)
        self._text_height = self.text.height + _CALLS_HEIGHT * len(self._calls)
        across, down = _PADDINGS.get(box.form) or (
            (6, 2.6) if detail == Detail.TIGHT else (11, 4.4)
        )
        self.width = max([self.text.width, *rows]) + across
        self.height = self._text_height + down
        if is_apart and any(chart.bars for chart in box.charts):
            self.height = max(self.height, _BESIDE_BARS)
        if self.has_badge and self.text:  # The badge must not touch the first line.
            self.width = max(self.width, self.text[0].width + 2 * BADGE + 5)
        self._cards = CARDS * box.is_parallel
        self.width, self.height = self.width + self._cards, self.height + self._cards
        if self.is_round:
            self.width = self.height = _CIRCLE

    def marks(self, rect: Rect, hottest: float | None) -> list[Mark]:
        rect = rect._replace(right=rect.right - self._cards, bottom=rect.bottom - self._cards)
        box, (x, y) = self.box, rect.centre
        fill, line = box_colors(box, hottest)
        weight = _BOLD if is_bold(box) else 0.7
        is_dashed = box.form == Form.STUB or box.tone == "removed"
        radius = _RADII.get(box.form, _CIRCLE / 2 if self.is_round else 3.5)
        marks: list[Mark] = []
        if box.form != Form.PORT:
            outline = Shape(rect, radius, fill, line, weight, _DASHED * is_dashed)
            marks += _with_cards(outline) if self._cards else [outline]
        if self.is_round:
            arms = [(3.2, 0), (0, 3.2)] if box.form == Form.SUM else [(2.3, 2.3), (2.3, -2.3)]
            marks += [Path(((x - a, y - b), (x + a, y + b)), line) for a, b in arms]
        top = y - self._text_height / 2
        marks += self.text.marks((x, top))
        marks += _underlines(box, [mark for mark in marks if isinstance(mark, Text)])
        for place, row in enumerate(self._calls):
            left, middle = (
                x - _width(row) / 2,
                top + self.text.height + _CALLS_HEIGHT * (place + 0.5),
            )
            for word in row:
                at = left + _width([word]) / 2, middle
                text = Text((at[0], middle + 2.4), word.text, SMALL, "detail")
                marks += badge(word.text, at) if word.is_letter else [text]
                left += _width([word])
        if self.has_badge:
            marks += badge(box.calls[0].letter, (rect.right - 1, rect.top + 1))
        return faded(marks) if box.is_faded else marks


look_of = lru_cache(maxsize=1 << 10)(Look)


def _with_cards(shape: Shape) -> list[Shape]:
    return [shape._replace(rect=shape.rect.moved(by, by)) for by in (CARDS, CARDS / 2, 0)]


def _underlines(box: Box, texts: list[Text]) -> Iterator[Shape]:
    """A bar in its own colour under each layer of Conv · BN · ReLU that has one."""
    for (word, color), text in product(box.touch.layer_colors, texts):
        for found in re.finditer(rf"(?:^|(?<=· )){re.escape(word)}(?= ·|$)", text.text):
            ends = (*found.span(), len(text.text))
            start, stop, whole = (width_of(text.text[:n], text.size, text.is_bold) for n in ends)
            x, y = text.at[0] - whole / 2, text.at[1] + 0.8
            yield Shape(Rect(x + start - 1, y, x + stop + 1, y + 1.8), 0.9, f"{color}.line")


def look_of_sign(sample: Box, rect: Rect) -> list[Mark]:
    """A blank box for a legend."""
    look = Look(sample, 0, False, Detail.BARE)
    return look.marks(rect if look.is_round else rect.grown(0, -1.5), None)


def is_bold(item: Box | Frame) -> bool:
    is_error = isinstance(item, Box) and item.role == Role.ERROR
    return bool(item.tone) or item.touch.highlight or is_error


def faded(marks: list[Mark]) -> list[Mark]:
    def paler(name: str) -> str:
        return name if name in ("", "background") or name.startswith(FADED) else FADED + name

    return [
        mark._replace(fill=paler(mark.fill), line=paler(mark.line))
        if isinstance(mark, Shape)
        else mark._replace(color=paler(mark.color))
        for mark in marks
    ]


def box_colors(box: Box, hottest: float | None) -> tuple[str, str]:
    """Its fill and its line. Heat goes by the square root, so that small shares still show."""
    key = box.role if box.role == Role.ERROR else box.tone or box.touch.color or box.role
    fill, line = f"{key}.fill", f"{key}.line"
    if box.heat is not None:
        fill, line = f"heat.{round(HEAT_STEPS * math.sqrt(box.heat / (hottest or 1)))}", "op.line"
        line = f"{key}.line" if box.touch.color else line
    elif box.form == Form.STUB and key == box.role:
        line = "frame.line"
    elif box.form == Form.TAP and key == box.role and not box.touch.highlight:
        fill = line = "frame.fill"  # It is there to be clicked, and not to be seen.
    return FADED * box.is_faded + fill, FADED * box.is_faded + line


def frame_colors(frame: Frame) -> tuple[str, str]:
    key = "loop" if frame.form in (FrameForm.LOOP, FrameForm.SHARED) else "frame"
    fill, line = f"{key}.fill", f"{frame.tone or key}.line"
    if color := frame.touch.color:  # It is paler than a box, since boxes lie on it.
        fill, line = f"{FADED}{color}.fill", f"{frame.tone or color}.line"
    elif frame.touch.highlight:
        line = "edge"
    return FADED * frame.is_faded + fill, FADED * frame.is_faded + line


def line_color(link: Link) -> str:
    return FADED * link.is_faded + (f"{link.tone}.line" if link.tone else "edge")


def badge(letter: str, centre: Point) -> list[Mark]:
    x, y = centre
    return [
        Shape(Rect.at(centre, 2 * BADGE, 2 * BADGE), BADGE, "text"),
        Text((x, y + 2.4), letter, SMALL + 0.5, "background", is_bold=True),
    ]


def _width(words: list[Word]) -> float:
    return sum(3 + (2 * BADGE if w.is_letter else width_of(w.text, SMALL)) for w in words)


def _rows_of(phrases: list[list[Word]], most: float) -> list[list[Word]]:
    rows: list[list[Word]] = []
    for phrase in phrases:
        if rows and _width(both := [*rows[-1], Word("·"), *phrase]) <= most:
            rows[-1] = both
        else:
            rows.append(phrase)
    return rows


@lru_cache(maxsize=1 << 10)
def frame_title(frame: Frame, most: float, is_apart: bool) -> Paragraph:
    lines = [Line(frame.title, NORMAL, True, "text"), *map(Line, frame.lines)]
    return Charted.below(Paragraph.of(lines, most), left_inside(frame.charts, is_apart), most)


def frame_marks(frame: Frame, rect: Rect, title: Paragraph, at: Point) -> list[Mark]:
    """`at` is the top left of the title."""
    fill, line = frame_colors(frame)
    is_dashed = frame.form == FrameForm.SHARED or frame.tone == "removed"
    shape = Shape(rect, 6, fill, line, _BOLD if is_bold(frame) else 0.7, _DASHED * is_dashed)
    shapes = _with_cards(shape) if frame.form == FrameForm.COPIES else [shape]
    marks: list[Mark] = [*shapes, *title.marks(at, is_centred=False)]
    return faded(marks) if frame.is_faded else marks


def line_marks(link: Link, points: list[Point], forks: list[Point]) -> list[Mark]:
    """A line with its arrow, and a dot wherever it leaves another line from its source."""
    color = line_color(link)
    dashes = _DASHED if link.loop or link.tone == "removed" else _DOTTED if link.is_saved else ()
    (x0, y0), (x1, y1) = points[-2:]
    length = math.dist(points[-2], points[-1]) or 1
    dx, dy = (x1 - x0) / length * _ARROW, (y1 - y0) / length * _ARROW
    base = x1 - dx, y1 - dy
    head = (
        (x1, y1),
        (base[0] - dy * 0.45, base[1] + dx * 0.45),
        (base[0] + dy * 0.45, base[1] - dx * 0.45),
    )
    # Saved activations gather in one line. Drawn from their common end, their dots coincide.
    way = (*points[:-1], base)[:: -1 if link.is_saved else 1]
    return [
        Path(way, color, 1.1 if link.tone else 0.75, dashes),
        Path(head, color, 0),
        *(Shape(Rect.at(fork, 3, 3), 1.5, color) for fork in forks),
    ]
