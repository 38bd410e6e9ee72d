"""What lets the explorer rename and recolour a picture without laying it out again."""

import re
from dataclasses import replace
from typing import Any

from modelviz.ir.overlay import Overlay
from modelviz.layout.legend import heat_scale
from modelviz.layout.looks import box_colors
from modelviz.passes.records import Block, Role
from modelviz.render.theme import Theme
from modelviz.view.heat import share_of, with_heat
from modelviz.view.options import MEASURES
from modelviz.view.records import View

Pieces = list[str | int]
"""A text, in which a number is the offset of an item whose name goes there."""


def name_slots(lines: list[str], phrase: str, pieces: Pieces) -> dict[int, Pieces]:
    """By their places, the lines that have a phrase of names, with `pieces` in its stead."""
    if not re.search("[0-9]", phrase):  # Equal parts differ only in the numbers in their names.
        return {}
    found = (re.search(rf"(?<!\S){re.escape(phrase)}(?![^\s,])", line) for line in lines)
    return {
        place: [match.string[: match.start()], *pieces, match.string[match.end() :]]
        for place, match in enumerate(found)
        if match
    }


def heat_marks(view: View, root: Block, theme: Theme) -> dict[str, Any]:
    """For each measure: a caption, a legend, and each box's fill, line and share of `root`."""
    marks, names, colors = {}, view.names(), theme.colors
    boxes = [box for box in view.boxes() if box.role not in (Role.DATA, Role.ERROR)]
    for measure in MEASURES:
        overlay = with_heat(Overlay(), root, measure)
        shares = {box: share_of(box.covers, overlay) for box in boxes}
        hottest = max((share for share, _ in shares.values()), default=0)
        marks[measure] = {
            "caption": overlay.notes[-1],
            "legend": [(colors[key], text) for key, text in heat_scale(hottest)],
            "boxes": {
                names[box.id]: [*map(colors.get, box_colors(replace(box, heat=s), hottest)), text]
                for box, (s, text) in shares.items()
            },
        }
    return marks
