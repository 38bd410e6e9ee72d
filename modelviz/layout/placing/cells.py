"""The room that each box of a column needs, with all that stands beside it.

Here data flows towards larger y. A figure that runs from left to right is transposed at the end.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Container

from msgspec import Struct

from modelviz.layout.arrangements.columns import Column
from modelviz.layout.flow import Flow
from modelviz.layout.looks import BADGE, Detail, Look, frame_title, look_of, shape_of
from modelviz.layout.text import SMALL, Paragraph, width_of
from modelviz.view.records import Box, Form, Frame

LANE = 6
"""The width of the way that one line takes."""
MARGIN = 5
"""Between a frame and what it holds."""
BESIDE = 10
"""The length of the line from a small box to the one that it stands beside."""
SHAPE_OFFSET = 3.5
"""How far a shape is written from its line."""
_FRAME_TITLE = 84
"""The width of a frame's title: it must fit between the frame's side and the line that enters."""
_SMALL_TEXT = 0.6
"""The share of the usual width of text that a box has if it stands beside another."""
_NOTED_PORT = 50
"""In points. Any narrower, a port with a note would have a line for each word."""
_FEW_INPUTS = 3
"""So many inputs side by side have room for their whole names."""
_NEARLY = 0.7
"""A box this near to the width of the others in its line gets theirs in any case."""
_REWRAPPED = 0.9, 0.7
"""The shares of a widened box that are tried for its text, which may run a little over."""
_ENTRY = 14
"""The room that a line needs to pass one box and enter the top of the next, clear of its corner."""


class Style(Struct, frozen=True):
    text_width: float
    is_sideways: bool
    detail: Detail = Detail.FULL
    wide: Container[str] = ()
    """The ids of the boxes that lie under several branches, and so have room for longer lines."""
    small: Container[str] = ()
    """The ids of the boxes that stand beside another or among many, and so have shorter lines."""
    apart: frozenset[str] = frozenset()
    """The ids of the boxes and frames whose charts stand in a margin."""

    @classmethod
    def of(
        cls, flow: Flow, text_width: float, is_sideways: bool, detail: Detail = Detail.FULL
    ) -> "Style":
        wide = {name for name, sources in flow.joins.items() if sources[2:]} - flow.through.keys()
        wide |= {name for name, join in flow.splits.items() if join in flow.joins}
        inputs = {k for k, box in flow.boxes.items() if box.form == Form.END} - flow.fed
        crowded = inputs if len(inputs) > _FEW_INPUTS and not is_sideways else set()
        tables = {line[0] for line in flow.lines[1:] if not line[1:]} - flow.fed - inputs
        aside = flow.attached | (set() if is_sideways else tables)
        ports = (box for box in flow.all_boxes.values() if box.form == Form.PORT)
        small = aside - {port.id for port in ports if " " not in port.title} | crowded
        return cls(text_width, is_sideways, detail, wide, small)

    def look(self, box: Box) -> Look:
        if box.id in self.small:
            detail = Detail.TIGHT if self.detail == Detail.TIGHT else Detail.BARE
            least = _NOTED_PORT * (box.form == Form.PORT and bool(box.lines))
            most = max(self.text_width * _SMALL_TEXT, least)
            return look_of(box, most, box.form == Form.END, detail)
        is_wide = box.id in self.wide and not self.is_sideways
        most = self.text_width * (1 + is_wide)
        return look_of(box, most, self.is_sideways, self.detail, box.id in self.apart)

    def look_within(self, box: Box, width: float) -> Look:
        """With longer lines, if a box that has been widened to `width` then takes fewer."""
        own = self.look(box)
        if self.is_sideways or box.id in self.small or not own.is_wrapped or width <= own.width:
            return own
        for part in _REWRAPPED:
            look = look_of(box, width * part, False, self.detail, box.id in self.apart)
            if look.width <= width:
                return look if look.height < own.height else own
        return own

    def size(self, box: Box) -> tuple[float, float]:
        """Across the flow, and along it."""
        look = self.look(box)
        return (look.height, look.width) if self.is_sideways else (look.width, look.height)

    def title(self, frame: Frame) -> Paragraph:
        most = math.inf if self.is_sideways else min(_FRAME_TITLE, self.text_width)
        return frame_title(frame, most, frame.id in self.apart)


class Cell(Struct):
    """A box, or with none, a point on a long line."""

    row: int
    frame: Frame
    box: Box | None = None
    width: float = 0
    height: float = 0
    left: float = 1
    """How far the room that it needs reaches from its middle."""
    right: float = 1
    beside: list[Box] = []
    beside_height: float = 0
    below: float = 0
    """The room that those small boxes take, if they stand below it instead."""
    shape: str = ""
    """What stands beside the line that leaves it."""
    look: Look | None = None
    line: str = ""
    """For a point on a long line, the id of the box that the line belongs to."""

    @property
    def full_height(self) -> float:
        return max(self.height, self.beside_height)


def cells_of(flow: Flow, column: Column, style: Style) -> dict[str, Cell]:
    cells = {}
    for name, row in column.rows.items():
        box = flow.boxes[name]
        cells[name] = Cell(row, flow.around[name][-1], box, *style.size(box))
        cells[name].beside = flow.beside.get(name, [])
    _even_out(flow, cells, style)
    for name, cell in cells.items():
        box = flow.boxes[name]
        cell.look = style.look_within(box, cell.width)
        cell.height -= style.look(box).height - cell.look.height
        is_bottom = column.is_between and box.form == Form.CLOSED and not style.is_sideways
        if is_bottom and shape_of(box, style.detail):  # The line that leaves it has no room.
            cell.look = look_of(box, style.text_width, True, style.detail, name in style.apart)
            cell.height, cell.width = cell.look.height, max(cell.width, cell.look.width)
        heights = [style.size(small)[1] for small in cell.beside]
        if column.is_between and heights:
            widths = [style.size(small)[0] + 2 for small in cell.beside]
            cell.below = BESIDE + max(heights)
            cell.width = max(cell.width, sum(widths) - min(widths) + 2 * LANE)
        else:
            cell.beside_height = sum(heights) + 2 * len(heights) - 2
            if heights[1:] and box.form not in (Form.SUM, Form.PRODUCT):  # Their lines are level.
                cell.height = max(
                    cell.height, cell.beside_height + BADGE * style.look(box).has_badge
                )
        is_held = style.is_sideways or name in style.small
        cell.shape = "" if is_held or column.is_between else shape_of(box, style.detail)
    _even_fans(flow, cells)
    for cell in cells.values():
        assert cell.box
        cell.left = cell.right = cell.width / 2
        if style.look(cell.box).has_badge:
            cell.right += BADGE * (not style.is_sideways)
            cell.left += BADGE * style.is_sideways
        if cell.beside and not cell.below:
            reach = cell.width / 2 + BESIDE + max(style.size(box)[0] for box in cell.beside)
            cell.left, cell.right = (
                (reach, cell.right) if column.is_mirrored else (cell.left, reach)
            )
        if cell.shape:
            cell.right = max(cell.right, SHAPE_OFFSET + width_of(cell.shape, SMALL))
        if not style.is_sideways and (text := flow.names_in_line.get(cell.box.id)):
            reach = 5 * LANE + width_of(text, SMALL)  # Two lines have a name at either side.
            cell.left, cell.right = max(cell.left, reach), max(cell.right, reach)
    _add_lanes(flow, column, cells, style.is_sideways)
    return cells


def _even_out(flow: Flow, cells: dict[str, Cell], style: Style) -> None:
    """The layers in one straight line get one width, unless that would crowd a branch."""
    crowd = Counter((cell.row, cell.frame) for cell in cells.values())
    for line in flow.lines:
        layers = [
            cells[name]
            for name in line
            if name in cells and flow.boxes[name].form in (Form.BOX, Form.CLOSED)
            if len(flow.joins.get(name, ())) < 3
        ]
        width = max((cell.width for cell in layers), default=0)
        has_side_room = any(cell.beside for cell in layers if cell.width == width)
        for cell in layers:
            is_free = crowd[cell.row, cell.frame] == 1 and (has_side_room or not cell.beside)
            if (is_free and not style.is_sideways) or cell.width > _NEARLY * width:
                cell.width = width


def _even_fans(flow: Flow, cells: dict[str, Cell]) -> None:
    """Layers side by side that read one tensor get one size, if theirs are near."""
    fans = defaultdict(list)
    for link in (link for link in flow.forward if link.target in cells):
        is_layer = flow.boxes[link.target].form in (Form.BOX, Form.CLOSED)
        if is_layer and link.target not in flow.shortcuts:
            fans[link.source, cells[link.target].row].append(cells[link.target])
    for fan in (fan for fan in fans.values() if fan[1:]):
        width, height = max(cell.width for cell in fan), max(cell.height for cell in fan)
        for cell in (cell for cell in fan if cell.width > _NEARLY * width):
            cell.width = width
            cell.height = height if cell.height > _NEARLY * height else cell.height


def _add_lanes(flow: Flow, column: Column, cells: dict[str, Cell], is_sideways: bool) -> None:
    """Room for bypasses beside all that they pass, and for loops at the right."""
    after = defaultdict(list)
    for link in flow.forward:
        after[link.source].append(link.target)
    last: dict[tuple[str, bool, bool, bool], int] = {}
    tops: dict[str, str] = {}
    for link in sorted(flow.links, key=lambda link: flow.rows.get(link.source, 0)):
        if link.source in cells and link.target in cells:
            start, end = sorted(link[:2], key=flow.rows.__getitem__)
            if link in flow.gathered:
                start = tops.setdefault(end, start)
            is_bypass = link in flow.bypasses
            if is_bypass or flow.rows[link.source] >= flow.rows[link.target] or link.loop:
                is_left = is_bypass and not column.takes_right(link, flow)
                key = flow.bus_starts.get(link, start), is_bypass, is_left, link in flow.bus_starts
                last[key] = max(last.get(key, 0), flow.rows[end])
    # Sideways, a box is too low for a second tensor to leave it onwards.
    parting = {link.source for link in flow.apart if link in flow.bypasses and is_sideways}
    passing: dict[tuple[str, bool], int] = defaultdict(int)
    for (start, is_bypass, is_left, _), row in last.items():
        todo = [start]
        seen = set[str]() if is_bypass and start not in parting else {start}
        for name in todo:
            fresh = [n for n in after[name] if n not in seen and flow.rows[n] <= row - is_bypass]
            seen.update(fresh)
            todo += fresh
        line = next((line for line in flow.lines if start in line), [])
        for name in seen & cells.keys():
            passing[name, is_left] += 1
        is_residual = is_left or column.faces_left
        passed = [cells[name] for name in line if is_residual and name in seen and name in cells]
        for cell in passed:  # The lane is straight, so narrow boxes need as much room as wide ones.
            level = [other for other in passed if other.frame is cell.frame]
            if is_left:
                cell.left = max(other.left for other in level)
            else:
                cell.right = max(other.right for other in level)
    for (name, is_left), count in passing.items():
        room = 3 + LANE * count
        cells[name].left += room * is_left
        cells[name].right += room * (not is_left)
    ends = {link.target for link in flow.bypasses if link.source in cells} & cells.keys()
    for before, name in flow.next_in_line.items():
        if name in ends and before in cells:
            juts = (cells[name].width - cells[before].width) / 2
            cells[name].left += (3 + LANE) * (0 < juts < _ENTRY)  # So it is entered at the side.
