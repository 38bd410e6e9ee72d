"""What lets the explorer rename and recolour a picture without laying it out again."""

import re
from typing import Any

from modelviz.emit.paint import legend, node_colors, share_text
from modelviz.emit.plan import Plan
from modelviz.render.theme import Theme
from modelviz.view.options import MEASURES
from modelviz.views.heat import heat
from modelviz.views.labels import Label


def bare(svg: str) -> str:
    """Without the tooltips of boxes and frames, which tell of one particular block."""
    svg = re.sub(r'(<g class="(?:node|cluster)[^>]*>)\s*<title>[^<]*</title>', r"\1", svg)
    return re.sub(r">\s+<", "><", svg)


def name_slots(
    label: Label, names: list[tuple[str, int]], joiner: str, is_title: bool
) -> dict[int, list[str | int]]:
    """The line of a label that has these names, with an item's offset in the place of each.

    Line 0 is the title. With `is_title` the names are the whole of it, though it may be cut.
    """
    slots = [piece for _, offset in names for piece in (joiner, offset)][1:]
    phrase = joiner.join(name for name, _ in names)
    if not re.search("[0-9]", phrase):  # Equal parts differ only in the numbers in their names.
        return {}
    if is_title:
        return {0: slots}
    lines = list(enumerate([label.title, *label.lines]))
    for place, line in lines[1:] if joiner == ", " else lines:  # Weights are never the title.
        if found := re.search(rf"(?<!\S){re.escape(phrase)}(?!\S)", line):
            return {place: [line[: found.start()], *slots, line[found.end() :]]}
    return {}


def heat_marks(plan: Plan, theme: Theme) -> dict[str, Any]:
    """For each measure: a caption, a legend, and each box's fill, line and share."""
    marks = {}
    for measure in MEASURES:
        found, boxes = heat(plan.picture, measure), {}
        for name, node in plan.nodes.items():
            label = plan.labels[name]
            if label.form != "dot" and label.role not in ("data", "error"):
                colors = node_colors(node, label, plan.picture, theme, found)
                boxes[plan.names[name]] = [*colors, share_text(found, name)]
        marks[measure] = {"caption": found.caption, "legend": legend(found, theme), "boxes": boxes}
    return marks
