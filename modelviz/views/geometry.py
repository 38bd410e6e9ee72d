"""The sizes of boxes, and an estimate of a whole picture's, in points."""

import math
import unicodedata
from collections import defaultdict

from modelviz.ir.graph import Graph
from modelviz.ir.traverse import ranks
from modelviz.views.labels import Label, labels

HEADING_SIZE, TITLE_SIZE, PILL_SIZE, LINE_SIZE = 14, 11, 10, 9
RANK_GAP, NODE_GAP, FRAME_MARGIN = 15, 22, 9
RIM = 8
"""What the second outline of a closed box adds to its size."""
_NARROWEST_BOX = 150.0
_WIDEST_COMMON = {"box": 220, "closed": 260}


def text_width(text: str, size: float) -> float:
    """Wide enough for whichever sans-serif font the reader has."""

    def ems(character: str) -> float:
        if unicodedata.east_asian_width(character) in "WF" or character in "…→MWm@%":
            return 1.0
        return 0.34 if character in " ,.·:;'!|ijlftr[]()" else 0.68 if character.isupper() else 0.62

    return size * sum(map(ems, text))


def sizes(found: dict[str, Label]) -> dict[str, tuple[float, float]]:
    """The width and height for each label. Layers share one width, as in a drawn figure."""
    result = {name: _size(label) for name, label in found.items()}
    ends = [name for name, label in found.items() if label.role == "data" and label.lines]
    own = set(ends if len(ends) > 2 else ())
    common = _NARROWEST_BOX
    for form, widest in _WIDEST_COMMON.items():
        boxes = [name for name, label in found.items() if label.form == form and name not in own]
        common = max([common, *(result[name][0] for name in boxes if result[name][0] <= widest)])
        result |= {name: (max(common, result[name][0]), result[name][1]) for name in boxes}
    return result


def _size(label: Label) -> tuple[float, float]:
    """Even numbers, since Graphviz rounds the places of centres."""
    if label.form in ("dot", "circle"):
        return (4, 4) if label.form == "dot" else (18, 18)
    is_small = label.form in ("pill", "stub")
    size = (
        PILL_SIZE if is_small else 1.12 * (HEADING_SIZE if label.form == "heading" else TITLE_SIZE)
    )
    width = max([text_width(label.title, size), *(text_width(t, LINE_SIZE) for t in label.lines)])
    height = 12 * len(label.lines)
    if label.form in ("box", "closed", "pill", "stub"):
        rim = RIM * (label.form == "closed")
        width, height = max(width + 16, 46 if is_small else 84) + rim, height + 20 + rim
    else:
        width, height = width + 4, height + (24 if label.form == "heading" else 12)
    return 2 * math.ceil(width / 2), height


def tangle(picture: Graph) -> int:
    """The most separate lines that run past any one row. Those with a common end run together."""
    rank = ranks(picture)
    passing = defaultdict(list)
    for edge in picture.edges:
        first, last = sorted((rank[edge.source], rank[edge.target]))
        for row in range(first + 1, last) if not edge.implied else ():
            passing[row].append((edge.source, edge.target))
    counts = [0]
    for pairs in passing.values():
        sources, targets = map(set, zip(*pairs, strict=True))
        counts.append(max(min(len(sources), len(targets)), len(set(pairs)) // 2))
    return max(counts)


def estimate(picture: Graph) -> tuple[float, float]:
    """About how wide and how tall Graphviz will make it, top to bottom."""
    size, rank = sizes(labels(picture)), ranks(picture)
    heights: dict[int, float] = defaultdict(float)
    for name, row in rank.items():
        heights[row] = max(heights[row], size[name][1])
    height = sum(heights.values()) + RANK_GAP * len(heights) + size[picture.id][1] + 30
    fed = {edge.target for edge in picture.edges}
    frames: dict[str, tuple[range, float]] = {}
    for frame in reversed(list(picture.walk())):
        parts = [(range(rank[n.id], rank[n.id] + 1), size[n.id][0]) for n in frame.nodes]
        widths: dict[int, float] = defaultdict(float)
        for rows, width in parts + [frames[part.id] for part in frame.subgraphs]:
            for row in rows:
                widths[row] += width + NODE_GAP
        top = min((rank[node.id] for node in frame.all_nodes() if node.id in fed), default=0)
        height += 35 * (frame is not picture and min(widths, default=top) < top)  # A row of stubs.
        rows = range(top, max(widths, default=0) + 1)
        frames[frame.id] = rows, max([*widths.values(), size[frame.id][0]]) + FRAME_MARGIN
    for frame in list(picture.walk())[1:]:
        has_dot = any(node.kind == "junction" for node in frame.nodes)
        height += size[frame.id][1] + FRAME_MARGIN - 16 * has_dot
    return frames[picture.id][1] + 12 * tangle(picture) + 20, height
