"""A panel, with its heading and its outline, as one piece to put on the page."""

from functools import cached_property

from modelviz.layout.arrangements.columns import Arrangement
from modelviz.layout.chart_margin import ChartMargin
from modelviz.layout.flow import Flow
from modelviz.layout.looks import BADGE, badge, faded, frame_marks, line_marks
from modelviz.layout.placing.cells import Style
from modelviz.layout.placing.placement import Placement
from modelviz.layout.placing.run_graphviz import Graphviz
from modelviz.layout.routing.line_names import name_places
from modelviz.layout.routing.lines import SPARE, lines_of
from modelviz.layout.scene import Group, Mark, Point, Rect, Shape, Text, placed
from modelviz.layout.text import NORMAL, SMALL, Line, Paragraph

_PADDING = SPARE + 2
_AFTER_TITLE = 6


class Tile:
    def __init__(
        self,
        flow: Flow,
        arrangement: Arrangement,
        style: Style,
        graphviz: Graphviz,
        strain: float = 0,
    ) -> None:
        """Nothing is measured until its size is asked for."""
        self.flow, self.style, self.strain = flow, style, strain
        self.arrangement, self._graphviz = arrangement, graphviz
        panel = flow.panel
        self._padding = _PADDING if panel.letter else 0
        heading = [Line(panel.content.title, NORMAL, True, "text"), *map(Line, panel.content.lines)]
        self._heading = Paragraph.of(heading if panel.letter else [], max(style.text_width, 112))

    @cached_property
    def placement(self) -> Placement:
        return Placement(self.flow, self.arrangement, self.style, self._graphviz)

    @cached_property
    def _margin(self) -> ChartMargin:
        return ChartMargin(self.flow, self.style.apart, self.style.text_width)

    @cached_property
    def _is_in_one_row(self) -> bool:
        """Whether the line under the title follows it instead. A turned panel is wide and low."""
        width = sum(line.width + _AFTER_TITLE for line in self._heading) + 2 * BADGE
        is_pair = len(self._heading) == 2 and not self._heading[1].is_bold
        return self.style.is_sideways and is_pair and width <= self.placement.length

    @cached_property
    def _top(self) -> float:
        """The room for the heading."""
        height = self._heading[0].height if self._is_in_one_row else self._heading.height
        return height and height + (SPARE + 1 if self.style.is_sideways else 2)

    def _heading_marks(self, x: float, y: float) -> list[Text]:
        title, *rest = self._heading.marks((x, y), is_centred=False)
        at = x + self._heading[0].width + _AFTER_TITLE, title.at[1]
        return [title, rest[0]._replace(at=at)] if self._is_in_one_row else [title, *rest]

    @property
    def pieces(self) -> tuple[Rect, ...]:
        """What the overview takes of the page. A panel may go after a column that ends early."""
        if self.style.apart:
            return (Rect(0, 0, *self._content),)
        rects = self.placement.column_rects or [Rect(0, 0, 0, 0)]
        return tuple(rect.transposed() if self.style.is_sideways else rect for rect in rects)

    def may_fit(self, width: float, height: float) -> bool:
        """Tells without Graphviz, where it can."""
        least = self.placement.least_breadth, self.placement.length
        across, down = least[::-1] if self.style.is_sideways else least
        around = 2 * self._padding
        is_small = across + around <= width and down + self._top + around <= height
        return is_small and self.size[0] <= width and self.size[1] <= height

    @cached_property
    def _content(self) -> Point:
        size = self.placement.breadth, self.placement.length
        if self.style.apart:
            return size[0] + self._margin.width, size[1]
        return size[::-1] if self.style.is_sideways else size

    @cached_property
    def size(self) -> Point:
        width, height = self._content
        heading = self._heading.width + 2 * BADGE + 3 if self._heading else 0
        return max(width, heading) + 2 * self._padding, height + self._top + 2 * self._padding

    def groups(self, rect: Rect, hottest: float | None, others: list[Rect]) -> list[Group]:
        """Its marks, in the middle of `rect`. Its lines keep out of the `others` on the page."""
        panel, groups = self.flow.panel, []
        if panel.letter:
            x, y = rect.left + self._padding, rect.top + self._padding - 1
            marks: list[Mark] = [
                Shape(rect, 6, "frame.fill", "frame.line"),
                *self._heading_marks(x + 2 * BADGE + 3, y),
                *badge(panel.letter, (x + BADGE, y + self._heading[0].height / 2)),
            ]
            groups.append(Group(faded(marks) if panel.content.is_faded else marks, panel.content))
        x = rect.left + (rect.width - self._content[0]) / 2
        y = rect.top + self._padding + self._top
        for group in self._content_groups(hottest, [r.moved(-x, -y).grown(2, 2) for r in others]):
            groups.append(Group([placed(mark, x, y) for mark in group.marks], group.subject))
        return groups

    def _content_groups(self, hottest: float | None, others: list[Rect]) -> list[Group]:
        flow, placement, groups = self.flow, self.placement, []
        is_sideways = self.style.is_sideways

        def turned(rect: Rect) -> Rect:
            return rect.transposed() if is_sideways else rect

        for frame in (frame for frame in flow.top.frames() if frame.id in placement.frames):
            at, title = turned(placement.titles[frame.id]), self.style.title(frame)
            marks = frame_marks(frame, turned(placement.frames[frame.id]), title, at[:2])
            groups.append(Group(marks, frame))
        lines = lines_of(placement, [*map(turned, others)])
        onward = {k.source for k, line in lines.items() if line.points[0][0] == line.points[1][0]}
        onward |= flow.boxes.keys() - {link.source for link in lines}
        onward -= flow.shapes_of_other_lines
        for link, line in lines.items():
            points, forks = (
                [p[::-1] if is_sideways else p for p in part] for part in (line.points, line.forks)
            )
            groups.append(Group(line_marks(link, points, forks), link))
        for name, box in flow.all_boxes.items():
            look = placement.looks.get(name) or self.style.look(box)
            groups.append(Group(look.marks(turned(placement.boxes[name]), hottest), box))
        shapes: list[Mark] = []
        for name in filter(onward.__contains__, placement.shapes):
            box = flow.boxes[name]
            shapes += _beside_line(box.shape, placement.shapes[name], box.is_faded)
        names = {link: link.name for link in lines}
        for name in placement.shapes.keys() - onward:  # Its result leaves by the side.
            box = flow.boxes[name]
            carrying = [k for k in lines if k.source == name and k.specs == (box.result,)]
            names |= {link: link.name or box.shape for link in carrying[-1:]}
        for link, rect in name_places(placement, lines, names, others).items():
            shapes += _beside_line(names[link], rect, link.is_faded)
        if self.style.apart:
            shapes += self._margin.marks(placement.breadth, placement.boxes | placement.titles)
        return [*groups, Group(shapes)] if shapes else groups


def _beside_line(words: str, rect: Rect, is_faded: bool) -> list[Mark]:
    text = Text((rect.left, rect.bottom - 1.6), words, SMALL, "detail", False, False)
    return faded([text]) if is_faded else [text]
