"""A panel as a graph to lay out: which boxes follow which, in what rows, and in straight lines."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property

from modelviz.layout.placing.beside import MOST_BESIDE, Beside, small_boxes
from modelviz.layout.placing.branches import gates_in, joins_in, splits_in
from modelviz.layout.placing.buses import buses_among
from modelviz.layout.placing.bypass_sides import crossing_on_the_left
from modelviz.layout.placing.first_rows import first_rows
from modelviz.layout.placing.straight_lines import grid_lines, next_in_line
from modelviz.passes.records import Role
from modelviz.view.records import Form, Frame, FrameForm, Link, Panel, Shown

Rows = dict[str, int]
"""By the id of a box, its row."""


class Flow:
    def __init__(self, panel: Panel, beside: Beside = Beside.PORTS) -> None:
        self.panel, self.top = panel, panel.content
        self.links = [link for link in panel.links if not link.is_implied]
        self.all_boxes = {box.id: box for box in self.top.boxes()}
        self.around: dict[str, tuple[Frame, ...]] = {self.top.id: ()}
        """By id, the frames around each box and frame, outermost first."""
        for frame in self.top.frames():
            outer = (*self.around[frame.id], frame)
            self.around |= dict.fromkeys((item.id for item in frame.items), outer)
        self.beside = small_boxes(self.all_boxes, self.links, self.around, beside)
        """By the id of a box, the small boxes that stand beside it and take no row."""
        self.attached = {box.id for boxes in self.beside.values() for box in boxes}
        self.boxes = {k: box for k, box in self.all_boxes.items() if k not in self.attached}
        self._between: dict[str, dict[tuple[Shown, Shown], None]] = defaultdict(dict)
        inner = [k for k in self.links if k.source in self.boxes and k.target in self.boxes]
        for link in (link for link in inner if not link.loop):
            frame, first, second = self.meeting(link)
            self._between[frame.id][first, second] = None
        self._inner: dict[str, Rows] = {}
        for frame in reversed(list(self.top.frames())):
            self._level_stacks(frame)
            self._inner[frame.id] = self.rows_of(self.items(frame), frame)
        self.rows = self._inner[self.top.id]
        self.forward = [
            k for k in inner if self.rows[k.source] < self.rows[k.target] and not k.loop
        ]
        """The links that lead to a later row."""

    def items(self, frame: Frame) -> list[Shown]:
        return [item for item in frame.items if item.id not in self.attached]

    def between(self, frame: Frame) -> list[tuple[Shown, Shown]]:
        """The pairs of its items between which data flows."""
        return list(self._between[frame.id])

    def meeting(self, link: Link) -> tuple[Frame, Shown, Shown]:
        """The innermost frame around both ends, and the item in it that holds each."""
        first, second = map(self.way_to, link[:2])
        pairs = enumerate(zip(first, second, strict=False))
        depth = next((i for i, (a, b) in pairs if a is not b), len(first) - 1)
        return self.around[link.source][depth - 1], first[depth], second[depth]

    def way_to(self, name: str) -> list[Shown]:
        """The frames around a box, outermost first, and then the box."""
        return [*self.around[name], self.all_boxes[name]]

    def size(self, item: Shown) -> int:
        """How many rows it takes."""
        return max(self._inner[item.id].values(), default=0) + 1 if isinstance(item, Frame) else 1

    def spread(self, starts: dict[Shown, int]) -> Rows:
        """The row of each box, given the first row of each item."""
        rows: Rows = {}
        for item, start in starts.items():
            inner = self._inner[item.id] if isinstance(item, Frame) else {item.id: 0}
            rows |= {name: start + row for name, row in inner.items()}
        return rows

    def rows_of(self, items: Sequence[Shown], frame: Frame) -> Rows:
        return self.spread(self.starts(items, frame))

    def starts(self, items: Sequence[Shown], frame: Frame) -> dict[Shown, int]:
        """The first row of each of these items of a frame, in an order in which data can flow."""
        before: dict[Shown, list[Shown]] = {item: [] for item in items}
        for first, second in self._between[frame.id]:
            if first in before and second in before:
                before[second].append(first)
        return first_rows(before, {item: self.size(item) for item in items})

    def _level_stacks(self, frame: Frame) -> None:
        """Of two towers that start together, the shorter waits so that their stacks are level."""
        towers = [item for item in self.items(frame) if isinstance(item, Frame)]
        stacks = [[item for item in self.items(tower) if is_stack(item)] for tower in towers]
        if [*map(len, stacks)] != [1, 1]:
            return
        starts = self.starts(self.items(frame), frame)
        (early, first), (late, second) = sorted(
            (self.starts(self.items(tower), tower)[stack], place)
            for place, (tower, [stack]) in enumerate(zip(towers, stacks, strict=True))
        )
        short, long = towers[first], towers[second]
        if starts[short] == starts[long] and self.size(short) + late - early <= self.size(long):
            rows = self._inner[short.id]
            rows |= {name: row + late - early for name, row in rows.items() if row >= early}

    @cached_property
    def next_in_line(self) -> dict[str, str]:
        """By id, the box that stands straight after each."""
        return self.grid or next_in_line(self.boxes, self.rows, self.forward)

    @cached_property
    def grid(self) -> dict[str, str]:
        """The same, if the boxes make a grid."""
        return grid_lines(self.boxes, self.rows, self.forward)

    def is_in_line(self, link: Link) -> bool:
        return self.next_in_line.get(link.source) == link.target and not link.loop

    @cached_property
    def apart(self) -> list[Link]:
        """The links that cannot fork from the straight line of their source, as they carry other
        tensors or have another colour."""
        straight = {link.source: link for link in self.forward if self.is_in_line(link)}
        pairs = ((link, straight.get(link.source, link)) for link in self.forward)
        return [k for k, main in pairs if k.values.isdisjoint(main.values) or k.tone != main.tone]

    def forks_after_copies(self, link: Link) -> set[Frame]:
        """The frames of copies that it leaves with their result.

        Only the last copy gives that value, so a line out of their side would mislead.
        """
        following = self.next_in_line.get(link.source, link.source)
        left = set(self.around[link.source]) - set(self.around[link.target])
        carrying = self._carried_in.get(link.source, ()) if left else ()
        left = {f for f in left if f not in self.around[following] or f.id in carrying}
        return {frame for frame in left if frame.form == FrameForm.COPIES and not link.loop}

    @cached_property
    def bypass_sources(self) -> set[str]:
        return {link.source for link in self.bypasses}

    def forks_in_copies(self, link: Link) -> list[Frame]:
        """The frames of copies that it enters as the residual of their first layers.

        Each copy adds its own input. A fork before the frame would give them all the first's.
        """
        following = self.next_in_line.get(link.source) if link in self.bypasses else None
        shared = set(self.around[following]) - set(self.around[link.source]) if following else ()
        return [f for f in self.around[link.target] if f in shared and f.form == FrameForm.COPIES]

    @cached_property
    def _carried_in(self) -> dict[str, set[str]]:
        """By the id of a box, the frames whose ×N says that its result goes to the next copy."""
        found = defaultdict(set)
        for link in (link for link in self.panel.links if link.is_implied):
            found[link.source].add(link.loop)
        return found

    @cached_property
    def shapes_of_other_lines(self) -> set[str]:
        """The boxes whose result leaves by another line than the straight one, which it would
        be written beside."""
        carrying = [k for k in self.links if self.all_boxes[k.source].result in k.specs]
        straight = {link.source for link in carrying if self.is_in_line(link)}
        return ({link.source for link in carrying} - straight) & self.next_in_line.keys()

    @cached_property
    def in_line(self) -> set[str]:
        """The boxes that a straight line enters."""
        return set(self.next_in_line.values())

    @cached_property
    def names_in_line(self) -> dict[str, str]:
        """By id, the longest name of a box's straight lines, which needs the room of a shape."""
        named = (link for link in self.links if link.name and self.is_in_line(link))
        return {link.source: link.name for link in sorted(named, key=lambda k: len(k.name))}

    @cached_property
    def called(self) -> set[str]:
        """The letters of the panels that its boxes refer to."""
        return set(self.panel.called())

    @cached_property
    def fed(self) -> set[str]:
        return {link.target for link in self.links}

    @cached_property
    def precedence(self) -> dict[str, tuple[int, int]]:
        """Boxes with less go further left; otherwise the code's order holds.

        A lone layer on a residual stands where plain residuals run. Side inputs keep clear of
        those, and of several, the largest tensors are nearest to the main line. So does a branch
        that joins within a residual, or is added right after it.
        """
        main, *others = self.lines or [[]]
        inputs = [line for line in others if line[0] not in self.fed]
        found: dict[str, tuple[int, int]] = {}
        if inputs[1:] or any(link.source in main for link in self.bypasses):
            for line in inputs:
                size = max(self.boxes[name].result.size for name in line)
                size = _STREAM if any(link.source in line for link in self.bypasses) else size
                found |= dict.fromkeys(line, (1, -size * bool(inputs[1:])))
        entering = Counter(link.target for link in self.forward)
        passed = {
            name
            for source, target, *_ in (link for link in self.bypasses if link.source in main)
            for name in main[main.index(source) + 1 : main.index(target) + 2]
            if name != target
            if self.boxes[name].form == Form.SUM
            or (self.rows[name] < self.rows[target] and entering[name] == 2)
        }
        summed = {link.source for link in self.forward if link.target in passed}
        for line in (line for line in others if line[-1] in summed and line[0] in self.fed):
            found |= dict.fromkeys(line, (1, 0))
        return dict.fromkeys(self.shortcuts, (-1, 0)) | dict.fromkeys(self.bridges, (2, 0)) | found

    @cached_property
    def _lone_addends(self) -> set[str]:
        """The layers, in no line, that lead from one box into a sum."""
        sums = (link for link in self.forward if self.boxes[link.target].form == Form.SUM)
        lone = {link.source for link in sums if not self.is_in_line(link)} - self.in_line
        return lone & self.fed - self.next_in_line.keys()

    @cached_property
    def bridges(self) -> set[str]:
        """The lone layers that lead from one residual stream to another."""
        streams = {self.line_of[link.source] for link in self.bypasses}
        met = defaultdict(set)
        for link in self.forward:
            for name, other in (link[:2], link[1::-1]):
                met[name].add(self.line_of[other])
        return {name for name in self._lone_addends if len(met[name] & streams) > 1}

    @cached_property
    def shortcuts(self) -> set[str]:
        """The lone layers on residuals."""
        return self._lone_addends - self.bridges

    @cached_property
    def fan_out(self) -> Counter[str]:
        return Counter(link.source for link in self.forward)

    @cached_property
    def splits(self) -> dict[str, str]:
        return splits_in(self.forward)

    @cached_property
    def joins(self) -> dict[str, list[str]]:
        return joins_in(
            self.boxes, self.rows, self.forward, self.around, self.bypasses, self.splits
        )

    @cached_property
    def gates(self) -> dict[str, list[str]]:
        return gates_in(self.boxes, self.rows, self.forward) if self.panel.letter else {}

    @cached_property
    def through(self) -> dict[str, tuple[str, str]]:
        """By each join that a second track passes through, that track's boxes before and after."""
        sides = [link for link in self.forward if not self.is_in_line(link)]
        return {
            first.target: (first.source, second.target)
            for first in sides
            if first.target in self.joins and first.source not in self.next_in_line
            for second in sides
            if second.source == first.target and second.target not in self.in_line
            if first.specs and {*first.specs} <= {*second.specs} and self.fan_out[second.target]
        }

    @cached_property
    def lines(self) -> list[list[str]]:
        """The ids of the boxes in each straight line, the longest first."""
        following, lines = self.next_in_line, []
        for name in self.boxes.keys() - following.values():
            lines.append([name])
            while name := following.get(name, ""):
                lines[-1].append(name)
        return sorted(lines, key=lambda line: (-len(line), self.rows[line[0]], line[0]))

    @cached_property
    def line_of(self) -> dict[str, int]:
        """By the id of a box, the place of its line among the `lines`."""
        return {name: number for number, line in enumerate(self.lines) for name in line}

    @cached_property
    def bypasses(self) -> set[Link]:
        """The links that leave a line and join it again, as residuals do, and enter no frame on
        the way: its title is at their side."""
        return {
            link
            for link in self.forward
            if self.line_of[link.source] == self.line_of[link.target]
            and link.source not in self.splits
            and (following := self.next_in_line[link.source]) != link.target
            and self.around[link.target][-1] in self.around[following]
        }

    @cached_property
    def on_the_right(self) -> set[Link]:
        """The bypasses of a second track, and those that would cross others at the left, unless
        loops have the right."""
        tracks = {self.line_of[after] for _, after in self.through.values()}
        by_line = defaultdict(list)
        for link in self.bypasses - self.bus_starts.keys():
            by_line[self.line_of[link.source]].append(link)
        found = {link for line in tracks for link in by_line.pop(line, ())}
        if any(link.loop for link in self.links):
            return found
        return found.union(*(crossing_on_the_left(links, self.rows) for links in by_line.values()))

    @cached_property
    def gathered(self) -> set[Link]:
        """The bypasses that run in one lane, since they are too many for the side of their box."""
        single = self.bypasses - self.bus_starts.keys()
        counts = Counter(link.target for link in single)
        return {link for link in single if counts[link.target] > MOST_BESIDE}

    @cached_property
    def buses(self) -> list[list[Link]]:
        """The dense skips within one frame, which share a lane."""
        straight = {link.target: link for link in self.forward if self.is_in_line(link)}
        found = []
        for bus in buses_among(self.bypasses, self.rows, straight):
            passed = (name for k in bus for name in (self.next_in_line[k.source], k.target))
            found += [bus] * (len({self.around[name] for name in passed}) == 1)
        return found

    @cached_property
    def bus_starts(self) -> dict[Link, str]:
        """For each of those, the id of the box at which its lane starts."""
        return {link: bus[0].source for bus in self.buses for link in bus}

    @cached_property
    def skirted_frames(self) -> set[Frame]:
        """The frames that need a lane beside them, for a residual that passes."""
        found: set[Frame] = set()
        for source, target, *_ in self.bypasses:
            name, own = source, {*self.around[source], *self.around[target]}
            while (name := self.next_in_line[name]) != target:
                found.update(frame for frame in self.around[name] if frame not in own)
        return found

    @cached_property
    def passed_frames(self) -> set[Frame]:
        """The frames that a residual goes round, for which it forks above them."""
        return {
            frame
            for link in self.bypasses
            for frame in self.around[self.next_in_line[link.source]]
            if frame not in self.around[link.target] + self.around[link.source]
        }


_STREAM = 1 << 63
"""A line with residuals of its own counts as larger than any tensor."""


def is_stack(item: Shown) -> bool:
    """Whether it is, or holds, blocks that repeat."""
    if isinstance(item, Frame):
        return item.form in (FrameForm.COPIES, FrameForm.LOOP) or any(map(is_stack, item.items))
    is_many = item.copies > 1 or sum(call.times for call in item.calls) > 1
    return item.role == Role.RECURRENT or (item.form == Form.CLOSED and is_many)
