"""The grid of lanes between placed boxes, and what lies on each.

An axis is 0 for x and 1 for y. A lane of axis 0 runs along x, and its number is its place among
the y's. What lies on a lane is a mask: an integer with a bit for each lane that crosses it.
"""

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from itertools import pairwise

from modelviz.layout.scene import Point, Rect

ARROW_ROOM = 5.5
"""No line turns nearer than this to the box that it enters."""
BELOW = 2.5
"""How near a line may pass below a box. Beside one, it keeps a lane's distance."""
BESIDE_BOX, ABOVE_BOX = 8, 7
"""Each box has a lane so far from either side, and one so far above it."""
_SKIN = 2
"""How near a line that goes straight out of one box may pass by another."""
_BESIDE_OUTLINE = 3
"""A line this near to a frame's outline is hard to tell from it."""

Lane = tuple[int, int]
"""An axis and a number."""
Masks = defaultdict[Lane, int]


class Lanes:
    def __init__(
        self,
        boxes: Mapping[str, Rect],
        anchors: Mapping[str, float],
        frames: Mapping[str, Rect],
        texts: list[Rect],
        bounds: Rect,
        pitch: float,
        stacked: Container[str] = (),
    ) -> None:
        """Lanes lie within `bounds`: one through each box both ways, and others `pitch` apart.

        The `stacked` frames have cards behind them, which stick out at the right and below.
        """
        rects = sorted(boxes.values(), key=lambda rect: -rect.height)
        sides = [x for rect in rects for x in (rect.left - BESIDE_BOX, rect.right + BESIDE_BOX)]
        sides += (rect.left - _BESIDE_OUTLINE - 1 for rect in frames.values())
        middles, tops = [rect.centre[1] for rect in rects], [rect.top - ABOVE_BOX for rect in rects]
        self.places = (
            _spaced([*anchors.values()], sides, bounds.left, bounds.right, pitch),
            _spaced(middles, tops, bounds.top, bounds.bottom, pitch),
        )
        """For each axis, the coordinates at which lanes cross it."""
        self._least_gap = max(1.1, 0.6 * pitch)
        self.solid: Masks = defaultdict(int)
        """Boxes, text, and the lines that run along the lane."""
        self.closed: Masks = defaultdict(int)
        """The same, with the clearance around boxes."""
        self.crossed: Masks = defaultdict(int)
        self.outlines: Masks = defaultdict(int)
        self.frames: dict[Lane, list[tuple[str, int]]] = defaultdict(list)
        side = pitch - 0.3  # The narrowest gutter between columns must keep a lane open.
        for rect in rects:
            self._fill(self.solid, rect.grown(_SKIN, _SKIN))
            left, top, right, bottom = rect
            room = Rect(left - side, top - ARROW_ROOM, right + side, bottom + BELOW)
            self._fill(self.closed, room)
        for text in texts:
            self._fill(self.solid, text.grown(1.5, 1))
            self._fill(self.closed, text.grown(1.5, 1))
        for name, rect in frames.items():
            self._add_frame(name, rect, name in stacked)

    def between(self, axis: int, low: float, high: float) -> range:
        """The numbers of the places on an axis from one coordinate to another."""
        return range(bisect_left(self.places[axis], low), bisect_right(self.places[axis], high))

    def nearest(self, axis: int, place: float) -> float:
        return min(self.places[axis], key=lambda other: abs(other - place))

    def is_open(self, points: list[Point]) -> bool:
        """Whether nothing lies on a way along lanes, from a line to the side of a box."""
        for start, end in pairwise(points):
            axis, _ = lane = self._lane(start, end)
            if not self.is_free(lane, start[axis], end[axis], 2):
                return False
        return True

    def is_free(self, lane: Lane, start: float, end: float, skins: int) -> bool:
        """Whether a line can leave a box at `start`; with two `skins`, to enter one at `end`."""
        skin = (_SKIN + 0.01) * (1 if start < end else -1)
        first, last = start + skin, end - skin * (skins - 1)
        low, high = (first, last) if start < end else (last, first)
        return not self.solid[lane] & mask_of(self.between(lane[0], low, high))

    def is_crossed(self, start: Point, end: Point) -> bool:
        """Whether a straight piece of line would meet another after its start."""
        axis, _ = lane = self._lane(start, end)
        along = self.between(axis, *sorted((start[axis], end[axis])))
        return bool(self.crossed[lane] & mask_of(along[1:] if start < end else along[:-1]))

    def occupy(self, start: Point, end: Point) -> None:
        """Puts a straight piece of line on its lane, and on those that are too near to it."""
        axis, _ = self._lane(start, end)
        along, place = self.between(axis, *sorted((start[axis], end[axis]))), start[1 - axis]
        for number in self.between(1 - axis, place - self._least_gap, place + self._least_gap):
            self.solid[axis, number] |= mask_of(along)
            self.closed[axis, number] |= mask_of(along)
        bit = mask_of(self.between(1 - axis, place, place))
        for number in along:
            self.crossed[1 - axis, number] |= bit

    def close(self, points: list[Point]) -> None:
        """Lets no other line cross a straight one."""
        self._fill(self.closed, Rect.around([Rect.at(point, 1, 1) for point in points]))

    def _lane(self, start: Point, end: Point) -> Lane:
        """The one on which a straight piece of line lies."""
        axis = int(start[0] == end[0])
        return axis, bisect_left(self.places[1 - axis], start[1 - axis])

    def _through(self, rect: Rect) -> Iterator[tuple[Lane, int]]:
        """Each lane that passes through a rectangle, and the part of it that does."""
        spans = [self.between(axis, rect[axis], rect[axis + 2]) for axis in (0, 1)]
        for axis in (0, 1):
            mask = mask_of(spans[axis])
            yield from (((axis, number), mask) for number in spans[1 - axis])

    def _fill(self, masks: Masks, rect: Rect) -> None:
        for lane, mask in self._through(rect):
            masks[lane] |= mask

    def _add_frame(self, name: str, rect: Rect, has_cards: bool) -> None:
        near, far = _BESIDE_OUTLINE, _BESIDE_OUTLINE * (1 + has_cards)
        outer = Rect(*rect.grown(near, near)[:2], *rect.grown(far, far)[2:])
        for (axis, number), mask in self._through(outer):
            place = self.places[1 - axis][number]
            inset = min(place - rect[1 - axis], rect[3 - axis] - place)
            if inset > 0:
                self.frames[axis, number].append((name, mask))
            if inset <= near:
                self.outlines[axis, number] |= mask


def mask_of(numbers: range) -> int:
    return ((1 << len(numbers)) - 1) << numbers.start


def _spaced(
    needed: list[float], wanted: list[float], low: float, high: float, pitch: float
) -> list[float]:
    """Every needed place, each wanted one that is not too near another, and more in the gaps."""
    places: list[float] = []
    for group, gap in ((needed, 0.55), ([*wanted, low, high], 0.8 * pitch)):
        for place in (place for place in group if low <= place <= high):
            index = bisect_left(places, place)
            if all(abs(place - other) > gap for other in places[max(index - 1, 0) : index + 1]):
                insort(places, place)
    parts = ((a, b, max(1, int((b - a) / pitch))) for a, b in pairwise(places))
    return [*(a + (b - a) * i / n for a, b, n in parts for i in range(n)), *places[-1:]]
