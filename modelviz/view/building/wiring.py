"""The links of one panel: two boxes are linked exactly where data flows between what they cover.

All uses of a panel are wired alike, and the first lacks no optional box, so it is read for all.
What a block saves for the backward pass leaves its box, and has no port in its panel.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator

from msgspec import Struct

from modelviz.ir.graph import Edge
from modelviz.ir.measure import weights_of
from modelviz.ir.specs import NO_SPEC, Spec
from modelviz.passes.records import Item, Sharing, Step
from modelviz.passes.vocabulary import is_sum
from modelviz.view.choosing.choice import Part, Sheet
from modelviz.view.outline import Outline
from modelviz.view.overlay import Tone
from modelviz.view.records import Link
from modelviz.view.slots import Slot

_Edges = list[tuple[int, int, Edge]]
"""Each with the numbers of the steps at its ends."""


class Port(Struct, frozen=True):
    """Values that enter a panel for the same boxes, or that leave it from one box."""

    id: str
    is_inlet: bool
    outside: tuple[int, ...]
    """The numbers of the steps at the other end, in the first use."""
    inside: tuple[int, ...]
    """Those of the steps that read or give it."""
    spec: Spec
    is_sum: bool
    """Whether only sums give its values."""
    uses: list[Item] = []
    """Those of the panel that have it, if others lack it. The numbers are then of the first."""


class _Owner(Struct, frozen=True):
    """The box that a step is in."""

    slot: Slot
    use: int
    """Which of the slot's uses in the first use of the panel, not counting its own copies."""
    folds: tuple[Slot, ...]
    """The frames of copies around it, outermost first."""
    start: int
    """The number of the first step of that use."""


class Wiring:
    def __init__(self, sheet: Sheet, outline: Outline) -> None:
        self._outline, self._sheet, self._top = outline, sheet, sheet.top.slot
        self._is_panel = sheet.pattern is not None
        self._owners: dict[int, _Owner] = {}
        self._own(sheet.top, ())
        self._open = {outline.root.id, *(use.id for slot in sheet.opened for use in slot.uses)}
        self._specs: dict[tuple[str, str, str, Tone | None], dict[Spec, None]] = defaultdict(dict)
        self.origins: dict[tuple[str, str], set[int]] = defaultdict(set)
        """By the ids of two boxes, the steps whose values go from one to the other."""
        self._parts: dict[tuple[str, str], dict[Hashable, set[str]]] = defaultdict(dict)
        """By the ids of two boxes and by tensor, the parts of it that go from one to the other."""
        self.ports: list[Port] = []
        self._link_inside()
        if self._is_panel:
            self._link_ports()
        self.links = [
            Link(a, b, tuple(specs), loop, tone=tone, values=_values(self._parts[a, b]))
            for (a, b, loop, tone), specs in self._specs.items()
        ]
        for part in sheet.top.walk():
            is_stack = part.slot.copies > 1 or part.slot.has_weights_for_each_round
            if not (part.parts and is_stack):
                continue
            totals = self._totals(part)
            if self._implies_its_loop(part, totals):
                name = part.slot.id
                self.links = [
                    link._replace(is_implied=link.source not in totals)
                    if link.loop == name
                    else link
                    for link in self.links
                ]

    def _own(self, part: Part, folds: tuple[Slot, ...]) -> None:
        slot = part.slot
        for inner in part.parts or ():
            self._own(inner, (*folds, slot) if slot.copies > 1 else folds)
        if part.parts is None:
            each = len(slot.uses) // len(self._sheet.uses_with(slot))
            for index, use in enumerate(slot.uses[:each]):
                span = self._outline.span(use)
                owner = _Owner(slot, index // slot.copies, folds, span.start)
                self._owners |= dict.fromkeys(span, owner)

    def _link_inside(self) -> None:
        loops: dict[tuple[Slot, Slot], str] = {}
        for number, target in self._owners.items():
            for origin, edge in self._outline.entering[number]:
                if not (source := self._owners.get(origin)) or self._goes_round(edge):
                    continue
                is_one_copy = source.use == target.use and source.folds == target.folds
                loop = "" if is_one_copy else _fold_between(source, target)
                if edge.loop in self._open:  # Every copy of a loop has an id of its own.
                    loop = loops.setdefault((source.slot, target.slot), edge.loop)
                if source.slot is not target.slot or loop:
                    self._add(source.slot.id, target.slot.id, loop, origin, number, edge)

    def _goes_round(self, edge: Edge) -> bool:
        """Whether it leaves the panel, to come back in the next round of a loop around that."""
        if not edge.loop or edge.loop in self._open:
            return False
        spans, own = self._outline.repeats.spans, self._outline.span(self._top.first)
        loop = spans.get(edge.loop, range(0))
        if loop.start <= own.start and own.stop <= loop.stop:
            return True
        # A path through two loops names only one, which may lie beside the panel or hold no step.
        is_back = spans[edge.source].start >= spans[edge.target].start
        return is_back and self._is_panel and not (loop and loop.start in own)

    def _add(self, source: str, target: str, loop: str, origin: int, end: int, edge: Edge) -> None:
        spec = self._outline.steps[origin].output(edge.port)
        self.origins[source, target].add(origin)
        owner = self._owners.get(origin)  # Each copy in a frame gives the same, in its turn.
        place = origin - owner.start if owner and owner.folds else origin
        parts = _parts_read(self._outline.steps[origin], self._outline.steps[end])
        self._parts[source, target].setdefault((place, edge.port), set()).update(parts)
        for tone in self._outline.tones.get((origin, end)) or [None]:
            self._specs[source, target, loop, tone][spec] = None

    def _link_ports(self) -> None:
        outline, owners, span = self._outline, self._owners, self._outline.span(self._top.first)
        readers: dict[Hashable, _Edges] = defaultdict(list)
        inlets: dict[tuple[frozenset[Slot], Hashable], _Edges] = defaultdict(list)
        outlets: dict[Hashable, _Edges] = defaultdict(list)
        for number, owner in owners.items():
            for origin, edge in outline.entering[number]:
                if origin not in span or (origin in owners and self._goes_round(edge)):
                    readers[origin, edge.port].append((origin, number, edge))
            for end, edge in outline.leaving[number]:
                is_out = end not in span or (end in owners and self._goes_round(edge))
                if is_out and not outline.repeats.is_saved(number, end):
                    outlets[owner.slot].append((number, end, edge))
        is_looped = any(origin in span for edges in readers.values() for origin, *_ in edges)
        for edges in readers.values():
            slots = frozenset(owners[number].slot for _, number, _ in edges)
            is_operand = any(slot.first.title in ("add", "mul") for slot in slots)
            origin, _, edge = edges[0]  # What goes round a loop is one with its first value.
            value = outline.steps[origin].output(edge.port) if is_looped else (origin, edge.port)
            inlets[slots, is_operand and value] += edges  # A ⊕ with one line would be a riddle.
        for box, uses in self._sheet.biased.items():
            inlets = {key: edges for key, edges in inlets.items() if key[0] != {box}}
            self._link_bias(box, uses)
        for is_inlet, groups in ((True, inlets), (False, outlets)):
            for edges in groups.values():
                name = f"port-{self._top.id}-{len(self.ports)}"
                outside = tuple(dict.fromkeys(ends[not is_inlet] for *ends, _ in edges))
                inside = tuple(dict.fromkeys(ends[is_inlet] for *ends, _ in edges))
                specs = [outline.steps[origin].output(edge.port) for origin, _, edge in edges]
                spec = NO_SPEC if is_inlet and len(set(specs)) > 1 else specs[0]
                is_sum = all(outline.steps[origin].title == "add" for origin, *_ in edges)
                self.ports.append(Port(name, is_inlet, outside, inside, spec, is_sum))
                for origin, end, edge in edges:
                    ends = (
                        (name, owners[end].slot.id) if is_inlet else (owners[origin].slot.id, name)
                    )
                    self._add(*ends, "", origin, end, edge)

    def _link_bias(self, box: Slot, uses: list[Item]) -> None:
        """Reads the first of the `uses` that give this attention a mask or a bias."""
        outline, span = self._outline, self._outline.span(uses[0])
        own = [n for n in (outline.span(use).start for use in box.uses) if n in span]
        others = {origin for n in span if n not in own for origin, _ in outline.entering[n]}
        edges = [(s, n, edge) for n in own for s, edge in outline.entering[n] if s not in span]
        edges = [edge for edge in edges if edge[0] not in others] or edges
        name, outside = f"bias-{box.id}", tuple(dict.fromkeys(origin for origin, *_ in edges))
        spec = outline.steps[outside[0]].output(edges[0][2].port)
        self.ports.append(Port(name, True, outside, tuple(own), spec, False, uses))
        for origin, end, edge in edges:
            self._add(name, box.id, "", origin, end, edge)

    def _totals(self, frame: Part) -> set[str]:
        """The sums that only add up what each copy gives, as that of an auxiliary loss does."""
        sums = {slot.id for slot in frame.boxes() if is_sum(slot.first)}
        looping = [link for link in self.links if link.loop == frame.slot.id]
        return sums.intersection(k.source for k in looping) - {
            k.source for k in looping if k.source != k.target
        }

    def _implies_its_loop(self, frame: Part, totals: set[str]) -> bool:
        """Whether ×N says it all: what leaves a copy enters the next, as the input does."""
        inside = {slot.id for slot in frame.boxes()}
        carried, entering = defaultdict(set), defaultdict(set)
        leaving = set()
        for link in (k for k in self.links if k.tone != Tone.REMOVED and k.source not in totals):
            if link.loop == frame.slot.id:
                carried[link.source].add(link.target)
            elif link.source not in inside and link.target in inside:
                entering[link.source].add(link.target)
            elif link.source in inside and link.target not in inside:
                leaving.add(link.source)
        # An input that also goes where the carried value does not would be taken for that value.
        is_begun = all(
            targets == set().union(*filter(targets.issuperset, entering.values()))
            for targets in carried.values()
        )
        # So would the data, if a learned table starts the value off.
        fed = {link.target for link in self.links}
        tables = {s.id for s in self._sheet.top.boxes() if s.id not in fed and weights_of(s.first)}
        starts = {source for source, targets in entering.items() if targets in carried.values()}
        is_begun &= not (starts and starts <= tables and entering.keys() - tables)
        is_shared = frame.slot.first.sharing == Sharing.SHARED
        return is_begun and carried.keys() <= leaving and not is_shared


def _values(parts: dict[Hashable, set[str]]) -> frozenset[Hashable]:
    return frozenset(key if "" in own else (key, *sorted(own)) for key, own in parts.items())


def _parts_read(source: Step, reader: Step) -> set[str]:
    """What hidden splits leave of a step's result for a reader. The whole is the empty text."""
    own = (source.layer.all_nodes() if source.layer else [source]) if reader.cuts else ()
    ids = {step.id for step in own}
    return {part for name, part in reader.cuts if name in ids} or {""}


def _fold_between(source: _Owner, target: _Owner) -> str:
    """The outermost frame in different copies of which two steps lie, or nothing."""
    for (fold, first), (other, second) in zip(_copies(source), _copies(target), strict=False):
        if fold is not other:
            break
        if first != second:
            return fold.id
    return ""


def _copies(owner: _Owner) -> Iterator[tuple[Slot, int]]:
    """Each frame of copies around a step, outermost first, and which copy the step is in."""
    found, rest = [], owner.use
    for fold in reversed(owner.folds):
        rest, copy = divmod(rest, fold.copies)
        found.append((fold, copy))
    return reversed(found)
