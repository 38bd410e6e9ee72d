"""Holds a scene against its view. Each function yields what is wrong, so none should yield."""

from collections import Counter
from itertools import combinations, pairwise

from modelviz.layout.scene import Path, Rect, Shape, Text
from modelviz.layout.text import width_of
from modelviz.view.records import Box, Form, Frame, Link

TOUCH = 0.3
"""In points. Things that overlap by less only touch."""


def misdrawn(diagram):
    view, scene = diagram._figure
    boxes = {g.subject.id: g for g in scene.groups if isinstance(g.subject, Box)}
    if boxes.keys() != {box.id for box in view.boxes()}:
        yield "the scene does not have the boxes of the view"
    rects = {k: outline_of(g) for k, g in boxes.items() if g.subject.form != Form.PORT}
    marks = [*scene.heading, *(mark for group in scene.groups for mark in group.marks)]
    texts = [(mark.text, rect_of(mark)) for mark in marks if isinstance(mark, Text)]
    named = [(boxes[name].subject.title, rect) for name, rect in rects.items()]
    yield from (f"{a!r} lies over {b!r}" for a, b in _overlaps(texts))
    yield from (f"the box {a!r} lies over {b!r}" for a, b in _overlaps(named))
    yield from _text_faults(scene, rects)
    yield from _frame_faults(scene, rects)
    yield from _line_faults(view, scene, rects, [*named, *texts])
    whole, page = Rect(0, 0, scene.width, scene.height), diagram._options.page_size
    yield from (f"{mark} is cut off" for mark in marks if not _holds(whole, rect_of(mark)))
    is_free = diagram._options.direction == "LR" and not diagram._options.page
    if scene.fits_page and not is_free and not _holds(Rect(0, 0, *page[:2]), whole):
        yield f"it is {scene.width:.0f}×{scene.height:.0f}, and says that it fits {page}"
    if min(mark.size for mark in marks if isinstance(mark, Text)) < page.smallest_text - 1e-6:
        yield "it has text that is too small"


def outline_of(group):
    """Of a box, with the two cards behind it if it has them."""
    return Rect.around(mark.rect for mark in group.marks[: 3 if group.subject.is_parallel else 1])


def lines_in(scene):
    """By link, the corners of its line, from its start to the tip of its arrow."""
    found = []
    for group in (group for group in scene.groups if isinstance(group.subject, Link)):
        line, arrow, *_ = group.marks
        points = line.points[:: -1 if group.subject.is_saved else 1]
        found.append((group.subject, [*points[:-1], arrow.points[0]]))
    return found


def crossings(diagram):
    """The titles at the ends of each two lines that cross."""
    titles = {box.id: box.title for box in diagram._view.boxes()}
    lines = lines_in(diagram._figure.scene)
    pieces = [(link, _around(pair)) for link, points in lines for pair in pairwise(points)]
    return [
        [titles[end] for end in (*first[:2], *second[:2])]
        for (first, a), (second, b) in combinations(pieces, 2)
        if _meets(a, b)
    ]


def rect_of(mark):
    if isinstance(mark, Shape):
        return mark.rect
    if isinstance(mark, Path):
        return _around(mark.points)
    (x, y), width = mark.at, width_of(mark.text, mark.size, mark.is_bold)
    left = x - width / 2 * mark.is_centred
    return Rect(left, y - 0.73 * mark.size, left + width, y + 0.2 * mark.size)


def _around(points):
    return Rect.around(Rect(*point, *point) for point in points)


def _meets(a, b):
    """Whether one reaches into the other. Either may be a mere line."""
    return all(a[i] < b[i + 2] - TOUCH and b[i] < a[i + 2] - TOUCH for i in (0, 1))


def _holds(outer, inner):
    return all(
        outer[i] - TOUCH <= inner[i] and inner[i + 2] <= outer[i + 2] + TOUCH for i in (0, 1)
    )


def _overlaps(named):
    return ((a, b) for (a, first), (b, second) in combinations(named, 2) if _meets(first, second))


def _text_faults(scene, rects):
    """Text lies in its own box, and in no other. A panel's letter sits on the corner."""
    for group in scene.groups:
        own = group.subject.id if isinstance(group.subject, Box) else None
        for text in (mark for mark in group.marks if isinstance(mark, Text)):
            rect = rect_of(text)
            if own in rects and text.color != "background" and not _holds(rects[own], rect):
                yield f"{text.text!r} sticks out of its box"
            if any(_meets(rect, other) for name, other in rects.items() if name != own):
                yield f"{text.text!r} lies over a box"


def _frame_faults(scene, rects):
    frames = {g.subject: g for g in scene.groups if isinstance(g.subject, Frame)}
    outlines = {f: [m for m in g.marks if getattr(m, "radius", 0)] for f, g in frames.items()}
    outlines = {
        f: shapes[0 if f.id.startswith("panel-") else -1].rect for f, shapes in outlines.items()
    }
    loose = [mark for group in scene.groups if not group.subject for mark in group.marks]
    panels = [rect for frame, rect in outlines.items() if frame.id.startswith("panel-")]
    for text in (mark for mark in loose if isinstance(mark, Text)):
        if any(_meets(rect_of(text), rect) and not _holds(rect, rect_of(text)) for rect in panels):
            yield f"{text.text!r} lies under the edge of a panel"
    for frame, outline in outlines.items():
        inside, inner = {box.id for box in frame.boxes()}, set(frame.frames())
        for name, rect in rects.items():
            if not _holds(outline, rect) if name in inside else _meets(outline, rect):
                yield f"{name} is on the wrong side of the frame {frame.title!r}"
        for other, rect in outlines.items():
            is_apart = frame not in other.frames()
            if not _holds(outline, rect) if other in inner else is_apart and _meets(outline, rect):
                yield f"the frames {frame.title!r} and {other.title!r} cut each other"
        if not all(_holds(outline, rect_of(m)) for m in frames[frame].marks if isinstance(m, Text)):
            yield f"the title {frame.title!r} sticks out of its frame"


def _line_faults(view, scene, rects, obstacles):
    lines, titles = lines_in(scene), {box.id: box.title for box in view.boxes()}
    wanted = Counter(link for panel in view.panels for link in panel.links if not link.is_implied)
    if Counter(link for link, _ in lines) != wanted:
        yield "the scene does not have the links of the view"
    pieces, ends = [], {link[:2] for link in wanted}
    for link, points in lines:
        name = f"{titles[link.source]} → {titles[link.target]}"
        for end, point in ((link.source, points[0]), (link.target, points[-1])):
            rect, spot = rects.get(end), _around([point])
            if rect and (not _holds(rect, spot) or _meets(rect, spot)):
                yield f"{name} does not end on the outline of {titles[end]}"
        own = [_around(pair) for pair in pairwise(points)]
        if any(min(piece.width, piece.height) > 0.01 for piece in own):
            yield f"{name} is slanted"
            continue
        yield from (
            f"{name} crosses {what!r}" for what, r in obstacles for p in own if _meets(p, r)
        )
        pieces += [(link, name, piece) for piece in own]
    for (first, one, a), (second, other, b) in combinations(pieces, 2):
        # Where lines run together, each source seems to reach each target.
        if not ends >= {(first.source, second.target), (second.source, first.target)}:
            across, along = sorted(min(a[i + 2], b[i + 2]) - max(a[i], b[i]) for i in (0, 1))
            if across > -1 and along > 1:
                yield f"{one} runs over {other}"
