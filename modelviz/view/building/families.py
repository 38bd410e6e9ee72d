"""Gives one panel to the patterns of a class that are one of them without a few of its boxes.

    expand → depthwise → project → ⊕      this one is drawn, for the uses of all three;
    expand → depthwise → project          `labels/optional.py` says which lack what
             depthwise → project

A plain line runs in the place of a missing layer, and a missing ⊕ takes its residual with it.
They may also differ in the activation after their convolutions, in what a closed box holds,
in the length of one row of equal blocks, and in whether an attention gets a mask or a bias.
Where that leaves many panels of one class, as in a model whose layers have one of two mixers and
one of two MLPs, a closed box may also hold another kind of block in some uses.

Equal blocks may be used differently: the first of a stack may get one tensor for two arguments,
and a result of the last may go unread. So does a self-attention, in the panel of a cross-attention.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Set
from functools import cached_property
from itertools import combinations

from modelviz.passes.records import Block, Step, idiom_of
from modelviz.passes.vocabulary import is_sum
from modelviz.view.building.depths import differ_only_in_depth, is_row
from modelviz.view.building.wires import Wire, Wires, wires_of
from modelviz.view.choosing.choice import Part, Sheet
from modelviz.view.kinds import activation_after, attends, attends_both_ways, kind_of
from modelviz.view.labels.learning import is_partly_frozen, state_of
from modelviz.view.labels.names import name_of
from modelviz.view.slots import Slot, of_any_depth, together

_MOST_MISSING = 3
"""A reader cannot picture a block from a drawing that has more boxes too many, beside one ⊕."""
_MOST_BOXES = 30
"""No longer panel fits a page, and the ways to leave out boxes grow as a power of this."""
_SHORT_BLOCK = 6
"""Of so few boxes, a paper draws the form with a projection shortcut beside the plain one."""


class _Member:
    """A sheet, as far as its likeness to others goes."""

    def __init__(self, sheet: Sheet, called: Callable[[Slot], list[int]], is_loose: bool) -> None:
        """If it `is_loose`, a closed box is like any other of its name."""
        self._is_loose = is_loose
        self.sheet, self.boxes, self._called = sheet, list(sheet.top.boxes()), called
        self.uses = sheet.top.slot.uses
        activations = {activation_after(box.first) for box in self.boxes} - {""}
        self.activation = activations.pop() if len(activations) == 1 else ""
        """The one that follows its convolutions."""

    @cached_property
    def looks(self) -> list[Hashable]:
        """What each box must share with the one that it is drawn as."""
        is_mixed = is_partly_frozen(self.sheet.top.slot)
        return [
            (self._look(b), 1 if is_row(b) else b.copies, state_of(b) * is_mixed)
            for b in self.boxes
        ]

    def _look(self, box: Slot) -> Hashable:
        first, patterns = box.first, box.outline.patterns
        if isinstance(first, Step):
            then = idiom.then if (idiom := idiom_of(first)) else ()
            words = (word != self.activation and word for word in then)
            return patterns.likeness(first), _sort_of_conv(first), *words
        called = self._called(box)
        is_free = box.count == 1 == box.rounds and not box.touched_uses
        if self._is_loose and is_free and first.title.isidentifier():
            return first.title
        if (box.count == 1 == box.rounds or is_row(box)) and len(called) in (0, len(box.uses)):
            return kind_of(first), first.idiom and first.idiom.name
        return kind_of(box.members[0]), box.is_parallel, self.inside(box)

    def inside(self, box: Slot) -> Hashable:
        """What a box of several blocks holds: the panels that it refers to, or else its pattern."""
        called = self._called(box)
        own = called[: len(called) // len(box.uses)]
        return box.key if min(called, default=-1) < 0 else (box.count, box.rounds), *own

    @cached_property
    def wires(self) -> Wires | None:
        """Without the line of a mask or a bias, which other members may lack."""
        cores = {
            place
            for place, box in enumerate(self.boxes)
            if isinstance(box.first, Step) and attends(box.first) and not box.first.weights
        }
        return self._all_wires and self._all_wires.without_side_inlets(cores)

    @cached_property
    def biased(self) -> frozenset[int]:
        """The places of the attentions that get such a line."""
        if not (self.wires and self._all_wires):
            return frozenset()
        return frozenset(link.target for link in self._all_wires.links - self.wires.links)

    @cached_property
    def _all_wires(self) -> Wires | None:
        return wires_of(self.sheet)


_Family = dict[_Member, list[int]]
"""Its fullest member first, and for each member the places of its boxes in that."""


def _sort_of_conv(step: Step) -> Hashable:
    """Whether it is depthwise, and whether pointwise. To the field, those are other layers."""
    facts = {fact.name: fact.value for fact in idiom.facts} if (idiom := idiom_of(step)) else {}
    return bool(facts.get("depthwise")), facts.get("kernel") == 1


def with_families(
    sheets: list[Sheet], called: Callable[[Slot], list[int]], many_forms: int
) -> list[Sheet]:
    """The sheets, with one for each family. `called` gives the patterns that a box refers to."""
    overview, *panels = sheets
    heads: dict[int | None, int | None] = {}

    def called_heads(box: Slot) -> list:
        return [heads.get(pattern, pattern) for pattern in called(box)]

    by_kind, with_letter = defaultdict(list), set[str]()
    for sheet in filter(_may_join, panels):
        by_kind[kind_of(sheet.top.slot.first)].append(sheet)
    for group in reversed([group for group in by_kind.values() if group[1:]]):  # Inner ones first.
        own = {sheet.pattern for sheet in group}
        group = [s for s in group if all(own.isdisjoint(called(box)) for box in s.top.boxes())]
        for family in _best_families(group, called_heads, with_letter, many_forms):
            merged = _merged(family)
            if any(box.depths for box in merged.top.boxes()):
                with_letter.update(use.id for use in merged.top.slot.uses)
            heads |= dict.fromkeys(merged.variants, merged.pattern)
            panels = [merged if s.pattern == merged.pattern else s for s in panels]
    left = [sheet for sheet in panels if sheet.pattern not in heads]
    ordered = _callers_first(left, called_heads) if heads else []
    return [overview, *ordered] if ordered else sheets


def _best_families(
    sheets: list[Sheet], called: Callable[[Slot], list[int]], with_letter: Set[str], many: int
) -> list[_Family]:
    """Loose ones, if there would be many panels otherwise, and those leave fewer."""

    def panel_count(families: list[_Family]) -> int:
        return len(sheets) - sum(len(family) - 1 for family in families)

    strict = [*_families([_Member(sheet, called, False) for sheet in sheets], with_letter)]
    if panel_count(strict) < many or not _are_mixed(sheets):
        return strict
    loose = [*_families([_Member(sheet, called, True) for sheet in sheets], with_letter)]
    return min(strict, loose, key=panel_count)


def _are_mixed(sheets: list[Sheet]) -> bool:
    """Whether each form stands next to another somewhere. Else each stage can name its own."""
    outline = sheets[0].top.slot.outline
    spans = [[*map(outline.span, sheet.top.slot.uses)] for sheet in sheets]
    ends = [{end for span in own for end in (span.start, span.stop)} for own in spans]
    return all(any(own & other for other in ends if other is not own) for own in ends)


def _may_join(sheet: Sheet) -> bool:
    """What has frames, or is set apart by an edit or an overlay, keeps its own panel."""
    top, outline = sheet.top.slot, sheet.top.slot.outline
    apart = outline.wishes.edited.touches.keys() | outline.marked | outline.in_panels
    is_flat = all(part.parts is None for part in sheet.top.parts or ())
    is_apart = top.is_in(apart) or outline.overlay.readings or outline.is_late(top.first)
    return is_flat and len(sheet.top.parts or ()) <= _MOST_BOXES and not is_apart


def _families(members: list[_Member], with_letter: Set[str]) -> Iterator[_Family]:
    members.sort(key=_fullness, reverse=True)
    while members:
        head, *others = members
        family = {head: list(range(len(head.boxes)))}
        told = {_traits(head, family[head])}
        for count, other in enumerate(others):
            places = _places_in(head, other)
            rivals = (rival for rival in others[:count] if rival not in family)
            is_told = places and _traits(other, places) not in told
            if is_told and any(_suits_better(rival, other, head, places) for rival in rivals):
                continue
            if is_told and _rows_agree(family | {other: places}, with_letter):
                family[other] = places
                told.add(_traits(other, places))
        if len(family) > 1 and not _are_plain_and_projecting(family):
            yield family
        members = [other for other in others if other not in family]


def _columns(family: _Family) -> dict[int, dict[_Member, Slot]]:
    """By place, the box of each member that has one there."""
    found: dict[int, dict[_Member, Slot]] = defaultdict(dict)
    for member, places in family.items():
        for place, box in zip(places, member.boxes, strict=True):
            found[place][member] = box
    return found


def _differ_in_depth(boxes: Iterable[Slot]) -> bool:
    return len({box.count for box in boxes}) > 1


def _rows_agree(family: _Family, with_letter: Set[str]) -> bool:
    """Whether its rows of blocks hold the same in each member, but for one that can say "×n"."""
    uneven = []
    for boxes in _columns(family).values():
        if _differ_in_depth(boxes.values()):
            uneven.append([*boxes.values()])
        elif len({member.inside(box) for member, box in boxes.items() if box.count > 1}) > 1:
            return False
    return not uneven[1:] and all(differ_only_in_depth(boxes, with_letter) for boxes in uneven)


def _fullness(member: _Member) -> tuple[int, int, int]:
    return len(member.boxes), member.wires.ports if member.wires else 0, len(member.uses)


def _are_plain_and_projecting(family: _Family) -> bool:
    """Whether they are two short blocks that differ in a layer from the inlet to a sum."""
    head, other, *rest = family
    lacked = set(family[head]) - set(family[other])
    links = head.wires.links if head.wires else frozenset()
    sums = [place for place, box in enumerate(head.boxes) if is_sum(box.first)]
    is_shortcut = any({Wire(-1, box), Wire(box, end)} <= links for box in lacked for end in sums)
    return is_shortcut and not rest and len(head.boxes) <= _SHORT_BLOCK


def _traits(member: _Member, places: list[int]) -> Hashable:
    """What a figure can tell of it. Two members that agree in these differ in what it cannot."""
    inner = ((box.key, box.count) for box in member.boxes if isinstance(box.first, Block))
    return tuple(places), member.activation, member.wires, member.biased, *inner


def _places_in(head: _Member, other: _Member) -> list[int]:
    """Of the ways in which it is the head without some boxes, the one with the likest labels."""
    count, lacked = len(head.boxes), len(head.boxes) - len(other.boxes)
    if not other.boxes[1:] or Counter(other.looks) - Counter(head.looks):
        return []
    surplus = Counter(head.looks) - Counter(other.looks)
    candidates = [place for place in _may_be_lacked(head) if head.looks[place] in surplus]
    if lacked > _MOST_MISSING + any(is_sum(head.boxes[place].first) for place in candidates):
        return []
    outline = head.sheet.top.slot.outline
    signatures = outline.repeats.signatures
    are_equal = len({signatures.get(use.id, use.id) for use in (*head.uses, *other.uses)}) == 1
    may_share_inlets = are_equal or attends_both_ways([head.uses[0], other.uses[0]], outline)
    ways = []
    for missing in combinations(candidates, lacked):
        places = [place for place in range(count) if place not in missing]
        if [head.looks[place] for place in places] == other.looks and other.wires:
            wires = _without(head, missing)
            ways += [places] * bool(
                wires and wires.serve(other.wires.moved(places), may_share_inlets)
            )
    return max(ways, key=lambda places: _likeness(head, other, places), default=[])


def _likeness(head: _Member, other: _Member, places: list[int]) -> int:
    pairs = zip((head.boxes[place] for place in places), other.boxes, strict=True)
    return sum(len(_words(first) & _words(second)) for first, second in pairs)


def _suits_better(rival: _Member, other: _Member, head: _Member, places: list[int]) -> bool:
    theirs = _places_in(rival, other)
    return bool(theirs) and _likeness(rival, other, theirs) > _likeness(head, other, places)


def _may_be_lacked(head: _Member) -> list[int]:
    """The places of all boxes but the pieces of a row, as an edit of one of its blocks leaves."""
    kinds = ["", *(kind_of(box.members[0]) * is_row(box) for box in head.boxes), ""]
    triples = enumerate(zip(kinds, kinds[1:], kinds[2:], strict=False))
    return [place for place, (a, own, b) in triples if not own or own not in (a, b)]


def _words(box: Slot) -> set[Hashable]:
    facts = idiom.facts if (idiom := idiom_of(box.first)) else ()
    return {name_of(box), *(fact for fact in facts if fact.name != "width")}


def _without(head: _Member, missing: tuple[int, ...]) -> Wires | None:
    wires, sums = head.wires, [place for place in missing if is_sum(head.boxes[place].first)]
    for place in sorted(missing, key=sums.__contains__):
        wires = wires and wires.past(place, is_sum=place in sums)
    return wires


def _merged(family: _Family) -> Sheet:
    head, *others = family
    top = together([member.sheet.top.slot for member in family])
    top.children, optional, biased = [], {}, {}
    for having in _columns(family).values():
        boxes = [*having.values()]
        box = of_any_depth(boxes) if _differ_in_depth(boxes) else together(boxes)
        box.parent, box.alternatives = top, _alternatives(boxes)
        top.children.append(box)
        if len(having) < len(family):
            optional[box] = [use for member in having for use in member.uses]
        fed = [m for m, own in having.items() if m.boxes.index(own) in m.biased]
        if 0 < len(fed) < len(having):
            biased[box] = [use for member in fed for use in member.uses]
    opened = [slot for member in family for slot in member.sheet.opened]
    variants = tuple(other.sheet.pattern for other in others)
    parts = Part(top, [*map(Part, top.children)])
    return Sheet(head.sheet.pattern, parts, opened, variants, optional, biased)


def _alternatives(boxes: list[Slot]) -> list[Slot]:
    """None if they are of one kind."""
    by_kind = defaultdict(list)
    for box in (box for box in boxes if isinstance(box.first, Block)):
        idiom = idiom_of(box.first)
        by_kind[kind_of(box.first), idiom and idiom.name].append(box)
    kinds = map(together, by_kind.values()) if len(by_kind) > 1 and boxes[0].count == 1 else ()
    found = sorted(kinds, key=lambda kind: -len(kind.uses))
    for kind in found:
        kind.uses.sort(key=lambda use: kind.outline.span(use).start)
    return found


def _callers_first(sheets: list[Sheet], called: Callable[[Slot], list[int]]) -> list[Sheet]:
    """Empty if a panel would refer to itself through others, as in a recursive model."""
    calls = {sheet: {p for box in sheet.top.boxes() for p in called(box)} for sheet in sheets}
    order = []
    while calls:
        wanted = set().union(*calls.values())
        if not (free := next((sheet for sheet in calls if sheet.pattern not in wanted), None)):
            return []
        order.append(free)
        del calls[free]
    return order
