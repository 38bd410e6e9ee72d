"""Refuses a view that would take minutes to lay out, and that nobody could read."""

from collections import Counter
from collections.abc import Sequence

from modelviz.errors import ModelvizError
from modelviz.view.building.wiring import Wiring
from modelviz.view.choosing.choice import Sheet
from modelviz.view.records import Link, View

MOST_BOXES = MOST_LINES = 6000
"""Graphviz takes minutes for more."""
MOST_TANGLED, _BUSY = 1200, 4
"""A line is tangled if more lines than `_BUSY` leave its source, and as many enter its target.
An opened DenseNet-169 has nearly so many, and the time to route them grows quickly."""


class TooLarge(ModelvizError):
    """Its message does not say which options to leave out."""


def check_sheets(sheets: list[Sheet]) -> None:
    """This is quick, since no box has been worded yet."""
    _check(sum(1 for sheet in sheets for _ in sheet.top.boxes()), "boxes", MOST_BOXES)
    wirings = (Wiring(sheet, sheet.top.slot.outline) for sheet in sheets)
    _check(sum(len(wiring.links) for wiring in wirings), "lines", MOST_LINES)


def check_view(view: View) -> None:
    """Stand-ins have added boxes by now, and taken the place of many long lines."""
    _check(sum(1 for _ in view.boxes()), "boxes", MOST_BOXES)
    links = [link for panel in view.panels for link in panel.links]
    _check(len(links), "lines", MOST_LINES)
    _check(tangled_count(links), "lines among densely connected boxes", MOST_TANGLED)


def tangled_count(links: Sequence[Link]) -> int:
    leaving, entering = Counter(k.source for k in links), Counter(k.target for k in links)
    return sum(min(leaving[k.source], entering[k.target]) > _BUSY for k in links)


def _check(count: int, what: str, most: int) -> None:
    if count > most:
        raise TooLarge(f"This view has {count:,} {what}, and the limit is {most:,}")
