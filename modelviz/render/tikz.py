"""A scene as TikZ that a person can edit: a style for each role, and lines between named nodes."""

import math
import re
from collections.abc import Container, Iterator
from itertools import accumulate, count, pairwise

from modelviz.escape import tex_text
from modelviz.layout.looks import FADED
from modelviz.layout.scene import Point, Scene, Shape, Text
from modelviz.layout.text import LARGE, NORMAL, SMALL, Line
from modelviz.render.objects import Connector, Thing, is_circle, objects_of
from modelviz.render.svg import length_text
from modelviz.render.theme import Theme
from modelviz.templating import render
from modelviz.view.records import Form, Frame, View

_PADDING = 2
"""In points, how much narrower than its box the text must be."""
_LONGEST_NAME = 24
_NAMES: dict[str, str] = {Form.SUM: "add", Form.PRODUCT: "multiply", Form.PORT: "port"}
_TEXT_KINDS: dict[tuple[float, str, bool], str] = {
    (LARGE, "text", True): "title",
    (NORMAL, "detail", False): "subtitle",
    (NORMAL, "text", True): "name",
    (NORMAL, "text", False): "text",
    (SMALL, "text", True): "smallname",
    (SMALL, "text", False): "smalltext",
    (SMALL, "detail", False): "detail",
}
"""By size, colour and weight, the command that sets a line."""
_NEAR = 0.01


def to_tikz(view: View, scene: Scene, theme: Theme) -> str:
    """The file compiles alone, and can be `\\input`. templates/figure.tex is what surrounds it."""
    writer, (things, connectors) = _Writer(theme, scene.scale), objects_of(view, scene)
    page = f"(0,0) rectangle {_point((scene.width, scene.height))};"
    body = [rf"\useasboundingbox {page}"]
    if theme.colors["background"] != "#ffffff":
        body.append(rf"\fill[{writer.color('background')}] {page}")
    body += [line for thing in things for line in writer.nodes(thing)]
    body += ["% The lines", *(line for one in connectors for line in writer.lines(one))]
    small = Line("", SMALL * scene.scale)
    sizes = {"width": scene.width, "height": scene.height, "padding": _PADDING}
    sizes |= {"size": small.size, "leading": small.height}
    found = {"colors": writer.colors, "styles": writer.styles, "texts": writer.texts}
    return render("figure.tex", body=body, **found, **{k: length_text(v) for k, v in sizes.items()})


class _Writer:
    """It collects the colours, styles and text commands that the nodes and lines use."""

    def __init__(self, theme: Theme, scale: float) -> None:
        self._theme, self._scale = theme, scale
        self._names: dict[Thing, str] = {}
        self.colors: dict[str, str] = {}
        self.styles: dict[str, str] = {}
        self.texts: dict[str, str] = {}

    def nodes(self, thing: Thing) -> Iterator[str]:
        """A box is one node. A frame's title and the cards behind it are nodes of their own."""
        is_frame, name = isinstance(thing.subject, Frame), ""
        if thing.subject:
            title = _NAMES.get(thing.subject.form, thing.subject.title)
            words = "-".join(re.findall("[a-z0-9]+", title.lower()))[:_LONGEST_NAME].strip("-")
            taken = {"current", *self._names.values()}
            self._names[thing] = _unused(words or "box", taken, "-")
            name = f" ({self._names[thing]})"
        if is_frame:
            yield f"% {self._names[thing]}"
        for card in thing.cards:
            look = self._look(Thing(card.rect, card))
            yield rf"\node[{look}] at {_point(card.rect.centre)} {{}};"
        if thing.label and not thing.outline:
            yield self._text_node(thing, thing.parent, thing.rect.width)
            return
        at = self._place(thing.rect.centre, None if thing.subject else thing.parent)
        label = "" if is_frame else self._label(thing)
        yield rf"\node[{self._look(thing)}]{name} at {at} {{{label}}};"
        if is_frame and thing.label:
            yield self._text_node(thing, thing, thing.label_rect.width)

    def lines(self, connector: Connector) -> Iterator[str]:
        """Each corner is a `|-` or a `-|`, so that it stays square when a node is moved."""
        source, target, line, forks = connector
        points, stroke = line.points, self._stroke(line.color, line.weight, line.dashes)
        kind = "dashed " * bool(line.dashes) + _style_name(line.color)
        style = _named(self.styles, f"mv {kind}", f"->, {stroke}", " ")
        middles = [((a[0] + b[0]) / 2, (a[1] + b[1]) / 2) for a, b in pairwise(points[1:-1])]
        stops = [*map(_point, middles), self._anchor(points[-1], target)]
        turns = ["|-" if abs(a[0] - b[0]) < _NEAR else "-|" for a, b in pairwise(points[:-1])]
        way = " ".join(f"{turn} {stop}" for turn, stop in zip(turns or ["--"], stops, strict=True))
        yield rf"\draw[{style}] {self._anchor(points[0], source)} {way};"
        for fork in forks:
            radius = length_text(fork.radius)
            yield rf"\fill[{self.color(fork.fill)}] {_point(fork.rect.centre)} circle ({radius}bp);"

    def color(self, key: str) -> str:
        name = "mv-" + key.replace(".", "-").replace("#", "")
        self.colors[name] = self._theme.colors[key][1:].upper()
        return name

    def _look(self, thing: Thing) -> str:
        size = f"size={length_text(thing.rect.width)} by {length_text(thing.rect.height)}"
        if not (shape := thing.outline):
            return size
        role = _style_name(shape.fill)
        kind = f"{role} circle" if is_circle(shape) else role
        kind = "badge" if is_circle(shape) and not thing.subject else kind
        return f"{_named(self.styles, f'mv {kind}', self._paint(shape), ' ')}, {size}"

    def _paint(self, shape: Shape) -> str:
        corners = f"rounded corners={length_text(min(shape.radius, shape.rect.height / 2))}bp"
        stroke = [self._stroke(shape.line, shape.weight, shape.dashes)] if shape.line else []
        return ", ".join([f"fill={self.color(shape.fill)}", *stroke, corners])

    def _stroke(self, color: str, weight: float, dashes: tuple[float, ...]) -> str:
        pattern = (
            ", dash pattern=on {}bp off {}bp".format(*map(length_text, dashes)) if dashes else ""
        )
        return f"draw={self.color(color)}, line width={length_text(weight)}bp{pattern}"

    def _text_node(self, thing: Thing, on: Thing | None, room: float) -> str:
        rect = thing.label_rect
        if thing.label[0].is_centred:
            options, at = "", rect.centre
        else:
            options, at = "anchor=west, align=left, ", (rect.left, rect.centre[1])
        options += f"room={length_text(room)}"
        lines = r"\\ ".join(self._lines(thing))
        return rf"\node[{options}] at {self._place(at, on)} {{{lines}}};"

    def _label(self, thing: Thing) -> str:
        """An empty last line makes room for the letters of panels, and for a probe's bars."""
        lines = self._lines(thing)
        below = 2 * (thing.rect.centre[1] - thing.label_rect.centre[1]) if lines else 0
        skip = length_text(below - Line("", SMALL * self._scale).height)
        return r"\\ ".join(lines) + rf"\\[{skip}bp] \mbox{{}}" * (below > 4 * self._scale)

    def _lines(self, thing: Thing) -> list[str]:
        """The `tex` of an edit takes the place of its name, on however many lines that is."""
        item, sources = thing.subject, [tex_text(text.text) for text in thing.label]
        lines = [*map(self._line, thing.label, sources)]
        if not (item and item.touch.tex and lines):
            return lines
        lengths = accumulate(len(text.text.replace(" ", "")) for text in thing.label)
        rows = 1 + sum(length < len("".join(item.title.split())) for length in lengths)
        copies = item.title.removeprefix(item.touch.name or item.title.partition(" ×")[0])
        source = f"{item.touch.tex} {tex_text(copies)}".strip()
        return [self._line(thing.label[0], source), *lines[rows:]]

    def _line(self, text: Text, source: str) -> str:
        size = length_text(text.size)
        weight = r"\bfseries" * text.is_bold
        look = rf"\fontsize{{{size}bp}}{{0}}{weight}\selectfont\color{{{self.color(text.color)}}}"
        color = text.color.removeprefix(FADED)
        kind = _TEXT_KINDS.get((round(text.size / self._scale, 1), color, text.is_bold))
        kind = kind or ("letter" if text.is_bold else "sign")
        command = _named(self.texts, rf"\mv{'faded' * (color != text.color)}{kind}", look, "")
        return f"{command}{{{source}}}"

    def _place(self, point: Point, on: Thing | None) -> str:
        return self._anchor(point, on) if on else _point(point)

    def _anchor(self, point: Point, thing: Thing) -> str:
        """The point, by its distance from the nearest anchor of a node."""
        rect, (x, y) = thing.rect, thing.rect.centre
        anchors = {"north": (x, rect.top), "south": (x, rect.bottom)}
        anchors |= {"west": (rect.left, y), "east": (rect.right, y)}
        if isinstance(thing.subject, Frame):
            anchors = {"north west": rect[:2]}
        side = min(anchors, key=lambda name: math.dist(anchors[name], point))
        shift = point[0] - anchors[side][0], point[1] - anchors[side][1]
        moved = f"[shift={{{_point(shift)}}}]" * (math.hypot(*shift) > _NEAR)
        return f"({moved}{self._names[thing]}.{side})"


def _style_name(color: str) -> str:
    return re.sub(r"#|\.(fill|line)$", "", color).replace(".", " ")


def _point(point: Point) -> str:
    return "({},{})".format(*map(length_text, point))


def _named(known: dict[str, str], name: str, meaning: str, joiner: str) -> str:
    """The name under which `known` has this meaning. Another meaning of a name gets a letter."""
    name = _unused(name, {key for key, other in known.items() if other != meaning}, joiner)
    known[name] = meaning
    return name


def _unused(name: str, taken: Container[str], joiner: str) -> str:
    """A TeX command's name can have no digit, so with no joiner the ending is B, C and so on."""
    endings = (f"{joiner}{n}" if joiner else chr(ord("A") + n - 1) for n in count(2))
    return name if name not in taken else next(name + e for e in endings if name + e not in taken)
