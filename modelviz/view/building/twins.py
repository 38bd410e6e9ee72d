"""Finds the panels that need no drawing, because each is another one without one layer.

(b)  ResBlock                  a box that refers to (b*) has the blocks of
     b*: without shortcut      panel (b), with a plain line in the place of that layer
"""

from collections import Counter
from collections.abc import Hashable
from itertools import permutations
from typing import NamedTuple

from modelviz.passes.equality.patterns import Patterns
from modelviz.passes.records import Step, idiom_of
from modelviz.passes.vocabulary import has_ordered_operands
from modelviz.view.records import Box, Form, Panel

MARK = "*"
"""After the letter of the panel that is drawn."""
_FEWEST_BOXES = 8
"""With its ports. A smaller panel is read at a glance, and costs little room."""


class Twin(NamedTuple):
    fuller: Panel
    missing: Box


def find_twins(panels: list[Panel], patterns: Patterns) -> dict[Panel, Twin]:
    """No panel is in more than one pair."""
    found: dict[Panel, Twin] = {}
    taken: set[Panel] = set()
    for panel, fuller in permutations(panels, 2):
        is_free = panel.content.title == fuller.content.title and taken.isdisjoint((panel, fuller))
        if is_free and (missing := _missing(panel, fuller, patterns)):
            found[panel] = Twin(fuller, missing)
            taken |= {panel, fuller}
    return found


def _missing(panel: Panel, fuller: Panel, patterns: Patterns) -> Box | None:
    own, theirs = list(panel.content.boxes()), list(fuller.content.boxes())
    is_flat = panel.content.items == own and fuller.content.items == theirs
    if not is_flat or len(theirs) != len(own) + 1 or len(own) < _FEWEST_BOXES:
        return None
    has_loop = any(link.loop for link in (*panel.links, *fuller.links))
    if has_loop or _needs_order(panel):
        return None
    said, wiring = [_said(box, patterns) for box in own], _wiring(panel, own)
    for missing in (box for box in theirs if box.is_named and box.form == Form.BOX):
        rest = [box for box in theirs if box is not missing]
        if [_said(box, patterns) for box in rest] == said:
            return missing if _wiring(fuller, rest, missing.id) == wiring else None
    return None


def _said(box: Box, patterns: Patterns) -> Hashable:
    """All that a box shows, and the pattern of what it holds."""
    looks = box.form, box.role, box.tone, box.heat, box.touch, box.is_faded, box.copies
    return box.title, *box.details(), looks, *map(patterns.of, box.uses[:1])


def _wiring(panel: Panel, boxes: list[Box], without: str = "") -> set[tuple[int, int]] | None:
    """Its links by the places of their boxes, led past a box that lies on one line."""
    places = {box.id: place for place, box in enumerate(boxes)}
    pairs = {link[:2] for link in panel.links}
    sources = [source for source, target in pairs if target == without]
    targets = [target for source, target in pairs if source == without]
    if without and (len(sources), len(targets)) != (1, 1):
        return None
    pairs |= set(zip(sources, targets, strict=True))
    return {(places[a], places[b]) for a, b in pairs if without not in (a, b)}


def _needs_order(panel: Panel) -> bool:
    """Whether an op such as `a - b` tells its operands apart, which links do not."""
    lines = Counter(link.target for link in panel.links)
    steps = (box.uses[0] for box in panel.content.boxes() if box.uses and lines[box.id] > 1)
    return any(isinstance(s, Step) and not idiom_of(s) and has_ordered_operands(s) for s in steps)
