"""Gives the boxes and frames of a panel their places, in one arrangement and one style.

Here data flows towards larger y. Heights follow from the text, and Graphviz gives the widths.
"""

from collections import defaultdict
from functools import cached_property

from modelviz.layout.across import x_positions
from modelviz.layout.arrangements import Arrangement, Column
from modelviz.layout.cells import BESIDE, LANE, SHAPE_OFFSET, Cell, Style, cells_of
from modelviz.layout.flow import Flow
from modelviz.layout.looks import CARDS
from modelviz.layout.run_graphviz import Graphviz
from modelviz.layout.scene import Rect
from modelviz.layout.text import SMALL, width_of
from modelviz.view.records import Form, Frame, FrameForm

MARGIN = 5
"""Between a frame and what it holds."""
_ARROW_ROOM, _SHAPE_ROOM, _BUS = 10, 6, 5
"""Along the flow: for a line with its arrow; more for a shape; more for each line that turns."""
_MOST_BUSES = 10
_GUTTER, _U_GUTTER = 8, 16


class Placement:
    def __init__(
        self, flow: Flow, arrangement: Arrangement, style: Style, graphviz: Graphviz
    ) -> None:
        self.flow, self.arrangement, self.style, self._graphviz = flow, arrangement, style, graphviz
        self.columns = [column for column in arrangement.columns if column.rows]
        self.column_of = {name: column for column in self.columns for name in column.rows}
        self._cells = [cells_of(flow, column, style) for column in self.columns]
        self._titles = {frame.id: style.title(frame) for frame in list(flow.top.frames())[1:]}
        self.boxes: dict[str, Rect] = {}
        self.anchors: dict[str, float] = {}
        """The x of the line through each box. It is off centre in a box that has been widened."""
        self.frames: dict[str, Rect] = {}
        self.titles: dict[str, Rect] = {}
        self.shapes: dict[str, Rect] = {}
        self._ys: dict[str, float] = {}
        self._rooms: dict[str, tuple[float, float]] = {}
        """Above and below each box, within its frame."""
        together = [{k: cell for cells in self._cells for k, cell in cells.items()}]
        groups = together if arrangement.shares_rows else self._cells
        self.length = max(map(self._stack_rows, groups), default=0)
        """Its size along the flow, which is known without Graphviz."""

    @cached_property
    def breadth(self) -> float:
        """Its size across the flow. Asking for it places everything."""
        x = 0.0
        for number, (column, cells) in enumerate(zip(self.columns, self._cells, strict=True)):
            if number:
                earlier = {name for other in self.columns[:number] for name in other.rows}
                links = (
                    k for k in self.flow.links if (k.source in earlier) != (k.target in earlier)
                )
                lanes = LANE * len({link.source for link in links})
                x += _U_GUTTER if self.arrangement.shares_rows else _GUTTER + lanes
            x = self._place_column(column, cells, x)
        return x

    def _stack_rows(self, cells: dict[str, Cell]) -> float:
        """Sets the y of each box. Returns where the last row ends."""
        rows: dict[int, list[str]] = defaultdict(list)
        spans: dict[Frame, list[int]] = defaultdict(list)
        for name, cell in cells.items():
            rows[cell.row].append(name)
            for frame in self.flow.around[name][1:]:
                spans[frame].append(cell.row)
        ends = {frame: (min(span), max(span)) for frame, span in spans.items()}
        buses, y, starts = self._buses(cells), 0.0, {}
        first, last = min(rows, default=0), max(rows, default=0)
        for row, names in sorted(rows.items()):
            room = _ARROW_ROOM * (row > first or buses[row] > 0) + _BUS * min(
                buses[row], _MOST_BUSES
            )
            height = max(self._height(cells[name]) for name in names)
            above = below = 0.0
            for name in names:
                box, is_upward = self.flow.boxes[name], self.column_of[name].is_upward
                shape = _SHAPE_ROOM * (bool(box.shape) and not self.style.is_sideways)
                turn = (LANE + _BUS * buses[row + 1]) * (row == last and buses[row + 1] > 0)
                self._rooms[name] = room + shape * is_upward, shape * (not is_upward) + turn
                frames = self.flow.around[name][1:]
                opening = [frame for frame in frames if ends[frame][0] == row]
                closing = [frame for frame in frames if ends[frame][1] == row]
                starts |= dict.fromkeys(opening, y)
                above = max(above, self._rooms[name][0] + sum(map(self._above, opening)))
                below = max(below, self._rooms[name][1] + sum(map(self._below, closing)))
            self._ys |= dict.fromkeys(names, y + above + height / 2)
            y += above + height + below
            for frame in (f for f in ends if self.style.is_sideways and ends[f][1] == row):
                y = max(y, starts[frame] + self._titles[frame.id].width + 4 * MARGIN + CARDS)
        return y

    def _height(self, cell: Cell) -> float:
        return max(cell.height, sum(self.style.size(box)[1] + 2 for box in cell.beside) - 2)

    def _above(self, frame: Frame) -> float:
        return MARGIN + (0 if self.style.is_sideways else self._titles[frame.id].height - 1)

    def _below(self, frame: Frame) -> float:
        return MARGIN + 1 + CARDS * (frame.form == FrameForm.COPIES)

    def _margin(self, frame: Frame) -> float:
        """What Graphviz leaves at both sides of a frame's content."""
        is_titled = self.style.is_sideways and frame.id in self._titles
        return MARGIN + max(CARDS - 1, self._titles[frame.id].height if is_titled else 0)

    def _buses(self, cells: dict[str, Cell]) -> dict[int, int]:
        """By row, how many lines run across in the gap above it."""
        flow, sources = self.flow, defaultdict(set)
        for link in flow.links:
            if link.source in flow.attached or link.target in flow.attached:
                continue
            source, target = cells.get(link.source), cells.get(link.target)
            is_within = self.column_of[link.source] is self.column_of[link.target]
            is_straight = flow.next_in_line.get(link.source) == link.target and not link.loop
            if is_within and is_straight and not link.tone:
                continue
            if self.arrangement.shares_rows and not is_within:  # It leaves and enters by a side.
                continue
            is_round = flow.boxes[link.target].form in (Form.SUM, Form.PRODUCT)
            is_next = source and target and target.row == source.row + 1
            if (
                source
                and not (is_next and is_round)
                and (not link.loop or link.source == link.target)
            ):
                inner = flow.next_in_line.get(link.source) if link in flow.bypasses else None
                sources[cells[inner].row if inner in cells else source.row + 1].add(link.source)
            if target and not is_round and link not in flow.bypasses:
                is_fan = is_next and flow.boxes[link.target].form != Form.PORT and is_within
                sources[target.row].add(
                    link.target if is_fan and self._is_join(link.target) else link.source
                )
        return defaultdict(int, {row: len(names) for row, names in sources.items()})

    def _is_join(self, name: str) -> bool:
        return self._entering[name] > 1

    @cached_property
    def _entering(self) -> dict[str, int]:
        found: dict[str, int] = defaultdict(int)
        for link in self.flow.forward:
            found[link.target] += link not in self.flow.bypasses
        return found

    def _place_column(self, column: Column, cells: dict[str, Cell], left: float) -> float:
        """Returns its right edge."""
        flow = self.flow
        frames = [frame for frame in list(flow.top.frames())[1:] if self._holds(frame, cells)]
        for frame in frames if not self.style.is_sideways else ():
            inside = [cells[box.id] for box in frame.boxes() if box.id in cells]
            entry = min(
                inside, key=lambda cell: (cell.row, cell.box and cell.box.id not in self._fed)
            )
            depth = len(flow.around[entry.frame.id]) - len(flow.around[frame.id])
            entry.left = max(entry.left, self._titles[frame.id].width + 4 - MARGIN * depth)
        xs = x_positions(flow, cells, self._margin, self._graphviz)
        held: dict[str, list[Rect]] = defaultdict(list)
        rects = {}
        for name, cell in cells.items():
            if cell.box:
                x, y, (above, below) = xs[name], self._ys[name], self._rooms[name]
                rects[name] = self._widened(name, cells, xs)
                half = self._height(cell) / 2
                room = Rect(x - cell.left, y - half - above, x + cell.right, y + half + below)
                held[cell.frame.id] += [room, rects[name]]
        passing = defaultdict(list)
        for name, cell in cells.items():
            passing[cell.frame.id] += [xs[name] - 2, xs[name] + 2] * (not cell.box)
        outlines = {}
        for frame in reversed(frames):
            inner = Rect.around(held[frame.id])
            inner = inner._replace(
                left=min([inner.left, *passing[frame.id]]),
                right=max([inner.right, *passing[frame.id]]),
            )
            outlines[frame.id] = outline = self._outline(frame, inner)
            cards = CARDS * (frame.form == FrameForm.COPIES)
            room = Rect(
                outline.left, outline.top - 3, outline.right + cards, outline.bottom + cards
            )
            held[flow.around[frame.id][-1].id].append(room)
        whole = Rect.around(held[flow.top.id])
        shift = left - min([whole.left, *passing[flow.top.id]])
        for name, outline in outlines.items():
            self.frames[name] = outline = outline.moved(shift, 0)
            title = self._titles[name]
            size = (
                (title.height, title.width)
                if self.style.is_sideways
                else (title.width, title.height)
            )
            x, y = (
                outline.left + MARGIN - 2 * self.style.is_sideways,
                outline.top + 3 + 2 * self.style.is_sideways,
            )
            self.titles[name] = Rect(x, y, x + size[0], y + size[1])
        for name, rect in rects.items():
            self._place_box(cells[name], rect.moved(shift, 0), xs[name] + shift, column)
        return max([whole.right, *passing[flow.top.id]]) + shift

    @cached_property
    def _fed(self) -> set[str]:
        return set(self.flow.next_in_line.values())

    def _holds(self, frame: Frame, cells: dict[str, Cell]) -> bool:
        return next((box.id for box in frame.boxes() if box.id in self.flow.boxes), "") in cells

    def _outline(self, frame: Frame, inner: Rect) -> Rect:
        title = self._titles[frame.id]
        left, right = inner.left - MARGIN, inner.right + MARGIN
        top, bottom = inner.top + 3 - self._above(frame), inner.bottom + MARGIN + 1
        if self.style.is_sideways:
            return Rect(
                left - title.height, top, right, max(bottom, top + title.width + 2 * MARGIN)
            )
        return Rect(left, top, right, bottom)

    def _widened(self, name: str, cells: dict[str, Cell], xs: dict[str, float]) -> Rect:
        """A box in which branches join lies under all of them, if nothing else is in its row."""
        cell = cells[name]
        rect = Rect.at((xs[name], self._ys[name]), cell.width, cell.height)
        assert cell.box
        if not self._is_join(name) or cell.box.form not in (Form.BOX, Form.PILL) or cell.beside:
            return rect
        links = [k for k in self.flow.forward if k.target == name and k not in self.flow.bypasses]
        sources = [cells.get(link.source) for link in links]
        if any(not source or source.frame is not cell.frame for source in sources):
            return rect
        spans = [
            Rect.at(
                (xs[link.source], self._ys[name]), min(cells[link.source].width, 40), cell.height
            )
            for link in links
        ]
        wide = Rect.around([rect, *spans])
        for other, near in cells.items():
            is_apart = (
                xs[other] + near.right + 4 < wide.left or xs[other] - near.left - 4 > wide.right
            )
            if (
                near.row == cell.row
                and near is not cell
                and not (is_apart and near.frame is cell.frame)
            ):
                return rect
        return wide

    def _place_box(self, cell: Cell, rect: Rect, x: float, column: Column) -> None:
        assert cell.box
        name = cell.box.id
        self.boxes[name], self.anchors[name] = rect, x
        if cell.box.shape and not self.style.is_sideways:
            top = rect.top - 9.5 if column.is_upward else rect.bottom + 1.5
            width = width_of(cell.box.shape, SMALL)
            self.shapes[name] = Rect(x + SHAPE_OFFSET, top, x + SHAPE_OFFSET + width, top + 8)
        y = rect.centre[1] - (sum(self.style.size(box)[1] + 2 for box in cell.beside) - 2) / 2
        for box in cell.beside:
            width, height = self.style.size(box)
            left = rect.left - BESIDE - width if column.is_mirrored else rect.right + BESIDE
            self.boxes[box.id] = Rect(left, y, left + width, y + height)
            self.anchors[box.id] = left + width / 2
            y += height + 2
