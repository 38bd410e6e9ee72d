"""The pictures that an explorer's page lays out itself, and what is wrong with their geometry."""

from collections import defaultdict
from itertools import combinations, pairwise
from pathlib import Path

CRAWL = Path(__file__).with_name("crawl.js").read_text("utf-8").partition("\n")[2]


def _overlap(first, second, slack=0.1):
    return all(min(first[i + 2], second[i + 2]) - max(first[i], second[i]) > slack for i in (0, 1))


def _contains(outer, inner, slack=0.1):
    return all(
        outer[i] - slack <= inner[i] and inner[i + 2] <= outer[i + 2] + slack for i in (0, 1)
    )


def _touches(rect, point):
    is_on_a_side = any(abs(side - point[i % 2]) < 0.1 for i, side in enumerate(rect))
    return is_on_a_side and _contains(rect, [*point, *point])


def _strokes(line):
    """Each straight piece as a thin rectangle, with the axis that it runs along."""
    points = [*zip(line["points"][:-2:2], line["points"][1:-2:2], strict=True), line["tip"]]
    for (x0, y0), (x1, y1) in pairwise(points):
        assert abs(x0 - x1) < 0.1 or abs(y0 - y1) < 0.1, f"{line} is askew"
        rect = min(x0, x1) - 0.5, min(y0, y1) - 0.5, max(x0, x1) + 0.5, max(y0, y1) + 0.5
        yield abs(x0 - x1) < 0.1, rect


def faults(picture):
    """Boxes that overlap, and lines that miss their boxes, cross others, or show a false path."""
    boxes = picture["boxes"]
    closed = {name: box for name, box in boxes.items() if not box["isFrame"]}
    for first, second in combinations(boxes.values(), 2):
        outer, inner = first["rect"], second["rect"]  # A frame comes before what it holds.
        if _overlap(outer, inner) and not (first["isFrame"] and _contains(outer, inner)):
            yield f"{first['label']} overlaps {second['label']}"
    for box in boxes.values():
        if not all(_contains(box["rect"], text, 1.5) for text in box["textRects"]):
            yield f"{box['label']} is too small for its text"
    titles = [text for box in boxes.values() if box["isFrame"] for text in box["textRects"]]
    obstacles = [*(box["rect"] for box in closed.values()), *titles, *picture["shapes"]]
    strokes = defaultdict(set)
    for line in picture["lines"]:
        source, target = (closed[name] for name in line["ends"])
        if not (
            _touches(source["rect"], line["points"][:2]) and _touches(target["rect"], line["tip"])
        ):
            yield f"the line from {source['label']} to {target['label']} misses an end"
        for stroke in _strokes(line):
            strokes[stroke].add(tuple(line["ends"]))
    for (_, rect), ends in strokes.items():
        if any(_overlap(rect, obstacle, 0.9) for obstacle in obstacles):
            yield f"{ends} crosses a box or a text"
    for (first, some), (second, others) in combinations(strokes.items(), 2):
        if first[0] == second[0] and _overlap(first[1], second[1]):
            pairs = ((a, b) for a in some for b in others if a[0] != b[0] and a[1] != b[1])
            yield from (f"{a} runs along {b}" for a, b in pairs)
