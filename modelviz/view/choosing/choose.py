"""Chooses what to open: the most telling figure that fits its page.

It starts with everything closed, and opens what is worth its room. If the figure is then cramped,
or heavy blocks are still closed, it starts again with a smaller overview, and keeps the cheaper.
"""

import math
from collections.abc import Set

from msgspec.structs import replace

from modelviz.errors import ModelvizError
from modelviz.view import containers, kinds
from modelviz.view.building.build import Builder
from modelviz.view.choosing.choice import Choice
from modelviz.view.choosing.fitting import Fitting
from modelviz.view.choosing.opening import SECOND_BEST, Opener
from modelviz.view.choosing.policy import (
    Policy,
    is_trunk,
    loss_if_apart,
    loss_if_closed,
    loss_if_undrawn,
)
from modelviz.view.choosing.room import MOST_PANELS, Room
from modelviz.view.choosing.shorten import Shortener
from modelviz.view.choosing.ways import Thrift
from modelviz.view.options import Options
from modelviz.view.outline import Outline
from modelviz.view.page import PAGES
from modelviz.view.records import Panel, View

_PAPER_BOXES, _MOST_BOXES = 72, 150
"""More than a reader can take in: on a page of a paper, and on any."""
_PRICES = {Thrift.STACK: 0.2, Thrift.TOWERS: 0.7, Thrift.LIGHT_PARTS: 0.45, Thrift.ENDS: 0.2}
"""The strain that is as bad as what each thrift takes from the overview."""


def chosen_view(
    outline: Outline, options: Options, fitting: Fitting, is_limited: bool = False
) -> View:
    """If that leaves an edit out of sight, it chooses again, and opens the way to it first."""
    builder = Builder(outline, is_limited)
    start = Choice(panels=_asked_panels(outline))
    if not options.fits_page:
        depth = math.inf if options.depth is None else options.depth
        return builder.final_view(replace(start, depth=depth))
    page, paper = options.page_size, PAGES["paper"]
    size = page.width * page.height / (paper.width * paper.height)
    room = Room(builder, fitting, int(min(_PAPER_BOXES * max(size, 1), _MOST_BOXES)))
    view = builder.final_view(_Chooser(room).best(start))
    if unseen := {name for place in view.unseen for name in outline.wishes.edited.targets[place]}:
        ways_in = outline.with_outer(unseen) - unseen
        other = builder.final_view(_Chooser(room, ways_in).best(start))
        return min(view, other, key=lambda one: len(one.unseen))
    return view


def _asked_panels(outline: Outline) -> frozenset[int]:
    blocks = (block for block in outline.root.walk() if block.id in outline.in_panels)
    patterns = frozenset(map(outline.patterns.of, blocks) if outline.in_panels else ())
    if len(patterns) > MOST_PANELS:
        raise ModelvizError(
            f'show = "panel" asks for {len(patterns)} panels, and the limit is {MOST_PANELS}. '
            "Let it match fewer kinds of block."
        )
    return patterns


class _Chooser:
    def __init__(self, room: Room, wanted: Set[str] = frozenset()) -> None:
        """The blocks that are `wanted` are opened in any way that fits."""
        self.builder, self._room = room.builder, room
        self.unfolder, self.outline = self.builder.unfolder, self.builder.outline
        self._policy = Policy(self.outline, wanted)

    def best(self, start: Choice) -> Choice:
        """With the panels lettered as they lie on the page."""
        choice = self._cheapest(start)
        view = self.builder.view(choice)
        if not view.panels[2:]:
            return choice
        panels = _callers_first(view.panels[0], self._room.fitting.reading_order(view))
        if panels == view.panels[1:]:
            return choice
        order = tuple(self.outline.patterns.of(panel.content.uses[0]) for panel in panels)
        return replace(choice, order=order)

    def _cheapest(self, start: Choice) -> Choice:
        """A thrift is kept if it saves more than its price, with those that it includes."""
        best = self._choose(start, Thrift.NOTHING)
        if self._policy.wanted or self.outline.marked or self.outline.forced:
            return best  # Thrift could close what has to be seen.
        first, least = best, self._cost(best)
        saving: list[Thrift] = []
        for thrift in _PRICES if least > min(_PRICES.values()) + SECOND_BEST else ():
            saving += [thrift] * any(self._saves_room(thrift, one) for one in {first, best})
            price = sum(_PRICES[other] for other in saving if thrift.includes(other))
            if thrift in saving and least > price:
                other = self._choose(start, thrift)
                if (cost := self._cost(other) + price) < least:
                    best, least = other, cost
        return best

    def _cost(self, choice: Choice) -> float:
        """Its strain, and what a reader loses to closed boxes."""
        cost = self._room.strain(choice)
        for box in (box for sheet in self.unfolder.sheets(choice) for box in sheet.top.boxes()):
            called = self.unfolder.called(box, choice)
            if max(called, default=-1) >= 0:
                callees = zip(self.unfolder.callees(box, choice), called, strict=True)
                cost += loss_if_undrawn([block for block, p in callees if p < 0], self.outline)
                cost += loss_if_apart(box)
            elif box.id not in self.outline.wishes.collapse:
                cost += loss_if_closed(box)
        return cost

    def _saves_room(self, thrift: Thrift, choice: Choice) -> bool:
        overview, *panels = self.builder.sheets(choice)
        if thrift == Thrift.STACK:
            has_twins = len({kinds.kind_of(sheet.top.slot.first) for sheet in panels}) < len(panels)
            return has_twins or any(map(kinds.is_stack, overview.opened))
        if thrift == Thrift.ENDS:
            return Shortener(self._room).with_ends_gathered(choice) not in (None, choice)
        if thrift == Thrift.LIGHT_PARTS:
            return Shortener(self._room).with_light_parts_gathered(choice) != choice
        towers = [*filter(containers.held_blocks, overview.opened[1:])]
        return bool(towers) and not is_trunk(towers)

    def _choose(self, start: Choice, thrift: Thrift) -> Choice:
        return Opener(self._room, self._policy, thrift).choose(start)


def _callers_first(overview: Panel, panels: list[Panel]) -> list[Panel]:
    """In their order, except that each waits for a panel which refers to it."""
    found, left, met = [overview], list(panels), set[str]()
    while left:
        met.update(found[-1].called())
        found.append(next((panel for panel in left if panel.letter in met), left[0]))
        left.remove(found[-1])
    return found[1:]
