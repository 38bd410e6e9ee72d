"""The links of a panel by the places of their boxes, so that two panels can be compared."""

from collections import Counter, defaultdict
from collections.abc import Set
from typing import NamedTuple

from modelviz.passes.records import Step, idiom_of
from modelviz.passes.vocabulary import has_ordered_operands
from modelviz.view.building.wiring import Wiring
from modelviz.view.choosing.choice import Sheet


class Wire(NamedTuple):
    source: int
    """Inlets have places below 0."""
    target: int
    operand: int = 0
    """Its place among those into the target, if their order matters, as in `a - b`."""


class Wires(NamedTuple):
    links: frozenset[Wire]
    leaving: frozenset[int]
    """The boxes that lead to an outlet."""

    @property
    def ports(self) -> int:
        return len(self._fed()) + len(self.leaving)

    def past(self, place: int, is_sum: bool) -> "Wires | None":
        """With a plain line for a box; None if it has several sources. A sum loses its residual."""
        sources = sorted(link.source for link in self.links if link.target == place)
        if is_sum and len(sources) == 2 and sources[1] in self._reached_from(sources[0]):
            del sources[0]
        if len(sources) != 1 or (place in self.leaving and sources[0] < 0):
            return None
        kept = (link for link in self.links if link.target != place)
        links = (k._replace(source=sources[0]) if k.source == place else k for k in kept)
        leaving = (sources[0] if box == place else box for box in self.leaving)
        return Wires(frozenset(links), frozenset(leaving))

    def without_side_inlets(self, places: Set[int]) -> "Wires":
        """Without the inlets that feed nothing but a box at one of these places."""
        targets = defaultdict(set)
        for link in (link for link in self.links if link.source < 0):
            targets[link.source].add(link.target)
        side = {inlet for inlet, fed in targets.items() if len(fed) == 1 and fed <= places}
        return self._replace(links=frozenset(k for k in self.links if k.source not in side))

    def moved(self, places: list[int]) -> "Wires":
        """With its boxes at these places."""
        links = (Wire(a if a < 0 else places[a], places[b], n) for a, b, n in self.links)
        return Wires(frozenset(links), frozenset(places[box] for box in self.leaving))

    def serve(self, other: "Wires", may_share_inlets: bool) -> bool:
        """Whether they are true of another panel. That may leave a last result unread."""
        if {k for k in self.links if k.source >= 0} != {k for k in other.links if k.source >= 0}:
            return False
        unread = self.leaving - other.leaving
        if other.leaving - self.leaving or any(link.source in unread for link in other.links):
            return False
        own, theirs = self._fed(), other._fed()
        if not may_share_inlets:
            return Counter(own) == Counter(theirs)
        parts = {fed: [part for part in own if part <= fed] for fed in theirs}
        are_unions = all(fed == frozenset().union(*some) for fed, some in parts.items())
        return are_unions and all(any(part in some for some in parts.values()) for part in own)

    def _fed(self) -> list[frozenset[tuple[int, int]]]:
        """The boxes that each inlet feeds, and as which operands."""
        found = defaultdict(set)
        for link in (link for link in self.links if link.source < 0):
            found[link.source].add((link.target, link.operand))
        return [*map(frozenset, found.values())]

    def _reached_from(self, start: int) -> set[int]:
        reached = {start}
        for link in sorted(self.links):
            reached |= {link.target} if link.source in reached else set()
        return reached


def wires_of(sheet: Sheet) -> Wires | None:
    """None if it has a loop."""
    outline, boxes = sheet.top.slot.outline, list(sheet.top.boxes())
    wiring = Wiring(sheet, outline)
    if any(link.loop for link in wiring.links):
        return None
    inlets = [port.id for port in wiring.ports if port.is_inlet]
    ids = [*inlets, *(box.id for box in boxes)]
    places = {name: place for place, name in enumerate(ids, -len(inlets))}

    def operand(source: str, target: str) -> int:
        step = boxes[places[target]].first
        if not isinstance(step, Step) or idiom_of(step) or not has_ordered_operands(step):
            return 0
        read = [number for number, _ in outline.repeats.sources[outline.span(step).start]]
        return next((i for i, n in enumerate(read) if n in wiring.origins[source, target]), 0)

    inner = (link[:2] for link in wiring.links if link.target in places)
    links = (Wire(places[a], places[b], operand(a, b)) for a, b in inner)
    leaving = (places[link.source] for link in wiring.links if link.target not in places)
    return Wires(frozenset(links), frozenset(leaving))
