"""Gives the boxes and frames of a panel their places, in one arrangement and one style.

Here data flows towards larger y. A figure that runs from left to right is transposed at the end.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise, product

from msgspec import Struct

from modelviz.layout.arrangements.columns import Arrangement, Column
from modelviz.layout.flow import Flow
from modelviz.layout.looks import BADGE, CARDS, Detail
from modelviz.layout.placing.across import x_positions
from modelviz.layout.placing.cells import BESIDE, LANE, MARGIN, SHAPE_OFFSET, Cell, Style, cells_of
from modelviz.layout.placing.centring import centre_inlet, centre_joins
from modelviz.layout.placing.rows import Rows
from modelviz.layout.placing.run_graphviz import Graphviz
from modelviz.layout.scene import Rect
from modelviz.layout.text import SMALL, width_of
from modelviz.view.records import Frame, FrameForm

_GUTTER, _U_GUTTER, _TIGHT_U_GUTTER = 6, 24, 16
"""Between columns, besides a lane for each line from one to another; and between those of a U."""
_WIDEST_U_GUTTER = 34
"""It grows up to this for a word on a skip, such as "indices"."""
_STEP = 24
"""The lines that leave a box turn within this distance after it."""
_ROUNDING = 2
"""Graphviz may miss a straight line by so much."""
_INDENT = 11
"""Of each level of a V."""
_OVERHANG = 20
"""How far a box in which branches join reaches beyond the outermost of their lines."""
_FOR_TRACK = 2
"""What stands beside a box that two tracks pass through is this much nearer, so that the residual
of the second can go round it."""


class _Measured(Struct, frozen=True):
    """One column, before it is moved to its place."""

    xs: dict[str, float]
    rects: dict[str, Rect]
    outlines: dict[Frame, Rect]
    rooms: list[Rect]
    """What a neighbour must keep clear of."""
    left: float
    right: float


def _interlocked(parts: list[_Measured], columns: list[Column], width: float) -> list[float]:
    """How far each column of a U is moved: to `width` from those before, where rows meet."""
    shifts: list[float] = []

    def gaps(first: int, second: int) -> Iterator[float]:
        """Between what is level in two columns, beyond the gutter."""
        gutter = width / (1 + (columns[first].lean == 1))
        for a, b in product(parts[first].rooms, parts[second].rooms):
            if a.top < b.bottom and b.top < a.bottom and not columns[first].is_above:
                yield b.left + shifts[second] - a.right - shifts[first] - gutter

    for place, part in enumerate(parts):
        shifts.append(-part.left)
        shifts[place] -= min([0, *(gap for other in range(place) for gap in gaps(other, place))])
    for place in reversed(range(len(parts))):
        free = (gap for other in range(place + 1, len(parts)) for gap in gaps(place, other))
        shifts[place] += min(free, default=0) * columns[place].lean
    return shifts


def _widest_row(cells: dict[str, Cell]) -> float:
    widths: dict[int, float] = defaultdict(float)
    for cell in cells.values():
        widths[cell.row] += cell.left + cell.right
    return max(widths.values())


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
        self.looks = {k: c.look for cells in self._cells for k, c in cells.items() if c.look}
        """Those of the boxes that take a row."""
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
        self._lengths = [part.length for part in rows]
        self.column_rects: list[Rect] = []
        """Around each column, with the lanes after it. A U has one, and a last column a few."""
        breadths = [*map(_widest_row, self._cells)]
        self.least_breadth = max(breadths, default=0) if arrangement.shares_rows else sum(breadths)
        """What its size across the flow cannot be less than, wherever Graphviz puts the boxes."""

    @cached_property
    def breadth(self) -> float:
        """Its size across the flow. Asking for it places everything."""
        parts = [*map(self._measured, self.columns, self._cells)]
        names = (_room_for(link.name) for link in self.flow.apart if link.name)
        gutter = max([_U_GUTTER, *(width for width in names if width < _WIDEST_U_GUTTER)])
        gutter = _TIGHT_U_GUTTER if self.style.detail == Detail.TIGHT else gutter
        shifts = (
            _interlocked(parts, self.columns, gutter)
            if self.arrangement.shares_rows
            else self._in_a_row(parts)
        )
        for part, cells, shift in zip(parts, self._cells, shifts, strict=True):
            for frame, outline in part.outlines.items():
                self._place_frame(frame, outline.moved(shift, 0))
            for name, rect in part.rects.items():
                x = part.xs[name] + shift
                self._place_box(cells[name], rect.moved(shift, 0), x, self.column_of[name])
        self._reach_joins()
        self._turn_shapes()
        breadth = max((p.right + shift for p, shift in zip(parts, shifts, strict=True)), default=0)
        lefts = [p.left + shift for p, shift in zip(parts, shifts, strict=True)]
        edges = pairwise([0, *lefts[1 : len(self._lengths)], breadth])
        self.column_rects = [
            Rect(left, 0, right, length)
            for (left, right), length in zip(edges, self._lengths, strict=False)
        ]
        if parts and not self.arrangement.shares_rows:
            self.column_rects += self._steps(parts[-1], shifts[-1], self.column_rects.pop())
        return breadth

    def _reach_joins(self) -> None:
        """In a V, a layer moves under the join that it feeds, so that its line is straight."""
        for name, join in self.flow.next_in_line.items():
            if not (self.column_of[name].is_upward and self.column_of[join].lean == 1):
                continue
            rect, x, line = self.boxes[name], self.anchors[join], self.anchors[name]
            left = min(x - _OVERHANG / 2, rect.left)
            rect = rect._replace(left=left, right=max(left + rect.width, line + LANE))
            others = (other for k, other in self.boxes.items() if k != name)
            if name not in self.flow.beside and not any(map(rect.grown(LANE, 0).meets, others)):
                self.boxes[name], self.anchors[name] = rect, x
                if name in self.shapes:
                    self.shapes[name] = self.shapes[name].moved(x - line, 0)

    def _turn_shapes(self) -> None:
        """A shape goes left of its line, if at the right it would bar the way of another."""
        ways = defaultdict(list)
        for link in (link for link in self.flow.apart if link not in self.flow.bypasses):
            ways[link.source].append(self.anchors[link.target])
        for name in ways.keys() & self.shapes.keys():
            x, shape = self.anchors[name], self.shapes[name]
            turned = shape.moved(2 * x - shape.left - shape.right, 0)
            if x < min(ways[name]) < shape.right and turned.left >= self.boxes[name].left:
                self.shapes[name] = turned

    def _steps(self, part: _Measured, shift: float, column: Rect) -> list[Rect]:
        """The last column as a stair: it leaves free what lies right of all its later rows."""
        steps: list[Rect] = []
        for room in sorted(part.rooms, key=lambda room: -room.bottom):
            right, bottom = min(room.right + shift + LANE, column.right), room.bottom + _STEP
            if not steps or right > steps[-1].right + _STEP:
                steps.append(Rect(column.left, 0, right, min(bottom, column.bottom)))
            steps[-1] = steps[-1]._replace(right=max(right, steps[-1].right))
        return [steps[0]._replace(bottom=column.bottom), *steps[1:]]

    def _in_a_row(self, parts: list[_Measured]) -> list[float]:
        """How far each column is moved, to leave a lane for each line from one to another."""
        flow, x, earlier, shifts = self.flow, 0.0, set[str](), []
        for part in parts:
            crossing = [k for k in flow.links if (k.source in earlier) != (k.target in earlier)]
            lanes = len({link.source for link in crossing}) + self.style.is_sideways / 2
            gutter = _GUTTER + LANE * lanes
            if len(crossing) == 1 and crossing[0].name and not self.style.is_sideways:
                gutter = max(gutter, _room_for(crossing[0].name))
            shifts.append(x + gutter * bool(earlier) - part.left)
            x = part.right + shifts[-1]
            earlier |= {
                *part.rects,
                *(box.id for k in part.rects for box in flow.beside.get(k, ())),
            }
        return shifts

    def _measured(self, column: Column, cells: dict[str, Cell]) -> _Measured:
        flow = self.flow
        held = {frame for name in column.rows for frame in flow.around[name][1:]}
        frames = [frame for frame in flow.top.frames() if frame in held]
        for frame in () if self.style.is_sideways else frames:
            self._make_room_for_title(frame, cells)
        xs = x_positions(flow, column, cells, self._margin, self._graphviz)
        for first, second in (pair for line in flow.lines for pair in pairwise(line)):
            if first in xs and second in xs and abs(xs[first] - xs[second]) <= _ROUNDING:
                xs[second] = xs[first]
        for name, cell in cells.items() if column.steps else ():
            inward = _INDENT * sum(cell.row >= row for row in column.steps)
            xs[name] += -inward if column.is_upward else inward
        rects = {name: self._rect(name, cells, xs) for name in column.rows}
        centre_joins(flow, cells, xs, rects)
        if not self.columns[1:]:
            centre_inlet(flow, xs, rects)
        reaches: dict[Frame, list[float]] = defaultdict(list)
        rooms, row_ys = [], {cells[name].row: self._ys[name] for name in rects}
        for name, cell in cells.items():
            sides = [xs[name] - cell.left, xs[name] + cell.right, *rects.get(name, ())[::2]]
            if cell.beside and not self.arrangement.shares_rows:  # A wide box pushes them out.
                sides.append(rects[name].right + cell.right - cell.width / 2)
            reaches[cell.frame] += sides
            y = row_ys.get(cell.row, 0)
            half = cell.full_height / 2 + LANE * (not column.is_between) if name in rects else _STEP
            rooms.append(Rect(min(sides), y - half, max(sides), y + half))
        outlines = {}
        for frame in reversed(frames):
            title = self.style.title(frame).height * self.style.is_sideways
            left, right = min(reaches[frame]) - MARGIN - title, max(reaches[frame]) + MARGIN
            outlines[frame] = Rect(left, self._spans[frame][0], right, self._spans[frame][1])
            cards = CARDS * (frame.form == FrameForm.COPIES)
            lane = LANE * (frame in flow.skirted_frames)
            before, after = (0, lane) if column.faces_left else (lane, 0)
            reaches[flow.around[frame.id][-1]] += left - before, right + cards + after
        last = max(rects, key=lambda name: cells[name].row)
        rooms += outlines.values()
        for link in (k for k in flow.bypasses if flow.grid and k.target in rects):
            x, top = xs[link.target], self._ys[flow.next_in_line[link.source]]
            rooms.append(Rect(x - cells[link.target].left, top, x, self._ys[link.target]))
        if last in flow.lines[0]:  # The spine goes on to the bottom of a U.
            rooms.append(Rect(xs[last], self._ys[last], xs[last], self.length))
        return _Measured(xs, rects, outlines, rooms, min(reaches[flow.top]), max(reaches[flow.top]))

    def _margin(self, frame: Frame) -> float:
        """What Graphviz leaves at both sides of a frame's content."""
        return MARGIN + max(CARDS - 1, self.style.title(frame).height * self.style.is_sideways)

    def _make_room_for_title(self, frame: Frame, cells: dict[str, Cell]) -> None:
        """The title must fit between the frame's side and the lines that enter at its top."""
        inside = [cells[box.id] for box in frame.boxes() if box.id in cells]
        top = min(cell.row for cell in inside)
        first = [cell for cell in inside if cell.row == top]
        first = [cell for cell in first if cell.box and cell.box.id in self.flow.fed] or first
        names, following = {box.id for box in frame.boxes()}, self.flow.next_in_line
        entered = (following.get(name) for name in self.flow.lines[0] if name not in names)
        spine = [cells[name] for name in entered if name in names and name in cells]
        for cell in (first if len(first) < 3 else first[:1]) + spine[:1]:
            depth = len(self.flow.around[cell.frame.id]) - len(self.flow.around[frame.id])
            cell.left = max(cell.left, self.style.title(frame).width + 4 - MARGIN * depth)

    def _rect(self, name: str, cells: dict[str, Cell], xs: dict[str, float]) -> Rect:
        """A box in which branches join lies under all of them, and one that splits lies above
        them, if nothing is in the way."""
        cell, y = cells[name], self._ys[name]
        rect = Rect.at((xs[name], y), cell.width, cell.height)
        sources = self._branches(name, cells)
        is_hemmed = cell.beside and (
            cell.frame is not self.flow.top or self.arrangement.shares_rows
        )
        if not sources or is_hemmed or not all(source in cells for source in sources):
            return rect
        widths = {k: min(cells[k].width or _OVERHANG, 2 * _OVERHANG) for k in sources}
        wide = Rect.around([Rect.at((xs[k], y), w, cell.height) for k, w in widths.items()])
        if wide.width < rect.width or not wide.left + LANE < xs[name] < wide.right - LANE:
            wide = Rect.around([rect, wide])
        for other, near in cells.items():
            room = xs[other] - near.left - LANE, xs[other] + near.right + LANE
            is_clear = near.frame is cell.frame and (room[1] < wide.left or room[0] > wide.right)
            is_pushed = cell.beside and (
                near.box or name not in self.flow.through
            )  # A line can make way.
            if near.row == cell.row and near is not cell and (is_pushed or not is_clear):
                return rect
        return wide

    def _branches(self, name: str, cells: dict[str, Cell]) -> list[str]:
        """The nearest cell of each branch that a box joins or starts."""
        flow, ends = self.flow, self.flow.joins.get(name, [])
        if flow.splits.get(name) in flow.joins:
            ends = [name, *(k.target for k in flow.forward if k.source == name)]
            ends = [end for end in ends if end != flow.splits[name]]
        splits = flow.splits.keys() & ends
        passing = [k for k, cell in cells.items() if cell.line in splits] if splits else []
        return [end for end in ends if end not in splits] + passing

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
        if cell.shape:
            badge = BADGE / 1.5 * self.style.look(cell.box).has_badge
            half = (cell.height if column.is_mirrored else cell.full_height) / 2
            top = rect.centre[1] + (-half - 9.5 - badge if column.is_upward else half + 1.5)
            width = width_of(cell.shape, SMALL)
            self.shapes[name] = Rect(x + SHAPE_OFFSET, top, x + SHAPE_OFFSET + width, top + 8)
        sizes = [*map(self.style.size, cell.beside)]
        if cell.below:
            x, y = x - sum(width + 2 for width, _ in sizes) / 2, rect.bottom + BESIDE
        else:
            x, y = rect.right + BESIDE, rect.centre[1] - cell.beside_height / 2
            x -= _FOR_TRACK * bool(cell.box and cell.box.id in self.flow.through)
            y += BADGE / 2 * (bool(sizes[1:]) and self.style.look(cell.box).has_badge)
        for box, (width, height) in zip(cell.beside, sizes, strict=True):
            left = rect.left - BESIDE - width if column.is_mirrored else x
            self.boxes[box.id] = Rect(left, y, left + width, y + height)
            self.anchors[box.id] = left + width / 2
            x, y = (x + width + 2, y) if cell.below else (x, y + height + 2)


def _room_for(name: str) -> float:
    """The length of a level line that has this name above it."""
    return width_of(name, SMALL) + 2 * SHAPE_OFFSET + 1
