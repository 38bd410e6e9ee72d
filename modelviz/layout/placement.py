"""Gives the boxes and frames of a panel their places, in one arrangement and one style.

Here data flows towards larger y. A figure that runs from left to right is transposed at the end.
"""

from collections import defaultdict
from functools import cached_property

from modelviz.layout.across import x_positions
from modelviz.layout.arrangements import Arrangement, Column
from modelviz.layout.cells import BESIDE, LANE, MARGIN, SHAPE_OFFSET, Cell, Style, cells_of
from modelviz.layout.flow import Flow
from modelviz.layout.looks import CARDS
from modelviz.layout.rows import Rows
from modelviz.layout.run_graphviz import Graphviz
from modelviz.layout.scene import Rect
from modelviz.layout.text import SMALL, width_of
from modelviz.view.records import Frame, FrameForm

_GUTTER, _U_GUTTER = 6, 12
"""Between columns, besides a lane for each line from one to another; and between those of a U."""
_OVERHANG = 20
"""How far a box in which branches join reaches beyond the outermost of their lines."""


class Placement:
    def __init__(
        self, flow: Flow, arrangement: Arrangement, style: Style, graphviz: Graphviz
    ) -> None:
        self.flow, self.arrangement, self.style, self._graphviz = flow, arrangement, style, graphviz
        self.columns = [column for column in arrangement.columns if column.rows]
        self.column_of = {name: column for column in self.columns for name in column.rows}
        self._cells = [cells_of(flow, column, style) for column in self.columns]
        self.boxes: dict[str, Rect] = {}
        self.anchors: dict[str, float] = {}
        """The x of the line through each box. It is off centre in a box that has been widened."""
        self.frames: dict[str, Rect] = {}
        self.titles: dict[str, Rect] = {}
        self.shapes: dict[str, Rect] = {}
        together = [{name: cell for cells in self._cells for name, cell in cells.items()}]
        groups = together if arrangement.shares_rows else self._cells
        rows = [Rows(flow, cells, self.column_of, style) for cells in groups]
        self._ys = {name: y for part in rows for name, y in part.ys.items()}
        self._spans = {frame: span for part in rows for frame, span in part.frames.items()}
        self.length = max((part.length for part in rows), default=0)
        """Its size along the flow, which is known without Graphviz."""

    @cached_property
    def breadth(self) -> float:
        """Its size across the flow. Asking for it places everything."""
        x, earlier = 0.0, set[str]()
        for column, cells in zip(self.columns, self._cells, strict=True):
            crossing = {
                k.source for k in self.flow.links if (k.source in earlier) != (k.target in earlier)
            }
            gutter = _U_GUTTER if self.arrangement.shares_rows else _GUTTER + LANE * len(crossing)
            x = self._place_column(column, cells, x + gutter * bool(earlier))
            earlier |= {*column.rows, *(box.id for cell in cells.values() for box in cell.beside)}
        return x

    def _place_column(self, column: Column, cells: dict[str, Cell], left: float) -> float:
        """Returns its right edge."""
        flow = self.flow
        held = {frame for name in column.rows for frame in flow.around[name][1:]}
        frames = [frame for frame in flow.top.frames() if frame in held]
        for frame in () if self.style.is_sideways else frames:
            self._make_room_for_title(frame, cells)
        xs = x_positions(flow, cells, self._margin, self._graphviz)
        rects = {name: self._rect(name, cells, xs) for name in column.rows}
        reaches: dict[Frame, list[float]] = defaultdict(list)
        for name, cell in cells.items():
            reaches[cell.frame] += xs[name] - cell.left, xs[name] + cell.right
            reaches[cell.frame] += rects[name][::2] if name in rects else ()
        outlines = {}
        for frame in reversed(frames):
            title = self.style.title(frame).height * self.style.is_sideways
            sides = min(reaches[frame]) - MARGIN - title, max(reaches[frame]) + MARGIN
            outlines[frame] = Rect(sides[0], self._spans[frame][0], sides[1], self._spans[frame][1])
            cards = CARDS * (frame.form == FrameForm.COPIES)
            reaches[flow.around[frame.id][-1]] += sides[0], sides[1] + cards
        shift = left - min(reaches[flow.top])
        for frame, outline in outlines.items():
            self._place_frame(frame, outline.moved(shift, 0))
        for name, rect in rects.items():
            self._place_box(cells[name], rect.moved(shift, 0), xs[name] + shift, column)
        return max(reaches[flow.top]) + shift

    def _margin(self, frame: Frame) -> float:
        """What Graphviz leaves at both sides of a frame's content."""
        return MARGIN + max(CARDS - 1, self.style.title(frame).height * self.style.is_sideways)

    def _make_room_for_title(self, frame: Frame, cells: dict[str, Cell]) -> None:
        """The title must fit between the frame's side and each line that enters its first row."""
        inside = [cells[box.id] for box in frame.boxes() if box.id in cells]
        top = min(cell.row for cell in inside)
        first = [cell for cell in inside if cell.row == top]
        for cell in first if len(first) < 3 else first[:1]:
            depth = len(self.flow.around[cell.frame.id]) - len(self.flow.around[frame.id])
            cell.left = max(cell.left, self.style.title(frame).width + 4 - MARGIN * depth)

    def _rect(self, name: str, cells: dict[str, Cell], xs: dict[str, float]) -> Rect:
        """A box in which branches join lies under all of them, if nothing is in the way."""
        cell, y = cells[name], self._ys[name]
        rect = Rect.at((xs[name], y), cell.width, cell.height)
        sources = self.flow.joins.get(name, ())
        if not sources or cell.beside or not all(source in cells for source in sources):
            return rect
        widths = {source: min(cells[source].width, 2 * _OVERHANG) for source in sources}
        wide = Rect.around(
            [rect, *(Rect.at((xs[k], y), w, cell.height) for k, w in widths.items())]
        )
        for other, near in cells.items():
            room = xs[other] - near.left - LANE, xs[other] + near.right + LANE
            is_clear = near.frame is cell.frame and (room[1] < wide.left or room[0] > wide.right)
            if near.row == cell.row and near is not cell and not is_clear:
                return rect
        return wide

    def _place_frame(self, frame: Frame, outline: Rect) -> None:
        title = self.style.title(frame)
        self.frames[frame.id] = outline
        rect = Rect(0, 0, title.width, title.height).moved(MARGIN, 3)
        self.titles[frame.id] = (rect.transposed() if self.style.is_sideways else rect).moved(
            *outline[:2]
        )

    def _place_box(self, cell: Cell, rect: Rect, x: float, column: Column) -> None:
        assert cell.box
        name = cell.box.id
        self.boxes[name], self.anchors[name] = rect, x
        if cell.box.shape and not self.style.is_sideways:
            top = rect.top - 9.5 if column.is_upward else rect.bottom + 1.5
            width = width_of(cell.box.shape, SMALL)
            self.shapes[name] = Rect(x + SHAPE_OFFSET, top, x + SHAPE_OFFSET + width, top + 8)
        y = rect.centre[1] - cell.beside_height / 2
        for box in cell.beside:
            width, height = self.style.size(box)
            left = rect.left - BESIDE - width if column.is_mirrored else rect.right + BESIDE
            self.boxes[box.id] = Rect(left, y, left + width, y + height)
            self.anchors[box.id] = left + width / 2
            y += height + 2
