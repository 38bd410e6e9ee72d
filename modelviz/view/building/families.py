"""Gives one panel to the patterns of a class that are one of them without a few of its boxes.

    expand → depthwise → project → ⊕      this one is drawn, for the uses of all three;
    expand → depthwise → project          `labels/optional.py` says which lack what
             depthwise → project

A plain line runs in the place of a missing layer, and a missing ⊕ takes its residual with it.
They may also differ in the activation that follows their convolutions.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from itertools import combinations

from modelviz.passes.records import Block, Step, idiom_of
from modelviz.passes.vocabulary import has_ordered_operands
from modelviz.view.building.wiring import Wiring
from modelviz.view.choosing.choice import Part, Sheet
from modelviz.view.kinds import activation_after, kind_of
from modelviz.view.labels.learning import state_of
from modelviz.view.labels.names import name_of
from modelviz.view.slots import Slot, together

_MOST_MISSING = 3
"""A reader cannot picture a block from a drawing that has more boxes too many."""
_FEWEST_BOXES = 7
"""Two smaller panels are compared at a glance, and cost little room."""

_Pairs = set[tuple[int, int]]
"""Links, by the places of their ends. Inlets come before the boxes, and outlets after."""


class _Member:
    """A sheet, as far as its likeness to others goes."""

    def __init__(self, sheet: Sheet, called: Callable[[Slot], list[int]]) -> None:
        self.sheet, self.boxes, self._called = sheet, list(sheet.top.boxes()), called
        activations = {activation_after(box.first) for box in self.boxes} - {""}
        self.activation = activations.pop() if len(activations) == 1 else ""
        """The one that follows its convolutions."""

    @cached_property
    def looks(self) -> list[Hashable]:
        """What each box must share with the one that it is drawn as."""
        return [(self._look(box), box.copies, state_of(box)) for box in self.boxes]

    def _look(self, box: Slot) -> Hashable:
        first, patterns = box.first, box.outline.patterns
        if isinstance(first, Step):
            then = idiom.then if (idiom := idiom_of(first)) else ()
            return patterns.likeness(first), *(word != self.activation and word for word in then)
        called = self._called(box)
        is_plain = box.count == 1 == box.rounds and len(called) in (0, len(box.uses))
        inside = (kind_of(first), first.idiom and first.idiom.name) if is_plain else box.key
        return inside, *called[: len(called) // len(box.uses)]

    @cached_property
    def links(self) -> _Pairs | None:
        """None if they do not say all: of a loop, or of which operand of `a - b` is which."""
        wiring = Wiring(self.sheet, self.sheet.top.slot.outline)
        inlets, outlets = ([p.id for p in wiring.ports if p.is_inlet == i] for i in (True, False))
        ids = [*inlets, *(box.id for box in self.boxes), *outlets]
        places = {name: place for place, name in enumerate(ids, -len(inlets))}
        lines = Counter(link.target for link in wiring.links)
        joins = (box.first for box in self.boxes if lines[box.id] > 1 and not idiom_of(box.first))
        if any(isinstance(join, Step) and has_ordered_operands(join) for join in joins):
            return None
        if any(link.loop for link in wiring.links):
            return None
        return {(places[link.source], places[link.target]) for link in wiring.links}


def with_families(sheets: list[Sheet], called: Callable[[Slot], list[int]]) -> list[Sheet]:
    """The sheets, with one for each family. `called` gives the patterns that a box refers to."""
    overview, *panels = sheets
    heads: dict[int | None, int | None] = {}

    def called_heads(box: Slot) -> list:
        return [heads.get(pattern, pattern) for pattern in called(box)]

    by_kind = defaultdict(list)
    for sheet in filter(_may_join, panels):
        by_kind[kind_of(sheet.top.slot.first)].append(sheet)
    for group in reversed([group for group in by_kind.values() if group[1:]]):  # Inner ones first.
        own = {sheet.pattern for sheet in group}
        group = [s for s in group if all(own.isdisjoint(called(box)) for box in s.top.boxes())]
        for family in _families([_Member(sheet, called_heads) for sheet in group]):
            merged = _merged(family)
            heads |= dict.fromkeys(merged.variants, merged.pattern)
            panels = [merged if s.pattern == merged.pattern else s for s in panels]
    left = [sheet for sheet in panels if sheet.pattern not in heads]
    return [overview, *_callers_first(left, called_heads)] if heads else sheets


def _may_join(sheet: Sheet) -> bool:
    """What has frames, or is set apart by an edit or an overlay, keeps its own panel."""
    top, outline = sheet.top.slot, sheet.top.slot.outline
    apart = outline.wishes.edited.touches.keys() | outline.marked | outline.in_panels
    is_flat = all(part.parts is None for part in sheet.top.parts or ())
    is_apart = top.is_in(apart) or outline.overlay.readings or outline.is_late(top.first)
    return is_flat and not is_apart


def _families(members: list[_Member]) -> Iterator[dict[_Member, list[int]]]:
    """Each with its fullest member first, and for each member the places of its boxes in that."""
    members.sort(key=lambda member: (-len(member.boxes), -len(member.sheet.top.slot.uses)))
    while members:
        head, *others = members
        family = {head: list(range(len(head.boxes)))}
        told = {_traits(head, family[head])}
        for other in others:
            if (places := _places_in(head, other)) and _traits(other, places) not in told:
                family[other] = places
                told.add(_traits(other, places))
        if len(family) > 2 or (len(family) == 2 and len(head.boxes) >= _FEWEST_BOXES):
            yield family
        members = [other for other in others if other not in family]


def _traits(member: _Member, places: list[int]) -> Hashable:
    """What a figure can tell of it. Two members that agree in these differ in what it cannot."""
    inner = (box.key for box in member.boxes if isinstance(box.first, Block))
    return tuple(places), member.activation, *inner


def _places_in(head: _Member, other: _Member) -> list[int]:
    """Of the ways in which it is the head without some boxes, the one with the likest labels."""
    count, lacked = len(head.boxes), len(head.boxes) - len(other.boxes)
    if lacked > _MOST_MISSING or not other.boxes[1:] or Counter(other.looks) - Counter(head.looks):
        return []
    ways = []
    for missing in combinations(range(count), lacked):
        places = [place for place in range(count) if place not in missing]
        if [head.looks[place] for place in places] == other.looks and other.links is not None:
            moved = dict(enumerate([*places, *range(count, count + len(other.links))]))
            links = {(moved.get(a, a), moved.get(b, b)) for a, b in other.links}
            ways += [places] * (links == _links_without(head, missing))

    def likeness(places: list[int]) -> int:
        pairs = zip((head.boxes[place] for place in places), other.boxes, strict=True)
        return sum(len(_words(first) & _words(second)) for first, second in pairs)

    return max(ways, key=likeness, default=[])


def _words(box: Slot) -> set[Hashable]:
    facts = idiom.facts if (idiom := idiom_of(box.first)) else ()
    return {name_of(box), *(fact for fact in facts if fact.name != "width")}


def _links_without(head: _Member, missing: tuple[int, ...]) -> _Pairs | None:
    links = head.links or set()
    for place in sorted(missing, key=lambda place: head.boxes[place].first.title == "add"):
        sources = sorted(source for source, target in links if target == place)
        if head.boxes[place].first.title == "add" and len(sources) == 2:
            reached = {sources[0]}
            for source, target in sorted(links):
                reached |= {target} if source in reached else set()
            sources = sources[1:] if sources[1] in reached else sources
        targets = [target for source, target in links if source == place]
        if len(sources) != 1 or not targets:
            return None
        links = {link for link in links if place not in link}
        links |= {(sources[0], target) for target in targets}
    return links


def _merged(family: dict[_Member, list[int]]) -> Sheet:
    head, *others = family
    top = together([member.sheet.top.slot for member in family])
    top.children, optional = [], {}
    for place in family[head]:
        having = [member for member, places in family.items() if place in places]
        box = together([member.boxes[family[member].index(place)] for member in having])
        box.parent = top
        top.children.append(box)
        if len(having) < len(family):
            optional[box] = [use for member in having for use in member.sheet.top.slot.uses]
    opened = [slot for member in family for slot in member.sheet.opened]
    variants = tuple(other.sheet.pattern for other in others)
    parts = Part(top, [*map(Part, top.children)])
    return Sheet(head.sheet.pattern, parts, opened, variants, optional)


def _callers_first(sheets: list[Sheet], called: Callable[[Slot], list[int]]) -> Iterator[Sheet]:
    calls = {sheet: {p for box in sheet.top.boxes() for p in called(box)} for sheet in sheets}
    while calls:
        wanted = set().union(*calls.values())
        yield (free := next(sheet for sheet in calls if sheet.pattern not in wanted))
        del calls[free]
