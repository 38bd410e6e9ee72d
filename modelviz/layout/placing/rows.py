"""Where each row lies along the flow. That follows from the text, so Graphviz is not asked.

From one row to the next there come: the shape under a box; the ends of frames; the starts and
titles of frames; a bus for each line that runs across; and room for an arrow.
"""

from collections import defaultdict
from collections.abc import Mapping

from modelviz.layout.arrangements.columns import Column
from modelviz.layout.flow import Flow
from modelviz.layout.looks import BADGE, CARDS
from modelviz.layout.placing.cells import LANE, MARGIN, SHAPE_OFFSET, Cell, Style
from modelviz.layout.text import SMALL, width_of
from modelviz.view.records import Form, Frame, FrameForm, Link

_ARROW, _SHAPE, _BUS = 9, 6, 4.5
"""The length of a line with its arrow; what a shape adds; and what each line across adds."""
_BADGE_ROOM = 2.5
_MOST_BUSES = 10
_BETWEEN_FRAMES = 5
"""Above the outline of a frame."""
_ROUND = (Form.SUM, Form.PRODUCT)


def descends(flow: Flow, link: Link, columns: Mapping[str, Column]) -> bool:
    """Whether it is a skip to a lower level of a U. It forks from the arm below its source, since
    beside the level skips such lines would look like one."""
    source, target = map(columns.get, link[:2])
    if not (source and target and source.is_mirrored and target.is_upward):
        return False
    is_lower = target.rows[link.target] > source.rows[link.source]
    return is_lower and flow.next_in_line.get(link.source) in source.rows


class Rows:
    def __init__(
        self, flow: Flow, cells: Mapping[str, Cell], columns: Mapping[str, Column], style: Style
    ) -> None:
        """`cells` are those of one column, or of all that share their rows."""
        self._flow, self._cells, self._columns, self._style = flow, cells, columns, style
        self.ys: dict[str, float] = {}
        """The middle of each box."""
        self.frames: dict[Frame, tuple[float, float]] = {}
        """The top and the bottom of each frame."""
        self.length = 0.0
        rows: dict[int, list[str]] = defaultdict(list)
        self._spans: dict[Frame, range] = {}
        for name, cell in sorted(cells.items(), key=lambda pair: pair[1].row):
            rows[cell.row].append(name)
            for frame in flow.around[name][1:]:
                self._spans[frame] = range(self._spans.get(frame, [cell.row])[0], cell.row + 1)
        self._buses = self._count_buses()
        self._badged = {k for name in cells if (k := self._badge_under_shape(name))}
        for row, names in rows.items():
            self._add(row, names)
        last = max(rows, default=0)
        self.length += (LANE + _BUS * self._buses[last + 1]) * (self._buses[last + 1] > 0)

    def _add(self, row: int, names: list[str]) -> None:
        tops = {name: self._tops(name, row) for name in names}
        height = max(self._cells[name].full_height for name in names)
        top = self.length + max(above for above, _ in tops.values())
        for name in names:
            self.ys[name] = top + height / 2
            for frame, offset in tops[name][1].items():
                start = min(top - offset, self.frames.get(frame, [top])[0])
                self.frames[frame] = start, start
        for name in names:
            self.length = max(self.length, self._close(name, row, top + height))

    def _tops(self, name: str, row: int) -> tuple[float, dict[Frame, float]]:
        """The room that a box needs above it, and how far above it each frame starts that does."""
        buses = min(self._buses[row], _MOST_BUSES)
        above = _ARROW * (bool(self.ys) or buses > 0) + _BUS * buses
        if self._cells[name].shape and self._columns[name].is_upward:
            room = _SHAPE + BADGE / 1.5 * self._style.look(self._flow.boxes[name]).has_badge
            above += max(room - _BUS * buses, 0)  # Lines come from the left; it is at the right.
        above += _BADGE_ROOM * (name in self._badged)
        opening = [f for f in self._flow.around[name][:0:-1] if self._spans[f].start == row]
        if not opening:
            return above, {}
        if self._style.is_sideways:
            above -= MARGIN
        else:  # The arrow passes beside the title.
            above = above - 2 if above > _ARROW else 1
        offsets = {}
        for frame in opening:
            above += MARGIN if self._style.is_sideways else self._style.title(frame).height + 4
            offsets[frame] = above
        return above + _BETWEEN_FRAMES + LANE * (opening[-1] in self._flow.passed_frames), offsets

    def _badge_under_shape(self, name: str) -> str:
        """The next box, if its letter would touch the shape beside the line to it."""
        following = self._cells.get(self._flow.next_in_line.get(name, ""))
        if not (following and following.box and self._style.look(following.box).has_badge):
            return ""
        if following.box.id in self._flow.joins:  # It will be widened.
            return ""
        reach = SHAPE_OFFSET + width_of(self._cells[name].shape, SMALL)
        return following.box.id * (reach > following.width / 2 - BADGE)

    def _close(self, name: str, row: int, bottom: float) -> float:
        """Ends the frames that end with a box. Returns where the room for the next row starts."""
        has_name = name in self._flow.names_in_line and not self._style.is_sideways
        has_shape = bool(self._cells[name].shape or has_name) and not self._columns[name].is_upward
        bottom += _SHAPE * has_shape + self._cells[name].below
        bottom += (_ARROW + _BUS) * self._forks_below_in_frame(name)
        for frame in self._flow.around[name][:0:-1]:
            if self._spans[frame][-1] == row:
                top, end = self.frames[frame]
                title = self._style.title(frame).width * self._style.is_sideways
                bottom = max(bottom + MARGIN + 1, top + title + 2 * MARGIN, end)
                self.frames[frame] = top, bottom
                bottom += CARDS * (frame.form == FrameForm.COPIES)
        return bottom

    def _forks_below_in_frame(self, name: str) -> bool:
        """Whether it starts copies in a column that runs upwards, and their residual passes it."""
        flow = self._flow
        links = flow.bypasses if self._columns[name].is_upward else ()
        return any(
            flow.next_in_line.get(k.source) == name and flow.forks_in_copies(k) for k in links
        )

    def _count_buses(self) -> dict[int, int]:
        """By row, how many lines run across in the gap above it."""
        flow, sources = self._flow, defaultdict(set)
        entering: dict[str, int] = defaultdict(int)
        for link in flow.links:
            is_straight = flow.is_in_line(link) or not flow.attached.isdisjoint(link[:2])
            if is_straight and not self._changes_column(link):
                continue
            if (row := self._fork_row(link)) is not None:
                sources[row].add(link.source)
            entering[link.target] += 1
            is_level = self._changes_column(link) and link.source in self._cells
            sides = 0 if link.target in flow.beside and link not in flow.bypasses else 1
            is_crowded = entering[link.target] > sides + (link in flow.bypasses) and not is_level
            is_bent = is_crowded or self._enters_from_above(link)
            if is_bent and link.target in self._cells and link.target not in flow.joins:
                line = link.target if link.is_saved else link.source
                sources[self._cells[link.target].row].add(line)
        return defaultdict(int, {row: len(names) for row, names in sources.items()})

    def _changes_column(self, link: Link) -> bool:
        first, second = map(self._columns.get, link[:2])
        return bool(first and second and first is not second)

    def _fork_row(self, link: Link) -> int | None:
        """The row above which a line leaves the straight one from its source, if it does."""
        flow, cells = self._flow, self._cells
        if link.source not in cells or (link.loop and link.source != link.target):
            return None
        if self._steps_aside(link):
            return cells[link.source].row
        if self._changes_column(link) and link.target in cells:  # It is in a U.
            return cells[link.source].row + 1 if descends(flow, link, self._columns) else None
        following = flow.next_in_line.get(link.source, "")
        if link.source == link.target:
            return cells[link.source].row
        if following in cells and link in flow.bypasses:
            return cells[following].row + self._columns[following].is_upward
        if following in cells or self._changes_column(link) or flow.fan_out[link.source] > 1:
            return cells[link.source].row + (not self._columns[link.source].is_upward)
        return None

    def _steps_aside(self, link: Link) -> bool:
        """Whether it leads up a V to a join, from a box that has another join beside it."""
        joins = self._columns.get(link.target)
        if not (joins and joins.is_between and joins.is_upward and self._flow.is_in_line(link)):
            return False
        return self._cells[link.source].row in joins.rows.values()

    def _enters_from_above(self, link: Link) -> bool:
        """Whether it is the main line into its target, and yet is not straight."""
        flow = self._flow
        if self._changes_column(link):
            return flow.is_in_line(link) and link.source not in self._cells
        is_entered = link.target in flow.in_line or flow.boxes[link.target].form in _ROUND
        return not is_entered and not link.loop
