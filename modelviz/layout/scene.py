"""Shapes, paths and text, in points from the top left. Every picture format is painted from this.

A colour is the name of one in a theme, such as `linear.fill`.
"""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from modelviz.view.records import Box, Frame, Link

Point = tuple[float, float]


class Rect(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def at(cls, centre: Point, width: float, height: float) -> "Rect":
        x, y = centre
        return cls(x - width / 2, y - height / 2, x + width / 2, y + height / 2)

    @classmethod
    def around(cls, rects: Iterable["Rect"]) -> "Rect":
        lefts, tops, rights, bottoms = zip(*rects, strict=True)
        return cls(min(lefts), min(tops), max(rights), max(bottoms))

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def centre(self) -> Point:
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    def meets(self, other: "Rect") -> bool:
        return all(self[i] < other[i + 2] and other[i] < self[i + 2] for i in (0, 1))

    def moved(self, x: float, y: float) -> "Rect":
        return Rect(self.left + x, self.top + y, self.right + x, self.bottom + y)

    def grown(self, x: float, y: float) -> "Rect":
        return Rect(self.left - x, self.top - y, self.right + x, self.bottom + y)

    def transposed(self) -> "Rect":
        return Rect(self.top, self.left, self.bottom, self.right)


class Shape(NamedTuple):
    """A rectangle with round corners. A circle is one too."""

    rect: Rect
    radius: float
    fill: str
    line: str = ""
    weight: float = 0.7
    dashes: tuple[float, ...] = ()


class Path(NamedTuple):
    points: tuple[Point, ...]
    color: str
    weight: float = 0.7
    """With none, it is a filled polygon."""
    dashes: tuple[float, ...] = ()


class Text(NamedTuple):
    at: Point
    """On the baseline."""
    text: str
    size: float
    color: str = "text"
    is_bold: bool = False
    is_centred: bool = True


Mark = Shape | Path | Text


class Group(Struct):
    """The marks that show one thing of the view."""

    marks: list[Mark]
    subject: Box | Frame | Link | None = None


class Scene(Struct):
    width: float
    height: float
    heading: list[Mark] = []
    """With the legend and the footnote."""
    groups: list[Group] = []
    """From back to front."""
    scale: float = 1
    """How much larger than on paper everything in it is."""
    fits_page: bool = True

    def colors(self) -> list[str]:
        marks = (*self.heading, *(mark for group in self.groups for mark in group.marks))
        pairs = ((m.fill, m.line) if isinstance(m, Shape) else (m.color,) for m in marks)
        return sorted({name for pair in pairs for name in pair if name})


def placed(mark: Mark, x: float, y: float, scale: float = 1) -> Mark:
    """The mark moved, and then enlarged about the origin."""
    if isinstance(mark, Text):
        at = (mark.at[0] + x) * scale, (mark.at[1] + y) * scale
        return mark._replace(at=at, size=mark.size * scale)
    weight, dashes = mark.weight * scale, tuple(dash * scale for dash in mark.dashes)
    if isinstance(mark, Path):
        points = tuple(((a + x) * scale, (b + y) * scale) for a, b in mark.points)
        return Path(points, mark.color, weight, dashes)
    rect = Rect(*(side * scale for side in mark.rect.moved(x, y)))
    return Shape(rect, mark.radius * scale, mark.fill, mark.line, weight, dashes)
