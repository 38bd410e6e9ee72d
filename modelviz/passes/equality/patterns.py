"""Tells which blocks have one pattern: the same layers, wired alike, at whatever sizes.

Blocks of one pattern can share a drawing, because their steps correspond one to one and all that
may differ between them is a `Fact` that the figure can state. A difference that no fact states,
in blocks that are otherwise equal, makes another pattern:

    Linear 64 → ReLU      and   Linear 128 → ReLU     one pattern; the width differs
    Linear 64 → × 0.5     and   Linear 64 → × 0.25    two patterns

But a number that has yet more values is part of one pattern, and the figure says that it varies.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Set
from itertools import chain, pairwise

from msgspec.structs import replace

from modelviz.ir.graph import NodeKind
from modelviz.ir.specs import Spec
from modelviz.passes.equality.find_repeats import Repeats
from modelviz.passes.equality.numbers import NUMBER_FACTS, moving_numbers, own_numbers
from modelviz.passes.equality.sameness import DIGEST
from modelviz.passes.equality.signatures import block_signature, is_routed_by_value
from modelviz.passes.records import Block, Group, Item, Role, Sharing, Step, idiom_of
from modelviz.passes.regroup import depth_first
from modelviz.passes.vocabulary import SIDES, has_ordered_operands, stem

_Operands = tuple[Spec, ...]
_OPTIONS = ("negative_slope", "alpha", "mode")
"""Facts that never follow from a size, and so are compared between blocks of any sizes."""
_MOVING = 3
"""Slices at so many places, each used as often, move from copy to copy, as `weights[i]` does."""
_MOVING_IN_CLASS = 6
"""Blocks of one class that take more different slices than the few parts of one layer, such as
q, k and v, move along an array too, even if their sizes change on the way."""


class Patterns:
    def __init__(self, root: Block, repeats: Repeats, relabelled: Set[str] = frozenset()) -> None:
        """Blocks that are `relabelled` are apart from their equals only as seen from outside."""
        self._repeats, self._relabelled = repeats, relabelled
        self._codes: dict[Hashable, int] = {}
        self._parts: dict[str, tuple[int, int]] = {}
        self._known: dict[str, int] = {}
        self._variants: dict[tuple[int, int], dict[Hashable, int]] = defaultdict(dict)
        self._places: dict[int, Counter[Hashable]] = defaultdict(Counter)
        """By signature, how often its items take each set of slices."""
        for name, span in repeats.spans.items():
            self._places[repeats.signatures[name]][self._slices(span)] += 1
        self._class_places: dict[str, set[Hashable]] = defaultdict(set)
        """By class, the sets of slices that its blocks take."""
        for block in (block for block in root.walk() if block.type):
            self._class_places[block.type].add(self._slices(repeats.spans[block.id]))
        self._read_ports: dict[int, set[int]] = defaultdict(set)
        """By step. A figure cannot state the shape of a result that nothing reads."""
        for reader, sources in enumerate(repeats.sources):
            for number, port in (pair for pair in sources if not repeats.is_saved(pair[0], reader)):
                self._read_ports[number].add(port)
        self._rounds = _later_rounds(root, repeats)
        self._numbers = own_numbers(repeats.nodes, self._given)
        self._moving = moving_numbers(repeats.nodes, self._numbers)
        self._computations = [
            _but_for_numbers(step) if step.id in self._moving else computation
            for step, computation in zip(repeats.nodes, repeats.computations, strict=True)
        ]
        self._same_as: dict[_Operands, _Operands] = {}
        """Equal steps may get their operands by way of a reshape, or without. All that get either
        must then be compared with each other."""
        firsts: dict[int, _Operands] = {}
        for number in range(len(repeats.nodes)):
            given = tuple(self._given(number))
            first = firsts.setdefault(repeats.computations[number], given)
            if first != given and (one := self._as_one(first)) != (other := self._as_one(given)):
                self._same_as[other] = one
        self._twins: dict[str, Item] = {}
        """By the id of an item, the one whose pattern it takes."""
        for block in root.walk():
            self._find_twins(block.subgraphs)

    def _find_twins(self, blocks: list[Block]) -> None:
        """The last of several equal blocks is drawn like the one before it, even though nothing
        reads one of its results, such as the last state of a recurrence."""
        rows = defaultdict(list)
        for block in blocks:
            rows[self._repeats.signatures[block.id]].append(block)
        for *_, before, last in (row for row in rows.values() if row[1:]):
            usual, own, start = self._results(before), self._results(last), self.span(last).start
            is_unread = all(port not in self._read_ports[start + n] for n, port in usual - own)
            if own < usual and is_unread and self._are_alike(before, last):
                pairs = zip(depth_first([last]), depth_first([before]), strict=True)
                self._twins |= {item.id: twin for item, twin in pairs}

    def _results(self, block: Block) -> set[tuple[int, int]]:
        """What is read after it, each by the place of its step in the block and its port."""
        repeats, span = self._repeats, self.span(block)
        readers = {reader for n in span for reader in self._readers_outside(n, span)}
        read = (source for reader in readers for source in repeats.sources[reader])
        return {(number - span.start, port) for number, port in read if number in span}

    def _readers_outside(self, number: int, span: range) -> list[int]:
        """A panel does not show what is saved for the backward pass."""
        repeats = self._repeats
        return [
            r for r in repeats.readers[number] if r not in span and not repeats.is_saved(number, r)
        ]

    def _are_alike(self, first: Block, second: Block) -> bool:
        one, other = ((self._signature(b), self._wiring(b)) for b in (first, second))
        return one == other

    def of(self, item: Item) -> int:
        """A number that is equal for items of one pattern. `item` may be a new block."""
        item = self._twins.get(item.id, item)
        if item.id not in self._known:
            form, variant = self._form_and_facts(item)[0], self._variant(item)
            inner = item.subgraphs if isinstance(item, Block) else ()  # They may get panels too.
            self._known[item.id] = self._code((form, variant, *map(self.of, inner)))
        return self._known[item.id]

    def training(self, item: Item) -> tuple[tuple[bool, bool], ...]:
        """Which of its weights are frozen. If all are, that makes no other pattern: the box that
        refers to a panel says so. But only items that agree in this may be drawn as copies."""
        span = self.span(item)
        return (*chain.from_iterable(self._repeats.training[span.start : span.stop]),)

    def differ_in_numbers(self, items: list[Item]) -> bool:
        """Whether these have numbers that differ, and yet make no other pattern."""
        spans = map(self.span, items if self._moving else ())
        steps = (self._repeats.nodes[span.start : span.stop] for span in spans)
        return len({tuple(filter(None, map(self._moving_in, row))) for row in steps} - {()}) > 1

    def _moving_in(self, step: Step) -> Hashable:
        return self._numbers[step.id] if step.id in self._moving else ()

    def has_idle_result(self, item: Item) -> bool:
        """Whether it is in a block that lacks an outlet which others of its pattern have."""
        return item.id in self._twins

    def likeness(self, step: Step) -> Hashable:
        """What is equal for steps of one pattern, but for a layer's name and its `then`."""
        apart = self._repeats.apart.get(step.id), step.sharing == Sharing.TIED
        return self._substance(step), self._variant(step), apart

    def _as_one(self, given: _Operands) -> _Operands:
        while given in self._same_as:
            given = self._same_as[given]
        return given

    def _variant(self, item: Item) -> int:
        """Tells apart the items that differ only in what a figure cannot state."""
        variants = self._variants[self._form_and_facts(item)]
        return variants.setdefault(self._signature(item), len(variants))

    def _code(self, key: Hashable) -> int:
        return self._codes.setdefault(key, len(self._codes))

    def _signature(self, item: Item) -> Hashable:
        span, signatures = self.span(item), self._repeats.signatures
        steps = self._computations[span.start : span.stop]
        counts = self._places[signatures.get(item.id, -1)].values()
        is_fixed = len(counts) > 1 and (len(counts) < _MOVING or len(set(counts)) > 1)
        if is_fixed and isinstance(item, Block):
            is_fixed = len(self._class_places[item.type]) < _MOVING_IN_CLASS
        training = self.training(item)
        return *steps, is_fixed and self._slices(span), len(set(training)) > 1 and training

    def _slices(self, span: range) -> Hashable:
        return tuple([step.part for step in self._repeats.nodes[span.start : span.stop]])

    def _form_and_facts(self, item: Item) -> tuple[int, int]:
        """Numbers for its layers and wiring, and for all that a figure could state of it."""
        item = self._twins.get(item.id, item)
        if item.id not in self._parts:
            form, stated = self._of_step(item) if isinstance(item, Step) else self._of_block(item)
            is_apart = isinstance(item, Step) or item.id not in self._relabelled
            apart = self._repeats.apart.get(item.id) if is_apart else None
            form = form, item.sharing == Sharing.TIED, apart
            self._parts[item.id] = self._code(form), self._code(stated)
        return self._parts[item.id]

    def span(self, item: Item) -> range:
        """The numbers of its steps."""
        if isinstance(item, Step) or item.id in self._repeats.spans:
            return self._repeats.spans[item.id]
        items = item.items()
        return range(self.span(items[0]).start, self.span(items[-1]).stop)

    def _of_step(self, step: Step) -> tuple[Hashable, Hashable]:
        idiom, number = idiom_of(step), self._repeats.spans[step.id].start
        # A Sequential's entries have its name.
        wording = idiom and (idiom.then, stem(step.title.rpartition(".")[2]))
        shown = frozenset(map(step.output, self._read_ports[number] or [0]))
        given = self._as_one(tuple(self._given(number)))
        stated = idiom, shown, *given, *step.weights.values()
        return (self._substance(step), wording), stated

    def _substance(self, step: Step) -> Hashable:
        is_moving = step.id in self._moving
        if step.layer and step.layer.idiom:
            form: Hashable = step.layer.idiom.name, _unstated(step.layer)
        elif step.kind in (NodeKind.OP, NodeKind.RANDOM):
            settings = step.settings.items()
            fixed = ((name, "" if is_moving and name in SIDES else text) for name, text in settings)
            form = stem(step.title), step.error, *fixed
        else:
            form = step.kind
        dtypes = frozenset(spec.dtype for spec in step.outputs)
        numbers = is_moving or self._numbers.get(step.id, ())
        count = len(step.weights) * (not is_routed_by_value(step))  # Some may get no token.
        return form, count, dtypes, numbers, _manner(step)

    def _given(self, number: int) -> list[Spec]:
        nodes = self._repeats.nodes
        sources = (p for p in self._repeats.sources[number] if (*p, number) not in self._rounds)
        return [nodes[source].output(port) for source, port in sources]

    def _wiring(self, block: Block) -> tuple[Hashable, ...]:
        """The operands of each of its steps."""
        repeats, span = self._repeats, self.span(block)
        inlets: dict[tuple[int, int], int] = {}
        wiring = []
        for number in span:
            operands = [
                (source - span.start, port)
                if source in span
                else (-1, inlets.setdefault((source, port), len(inlets)))
                for source, port in self._operands(number, span, block.kind == Group.LEVEL)
            ]
            if not has_ordered_operands(repeats.nodes[number]):
                operands.sort()
            wiring.append(tuple(operands))
        return tuple(wiring)

    def _of_block(self, block: Block) -> tuple[Hashable, Hashable]:
        repeats, span = self._repeats, self.span(block)
        leaving = tuple([bool(self._readers_outside(number, span)) for number in span])
        parts = [self._form_and_facts(item) for item in block.items()]
        content: tuple[Hashable, ...]
        content, stated = (tuple(part[side] for part in parts) for side in (0, 1))
        name = block.idiom and block.idiom.name, block.turns
        if any(map(is_routed_by_value, block.nodes)):  # It holds the experts that got no token.
            block = replace(block, weights={})
        if self._relabelled:
            content += tuple(repeats.apart.get(item.id) for item in block.items())
        return (block_signature(block), name, content, self._wiring(block), leaving), (
            block.idiom,
            stated,
        )

    def _operands(self, number: int, span: range, has_skips: bool) -> list[tuple[int, int]]:
        """Values from outside that a block only concatenates are one, as slices of one would be.
        So are the masks that only its attention reads, with each other or with its bias;
        and in a block that `has_skips`, those which it joins to a value of its own."""
        repeats = self._repeats
        sources = [
            p for p in repeats.sources[number] if p[0] in span or (*p, number) not in self._rounds
        ]
        step, outside = repeats.nodes[number], [pair for pair in sources if pair[0] not in span]
        if not outside[1:]:
            return sources
        is_core = (idiom := idiom_of(step)) and idiom.role == Role.ATTENTION and not step.weights
        is_join = step.title == "concat" and (has_skips or outside == sources)
        if not (is_join or (is_core and outside != sources)):
            return sources
        readers = {reader for source, _ in outside for reader in repeats.readers[source]}
        if any(reader != number and reader in span for reader in readers):
            return sources
        floats = [
            pair for pair in outside if not repeats.nodes[pair[0]].output(pair[1]).is_discrete
        ]
        kept = floats if is_core and floats else outside[:1]
        return [pair for pair in sources if pair[0] in span or pair in kept]


def _later_rounds(root: Block, repeats: Repeats) -> set[tuple[int, int, int]]:
    """Each source, port and reader by which a loop hands on a value that it was first given.

    The two edges are one operand, and that from the earlier round follows the other.
    """
    found, spans = set(), repeats.spans
    for first, later in pairwise(root.edges):
        if later.loop in spans and not first.loop and first.target == later.target:
            start, source, reader = (
                spans[n].start for n in (first.source, later.source, later.target)
            )
            given, handed = (
                repeats.nodes[start].output(first.port),
                repeats.nodes[source].output(later.port),
            )
            if start not in spans[later.loop] and given == handed:
                found.add((source, later.port, reader))
    return found


def _but_for_numbers(step: Step) -> Hashable:
    """What is equal for steps that differ in nothing but their numbers."""

    def rest(part: Step) -> Hashable:
        facts = (part.settings | part.facts).items()
        others = (fact for fact in facts if fact[0] not in (DIGEST, *NUMBER_FACTS))
        return part.title, part.routes, part.outputs, *others

    inner = step.layer.all_nodes() if step.layer else [step]
    return tuple(rest(part) if part.numbers else part.facts.get(DIGEST) for part in inner)


def _manner(step: Step) -> Hashable:
    """Along which axes it works, and its options that neither a label states nor a size changes."""
    parts = [*step.layer.all_nodes()] if step.layer else [step]
    turns = (turn for part in parts for turn in part.turns)
    options = (fact for part in parts for fact in part.facts.items() if fact[0] in _OPTIONS)
    return frozenset(turns), frozenset(options)


def _unstated(layer: Block) -> Hashable:
    """The settings of a layer that no label states, and that cannot follow from its sizes."""
    if not (layer.idiom and layer.idiom.role == Role.ACTIVATION):
        inner: list[Item] = [*layer.walk(), *layer.all_nodes()]
        return frozenset([item.settings["eps"] for item in inner if "eps" in item.settings])
    facts = (fact for step in layer.all_nodes() for fact in (step.settings | step.facts).items())
    return frozenset(fact for fact in facts if fact[0] not in (DIGEST, "part"))
