"""A scene as objects that hold and join each other, for the formats that people edit."""

import math
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from modelviz.layout.scene import Group, Mark, Path, Point, Rect, Scene, Shape, Text
from modelviz.layout.text import Line, width_of
from modelviz.view.records import Box, Form, Frame, Link, View

_SIGNS = {Form.SUM: "+", Form.PRODUCT: "×"}
_SIGN_SIZE = 0.9
"""Of the diameter of its circle."""


@dataclass(eq=False)
class Thing:
    """A box, a frame, a badge or a piece of text."""

    rect: Rect
    outline: Shape | None = None
    label: list[Text] = field(default_factory=list)
    subject: Box | Frame | None = None
    parent: "Thing | None" = None
    """The frame that it lies in; or for what has no subject, the box or frame that it is on."""
    cards: list[Shape] = field(default_factory=list)
    """What lies behind a frame or a box of copies."""

    @property
    def label_rect(self) -> Rect:
        return Rect.around(map(_extent, self.label))


class Connector(NamedTuple):
    source: Thing
    target: Thing
    line: Path
    """From the outline of the source to the tip of the arrow."""
    forks: list[Shape]


def objects_of(view: View, scene: Scene) -> tuple[list[Thing], list[Connector]]:
    """Each thing comes after its parent."""
    groups = {g.subject.id: g for g in scene.groups if isinstance(g.subject, Box | Frame)}
    lines = {g.subject: _line(g) for g in scene.groups if isinstance(g.subject, Link)}
    things, by_id = _loose(scene.heading, None), dict[str, Thing]()

    def add(item: Box | Frame, parent: Thing | None) -> None:
        if item.id in groups:  # The overview has no outline.
            thing, rest = _thing(item, groups[item.id].marks, lines)
            thing.parent, by_id[item.id], parent = parent, thing, thing
            things.extend([thing, *_loose(rest, thing)])
        for inner in item.items if isinstance(item, Frame) else ():
            add(inner, parent)

    for panel in view.panels:
        add(panel.content, None)
    for text in _loose([m for g in scene.groups if not g.subject for m in g.marks], None):
        corner = text.rect[:2]  # An array's shape stands just below the box that gives it.
        said = "".join(line.text for line in text.label) or None
        givers = (thing for thing in by_id.values() if getattr(thing.subject, "shape", "") == said)
        text.parent = min(givers, key=lambda t: math.dist(_foot(t.rect), corner), default=None)
        things.append(text)
    return things, [Connector(by_id[k.source], by_id[k.target], *v) for k, v in lines.items()]


def is_circle(shape: Shape) -> bool:
    return max(shape.rect.width, shape.rect.height) <= 2.001 * shape.radius


def _thing(
    item: Box | Frame, marks: list[Mark], lines: dict[Link, tuple[Path, list[Shape]]]
) -> tuple[Thing, list[Mark]]:
    """It, and the marks on it that are neither its outline nor its label."""
    if item.form == Form.PORT:  # It has no outline, so it is where its lines end.
        ends = [line.points[0] for link, (line, _) in lines.items() if link.source == item.id]
        ends += [line.points[-1] for link, (line, _) in lines.items() if link.target == item.id]
        rect = Rect.around(Rect.at(end, 1, 1) for end in ends or [(0, 0)])
        return Thing(rect, subject=item), marks
    shapes = [m for m in takewhile(lambda m: isinstance(m, Shape), marks) if isinstance(m, Shape)]
    *cards, outline = shapes if isinstance(item, Frame) or item.is_parallel else shapes[:1]
    rest, rect = marks[len(cards) + 1 :], outline.rect
    if isinstance(item, Box) and item.form in _SIGNS:
        return Thing(rect, outline, [_sign(item.form, rect)], item), []
    label = _paragraph(rest)
    return Thing(rect, outline, label, item, cards=cards), rest[len(label) :]


def _sign(form: Form, circle: Rect) -> Text:
    size, (x, y) = _SIGN_SIZE * circle.width, circle.centre
    return Text((x, y + 0.35 * size), _SIGNS[form], size)


def _loose(marks: list[Mark], parent: Thing | None) -> list[Thing]:
    """A text that lies on the shape before it, as a badge's letter does, is that shape's label."""
    things: list[Thing] = []
    for mark in marks:
        if isinstance(mark, Shape):
            things.append(Thing(mark.rect, mark, parent=parent))
        elif isinstance(mark, Path) and things:  # An arm of the sign in a circle.
            (x0, y0), (x1, y1) = mark.points
            form = Form.PRODUCT if x0 != x1 and y0 != y1 else Form.SUM
            things[-1].label = [_sign(form, things[-1].rect)]
        elif isinstance(mark, Text):
            last = things[-1] if things and not things[-1].label else None
            x, y = mark.at
            if last and last.rect.top < y < last.rect.bottom and x < last.rect.right:
                last.label = [mark]
            else:
                things.append(Thing(_extent(mark), label=[mark], parent=parent))
    return things


def _paragraph(marks: list[Mark]) -> list[Text]:
    """The lines at the start that stand one below the other."""
    texts = [m for m in takewhile(lambda m: isinstance(m, Text), marks) if isinstance(m, Text)]
    return list(takewhile(lambda text: text.at[0] == texts[0].at[0], texts))


def _extent(text: Text) -> Rect:
    (x, y), width = text.at, width_of(text.text, text.size, text.is_bold)
    middle = x + width / 2 * (not text.is_centred), y - 0.35 * text.size
    return Rect.at(middle, width, Line(text.text, text.size).height)


def _line(group: Group) -> tuple[Path, list[Shape]]:
    line, head = (mark for mark in group.marks if isinstance(mark, Path))
    forks = [mark for mark in group.marks if isinstance(mark, Shape)]
    return line._replace(points=(*line.points[:-1], head.points[0])), forks


def _foot(rect: Rect) -> Point:
    return rect.centre[0], rect.bottom
