"""Measures and wraps text, by the widths in the font that PDF and PNG are set in."""

import re
import unicodedata
from functools import cache, lru_cache

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from modelviz.escape import one_line
from modelviz.layout.font_widths import Widths, read_widths
from modelviz.layout.placing.run_graphviz import widths_read_ahead
from modelviz.layout.scene import Point, Text

SMALL, NORMAL, LARGE = 7, 8, 11
"""The sizes of text, in points. A slide enlarges the whole figure."""
_LEADING = 1.2
_UNKNOWN = 1.05
"""The width, in ems, given to a character that the font lacks. That is enough for CJK."""
_BREAKS = (
    r"(?<= · )(?<!\b[A-Z]N · )|(?<=: )",
    r"(?<=, )(?![^\[]*\]|(?<=\b[a-z], )[a-z]\b(?! =))",
    r"(?<= )(?!×(?!\d+ steps)|= |· |steps)(?<![=×,] )(?<!^\d )",
    r"(?<=[_./-])|(?<=[a-z])(?=[A-Z][a-z])",
)
"""Where a line may break, the best first: phrases, of which "BN · ReLU" is one; list items; words;
and parts of a name."""
_SLACK, _EVEN = 1.1, 0.7
"""How much too long a line may be; and the longer row's share of one that is broken evenly."""
_NAME_SLACK = 1.25
"""A name is broken only if it is this much wider than a line may be."""


@cache
def _widths() -> tuple[Widths, Widths]:
    if text := widths_read_ahead():
        return msgspec.json.decode(text, type=tuple[Widths, Widths])
    return read_widths()


@lru_cache(maxsize=1 << 14)
def width_of(text: str, size: float, is_bold: bool = False) -> float:
    widths = _widths()[is_bold]
    return size * sum(widths.get(ord(c), _UNKNOWN * (not unicodedata.combining(c))) for c in text)


class Line(Struct, frozen=True):
    text: str
    size: float = SMALL
    is_bold: bool = False
    color: str = "detail"

    @property
    def width(self) -> float:
        return width_of(self.text, self.size, self.is_bold)

    @property
    def height(self) -> float:
        return self.size * _LEADING


class Paragraph(tuple[Line, ...]):
    """Lines one below the other."""

    @classmethod
    def of(cls, lines: list[Line], most: float) -> "Paragraph":
        """Each is broken into lines that are at most this wide, as far as can be."""
        return cls(piece for line in lines if line.text for piece in _wrapped(line, most))

    @classmethod
    def within(cls, lines: list[Line], most: float) -> "Paragraph":
        """The same, where not even a little more room is to be had."""
        loose = cls.of(lines, most)
        return loose if loose.width <= most else cls.of(lines, most / _NAME_SLACK)

    @property
    def width(self) -> float:
        return max((line.width for line in self), default=0)

    @property
    def height(self) -> float:
        return sum(line.height for line in self)

    def marks(self, top: Point, is_centred: bool = True) -> list[Text]:
        (x, y), marks = top, []
        for line in self:
            baseline = x, y + line.height / 2 + 0.35 * line.size
            marks.append(Text(baseline, line.text, line.size, line.color, line.is_bold, is_centred))
            y += line.height
        return marks


@lru_cache(maxsize=1 << 12)
def _wrapped(line: Line, most: float) -> list[Line]:
    """A line that is only a little too long stays whole, and two rows are made about as long."""
    if line.width <= most * _SLACK:
        return [replace(line, text=one_line(line.text))]
    rows = _broken(line, most)
    if len(rows) == 2 and rows[1].width < rows[0].width / 3:
        even = _broken(line, _EVEN * line.width)
        return even if len(even) == 2 and even[0].width <= rows[0].width else rows
    return rows


def _broken(line: Line, most: float) -> list[Line]:
    def width(row: str) -> float:
        return width_of(_trimmed(row), line.size, line.is_bold)

    def broken(text: str, level: int) -> list[str]:
        slack = _NAME_SLACK if level == len(_BREAKS) - 1 else 1
        if level == len(_BREAKS) or width(text) <= most * slack:
            return [text]
        rows = [""]
        for piece in filter(None, re.split(_BREAKS[level], text)):
            if width(rows[-1] + piece) <= most:
                rows[-1] += piece
            else:
                rows += broken(piece, level + 1)
        return [row for row in rows if row]

    return [replace(line, text=_trimmed(row)) for row in broken(one_line(line.text), 0)]


def _trimmed(row: str) -> str:
    return row.removesuffix(" · ").rstrip()
