"""A scene as a draw.io file: native shapes, in their frames, with every line attached."""

import math
from itertools import pairwise
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from modelviz.escape import html_text, one_line
from modelviz.layout.scene import Path, Point, Rect, Scene, Shape
from modelviz.render.objects import Connector, Thing, is_circle, objects_of
from modelviz.render.svg import length_text, screen_scale
from modelviz.render.theme import Theme
from modelviz.view.records import Frame, View

_LAYER = "1"
_ROOM_ABOVE = 5
"""In pixels, what draw.io adds above a label that is set at the top of its shape."""
_ARROW = 3.6
"""In points, the size that makes its arrow as long as the scene's."""

_Style = dict[str, str | float]


def to_drawio(view: View, scene: Scene, theme: Theme) -> str:
    """It is as large as the SVG is on a screen."""
    writer, (things, connectors) = _Writer(view, scene, theme), objects_of(view, scene)
    for thing in things:
        writer.add_thing(thing)
    for connector in connectors:
        writer.add_connector(connector)
    file = Element("mxfile", host="modelviz")
    diagram = SubElement(file, "diagram", id="figure", name=one_line(view.title))
    model = SubElement(diagram, "mxGraphModel", page="0", background=theme.colors["background"])
    model.append(writer.root)
    ElementTree.indent(file)
    return ElementTree.tostring(file, encoding="unicode") + "\n"


class _Writer:
    def __init__(self, view: View, scene: Scene, theme: Theme) -> None:
        self._names, self._theme = view.names(), theme
        self._pixels, self._arrow = screen_scale(scene), _ARROW * scene.scale
        self._ids: dict[Thing | None, str] = {None: _LAYER}
        self.root = Element("root")
        SubElement(self.root, "mxCell", id="0")
        SubElement(self.root, "mxCell", {"id": _LAYER, "parent": "0"})

    def add_thing(self, thing: Thing) -> None:
        parent = thing.parent
        if thing.cards:  # A cell is drawn over its parent, so they and the frame make a group.
            group = Thing(Rect.around([thing.rect, *(card.rect for card in thing.cards)]))
            self._place(self._vertex(group, parent, {"connectable": 0}), group.rect, parent)
            for card in thing.cards:
                cell = self._vertex(Thing(card.rect, card), group, {"connectable": 0})
                self._place(cell, card.rect, group)
            parent = group
        if thing.subject or not parent:
            is_frame = isinstance(thing.subject, Frame)
            style: _Style = {"container": 1, "collapsible": 0} if is_frame else {}
            self._place(self._vertex(thing, parent, style), thing.rect, parent)
        else:  # It keeps its place on its box, even if that is resized.
            cell = self._vertex(thing, parent, {"connectable": 0})
            self._pin(cell, thing.rect, _fractions(thing.rect.centre, parent.rect))

    def add_connector(self, connector: Connector) -> None:
        source, target, line, forks = connector
        parent, points = _common_frame(source, target), line.points
        style = self._stroke(line.color, line.weight, line.dashes)
        style |= {"edgeStyle": _routing(connector), "jettySize": 0}
        style |= {"rounded": 0, "endArrow": "block", "endSize": self._arrow * self._pixels}
        for end, thing, point in (("exit", source, points[0]), ("entry", target, points[-1])):
            x, y = _fractions(point, thing.rect)
            style |= {f"{end}X": f"{x:.4f}", f"{end}Y": f"{y:.4f}", f"{end}Perimeter": 0}
        ends = {"source": self._ids[source], "target": self._ids[target]}
        edge = self._cell(self._ids[parent], style, edge="1", **ends)
        geometry = SubElement(edge, "mxGeometry", {"relative": "1", "as": "geometry"})
        corners = SubElement(geometry, "Array", {"as": "points"})
        left, top = parent.rect[:2] if parent else (0, 0)
        for x, y in points[1:-1]:
            SubElement(corners, "mxPoint", self._lengths(x=x - left, y=y - top))
        for fork in forks:
            dot = self._cell(edge.attrib["id"], self._paint(fork), vertex="1", connectable="0")
            self._pin(dot, fork.rect, (2 * _share_along(line, fork.rect.centre) - 1, 0))

    def _vertex(self, thing: Thing, parent: Thing | None, style: _Style) -> Element:
        paint = self._paint(thing.outline) | self._text_style(thing) | style
        cell = self._cell(self._ids[parent], paint, vertex="1", value=self._label(thing))
        if thing.subject:
            cell.set("id", self._names[thing.subject.id])
        self._ids[thing] = cell.attrib["id"]
        return cell

    def _cell(self, parent: str, style: _Style, **attributes: str) -> Element:
        values = {k: v if isinstance(v, str) else length_text(v) for k, v in style.items()}
        text = "".join(f"{key}={value};" for key, value in values.items())
        common = {"id": f"c{len(self.root)}", "parent": parent, "style": text}
        return SubElement(self.root, "mxCell", common | attributes)

    def _place(self, cell: Element, rect: Rect, parent: Thing | None) -> None:
        x, y, _, _ = rect.moved(-parent.rect.left, -parent.rect.top) if parent else rect
        place = self._lengths(x=x, y=y, width=rect.width, height=rect.height)
        SubElement(cell, "mxGeometry", place | {"as": "geometry"})

    def _pin(self, cell: Element, rect: Rect, at: Point) -> None:
        """Puts its middle at these fractions of its parent."""
        place = {"x": f"{at[0]:.4f}", "y": f"{at[1]:.4f}", "relative": "1", "as": "geometry"}
        size = self._lengths(width=rect.width, height=rect.height)
        offset = self._lengths(x=-rect.width / 2, y=-rect.height / 2) | {"as": "offset"}
        SubElement(SubElement(cell, "mxGeometry", place | size), "mxPoint", offset)

    def _lengths(self, **points: float) -> dict[str, str]:
        return {name: length_text(value * self._pixels) for name, value in points.items()}

    def _paint(self, shape: Shape | None) -> _Style:
        if not shape:
            return {"fillColor": "none", "strokeColor": "none"}
        style = self._stroke(shape.line, shape.weight, shape.dashes)
        style["fillColor"] = self._theme.colors[shape.fill]
        if is_circle(shape):
            return {"shape": "ellipse", "perimeter": "ellipsePerimeter"} | style
        diameter = 2 * shape.radius * self._pixels
        return {"rounded": int(diameter > 0), "absoluteArcSize": 1, "arcSize": diameter} | style

    def _stroke(self, color: str, weight: float, dashes: tuple[float, ...]) -> _Style:
        style: _Style = {"strokeColor": self._theme.colors[color] if color else "none"}
        style["strokeWidth"] = weight * self._pixels
        pattern = " ".join(length_text(dash / weight) for dash in dashes)
        return style | {"dashed": 1, "dashPattern": pattern} if dashes else style

    def _text_style(self, thing: Thing) -> _Style:
        if not thing.label:
            return {}
        first, text, rect, pixels = thing.label[0], thing.label_rect, thing.rect, self._pixels
        style: _Style = {"html": 1, "spacing": 0, "fontFamily": self._theme.font}
        style |= {"fontSize": first.size * pixels, "fontColor": self._theme.colors[first.color]}
        if not first.is_centred:
            style |= {"align": "left", "spacingLeft": (text.left - rect.left) * pixels}
        if isinstance(thing.subject, Frame):
            above = (text.top - rect.top) * pixels - _ROOM_ABOVE
            return style | {"verticalAlign": "top", "spacingTop": above}
        return style | {"spacingBottom": 2 * (rect.centre[1] - text.centre[1]) * pixels}

    def _label(self, thing: Thing) -> str:
        lines = []
        for line in thing.label:
            words, first = html_text(line.text), thing.label[0]
            size, color = length_text(line.size * self._pixels), self._theme.colors[line.color]
            is_like = (line.size, line.color) == (first.size, first.color)
            look = "" if is_like else f' style="font-size:{size}px;color:{color}"'
            lines.append(f"<div{look}>{f'<b>{words}</b>' if line.is_bold else words}</div>")
        return "".join(lines)


def _routing(connector: Connector) -> str:
    """The usual routing goes round an end that has no sides, as a panel's port has none."""
    steps = pairwise(connector.line.points)
    if not all(math.isclose(a[0], b[0]) or math.isclose(a[1], b[1]) for a, b in steps):
        return "none"
    has_sides = connector.source.outline and connector.target.outline
    return "orthogonalEdgeStyle" if has_sides else "segmentEdgeStyle"


def _fractions(point: Point, rect: Rect) -> Point:
    return (point[0] - rect.left) / rect.width, (point[1] - rect.top) / rect.height


def _common_frame(first: Thing, second: Thing) -> Thing | None:
    """A line that belongs to it keeps its corners when the frame is dragged."""

    def frames(thing: Thing) -> list[Thing]:
        return [thing.parent, *frames(thing.parent)] if thing.parent else []

    around = frames(second)
    return next((frame for frame in frames(first) if frame in around), None)


def _share_along(line: Path, point: Point) -> float:
    """How much of a line comes before this point on it."""
    length, found = 0.0, []
    for start, end in pairwise(line.points):
        before, whole = math.dist(start, point), math.dist(start, end)
        found.append((before + math.dist(point, end) - whole, length + before))
        length += whole
    return min(found)[1] / length
