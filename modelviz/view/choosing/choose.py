"""Chooses what to open: the most telling figure that fits its page.

It starts with everything closed, and opens what is worth its room. If the overview has then left
no room for a heavy stack, it starts again with a smaller overview.
"""

import math
from collections.abc import Set

from msgspec.structs import replace

from modelviz.errors import ModelvizError
from modelviz.passes.records import Group
from modelviz.view import kinds
from modelviz.view.building.build import Builder
from modelviz.view.choosing.choice import Choice
from modelviz.view.choosing.fitting import Fitting
from modelviz.view.choosing.opening import SECOND_BEST, Opener
from modelviz.view.choosing.policy import (
    HEAVY,
    LIGHT_STACK,
    VITAL,
    Policy,
    is_trunk,
)
from modelviz.view.choosing.room import MOST_PANELS, Room
from modelviz.view.choosing.shorten import Shortener
from modelviz.view.choosing.ways import Thrift
from modelviz.view.options import Options
from modelviz.view.outline import Outline
from modelviz.view.page import PAGES
from modelviz.view.records import Panel, View
from modelviz.view.slots import Slot

_PAPER_BOXES, _MOST_BOXES = 72, 150
"""More than a reader can take in: on a page of a paper, and on any."""
_CRAMPED = 0.8
"""A figure with more strain than this has lost its arrangement, or the room for its words."""
_CLUTTER = 6
"""So many light boxes fewer free about the room that a panel takes."""
_RANGE_LOSS = 10
"""A range hides the names and the wiring of its blocks, and is so much worse than a closed box."""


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
        choice = self._thriftiest(start)
        view = self.builder.view(choice)
        if not view.panels[2:]:
            return choice
        panels = _callers_first(view.panels[0], self._room.fitting.reading_order(view))
        if panels == view.panels[1:]:
            return choice
        order = tuple(self.outline.patterns.of(panel.content.uses[0]) for panel in panels)
        return replace(choice, order=order)

    def _thriftiest(self, start: Choice) -> Choice:
        """With no more thrift than it takes to show the heavy stacks inside."""
        best = self._choose(start, Thrift.NOTHING)
        if self._policy.wanted or self.outline.marked or self.outline.forced:
            return best  # Thrift could close what has to be seen.
        opened = self.unfolder.sheets(best)[0].opened
        if any(map(kinds.is_stack, opened)) and _loss(self._shut(best)) > VITAL:
            other = self._choose(start, Thrift.STACK)
            before, after = (_loss(self._shut(one, in_panels=True)) for one in (best, other))
            is_easy = self._room.strain(other) < self._room.strain(best) + SECOND_BEST
            best = other if is_easy and before - after > HEAVY else best
        for thrift in (Thrift.TOWERS, Thrift.LIGHT_PARTS, Thrift.ENDS):
            shut = self._shut(best)
            hides_blocks = any(kinds.stacks_in(s) or kinds.held_blocks(s) for s in shut)
            is_cramped = thrift == Thrift.LIGHT_PARTS and self._room.strain(best) > _CRAMPED
            is_cluttered = thrift == Thrift.LIGHT_PARTS and self._is_cluttered(best)
            if (hides_blocks or is_cramped or is_cluttered) and self._saves_room(thrift, best):
                strain, other = self._room.strain(best), self._choose(start, thrift)
                gain = _loss(shut) - _loss(self._shut(other))
                is_easier = self._room.strain(other) < strain - SECOND_BEST
                before, after = (_loss(self._shut(one, in_panels=True)) for one in (best, other))
                is_as_open = gain >= 0 and after <= before + HEAVY
                best = other if gain >= LIGHT_STACK or (is_as_open and is_easier) else best
                best = other if is_cluttered and gain >= 0 and before - after > HEAVY else best
        return best

    def _is_cluttered(self, choice: Choice) -> bool:
        """Whether many light boxes take the room of a heavy block's panel."""
        if _loss(self._shut(choice, in_panels=True)) <= VITAL:
            return False
        if self._saves_room(Thrift.TOWERS, choice):  # That thrift would close the towers too.
            return False
        gathered = Shortener(self._room).with_light_parts_gathered(choice)
        before, after = (len([*self.unfolder.sheets(c)[0].top.boxes()]) for c in (choice, gathered))
        return before - after >= _CLUTTER

    def _shut(self, choice: Choice, in_panels: bool = False) -> list[Slot]:
        """The heavy boxes of the overview, or of all panels too, whose blocks no panel shows."""
        sheets, closed = self.unfolder.sheets(choice), self.outline.wishes.collapse
        boxes = (box for sheet in sheets[: None if in_panels else 1] for box in sheet.top.boxes())
        heavy = (s for s in boxes if s.share >= (LIGHT_STACK if kinds.is_stack(s) else HEAVY))
        heavy = (slot for slot in heavy if slot.children and slot.id not in closed)
        heavy = (slot for slot in heavy if slot.count > 1 or not kinds.is_told_by_its_label(slot))
        return [slot for slot in heavy if max(self.unfolder.called(slot, choice), default=-1) < 0]

    def _saves_room(self, thrift: Thrift, choice: Choice) -> bool:
        if thrift == Thrift.ENDS:
            return Shortener(self._room).with_ends_gathered(choice) not in (None, choice)
        if thrift == Thrift.LIGHT_PARTS:
            return Shortener(self._room).with_light_parts_gathered(choice) != choice
        towers = [*filter(kinds.held_blocks, self.unfolder.sheets(choice)[0].opened[1:])]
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


def _loss(shut: list[Slot]) -> float:
    return sum(s.share * (_RANGE_LOSS if s.first.kind == Group.RANGE else 1) for s in shut)
