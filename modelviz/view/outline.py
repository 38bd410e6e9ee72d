"""The part of a model that a view shows, indexed for the questions that drawing it asks."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Set
from functools import cached_property
from itertools import accumulate, pairwise

from msgspec import Struct

from modelviz.ir.graph import Edge, NodeKind, Transform
from modelviz.ir.measure import flops_of, params_of
from modelviz.ir.traverse import ancestors, parent_map
from modelviz.passes.close_layers import close_layers
from modelviz.passes.equality.find_repeats import Repeats, hoist_constants
from modelviz.passes.equality.patterns import Patterns
from modelviz.passes.records import Block, Group, Item, block_of
from modelviz.passes.regroup import depth_first
from modelviz.passes.simplifying.merge_expressions import bridged
from modelviz.passes.vocabulary import (
    SMALL_MODEL,
    is_backward,
    is_call,
    is_end,
    is_level,
    is_transform,
)
from modelviz.view.edits.records import Edited, Show
from modelviz.view.options import Prints
from modelviz.view.overlay import Overlay, Tone


class Wishes(Struct, frozen=True):
    """What the user has asked for. The sets hold ids of blocks."""

    expand: Set[str] = frozenset()
    collapse: Set[str] = frozenset()
    focus: Set[str] = frozenset()
    folds: bool = True
    is_literal: bool = False
    """Whether every module keeps its box or frame and its name, and only equal blocks fold."""
    edited: Edited = Edited()
    prints: Prints = Prints()


def _hides_modules(block: Block) -> bool:
    """Whether `--depth` must reach into it. A layer with its norm and activation stays one box."""
    is_chain = block.kind == Group.IDIOM and block.idiom and block.idiom.then
    return not is_chain and any(is_level(inner) for inner in block.walk() if inner is not block)


class Outline:
    """Its steps are layers and lone ops. They are numbered, so that each item is a span."""

    def __init__(self, root: Block, overlay: Overlay, wishes: Wishes) -> None:
        self.overlay, self.wishes = overlay, wishes
        self.given = root
        """With its layers still open."""
        self._parents = parent_map(root)
        self.in_panels = wishes.edited.showing(Show.PANEL) - wishes.expand - wishes.collapse
        """The blocks that have a panel, wherever they are drawn."""
        self.forced = self.with_outer(wishes.expand | wishes.focus)
        """The blocks that are open, whatever the page."""
        failed = {step.id for step in root.all_nodes() if step.error}
        self.marked = self.with_outer(overlay.marks.keys() | failed)
        """What is marked or has failed, and the blocks around it."""
        self.root = hoist_constants(close_layers(root, self._is_layer))
        self.repeats = Repeats(self.root, self._apart())
        relabelled = wishes.edited.touches.keys() - wishes.expand - wishes.collapse
        self.patterns = Patterns(self.root, self.repeats, relabelled - self.marked)
        self.steps = self.repeats.nodes
        touches = wishes.edited.touches
        self.hidden = self._steps_in(name for name, touch in touches.items() if touch.hide)
        """The numbers of the steps that no box covers. Lines go through them."""
        self.lit = self._steps_in(name for name, touch in touches.items() if touch.highlight)
        self.lit -= self.hidden
        self._index_edges(root)
        late = filter(is_backward, self.root.walk())
        self.gradients = {item.id for phase in late for item in depth_first(phase.items())}
        self._items: dict[str, list[Item]] = {}
        self._params: dict[str, int] = {}
        self._stacks = [(self.span(b), b.repeat) for b in self.root.walk() if b.is_stack]
        self._sum_shares()

    @property
    def is_small(self) -> bool:
        """Whether it is so short that it is drawn as it is written, whole and by its own names."""
        return len(self.steps) < SMALL_MODEL

    @cached_property
    def cause_step(self) -> int | None:
        """The number of the step that holds the cause of a NaN, or else first reads it."""
        cause = self.overlay.readings and self.overlay.readings.cause
        steps = enumerate(self.steps if cause else ())
        covering = {name: n for n, step in steps if n not in self.hidden for name in step.covers}
        trail = cause.trail[: 1 if self.wishes.focus else None] if cause else ()
        return next((covering[name] for name in trail if name in covering), None)

    @cached_property
    def stacked(self) -> set[str]:
        """The classes of which two calls in a row occur somewhere."""
        pairs = (pair for block in self.root.walk() for pair in pairwise(block.subgraphs))
        return {a.type for a, b in pairs if a.type == b.type} - {"", "Sequential"}

    @cached_property
    def calls_by_class(self) -> Counter[str]:
        return Counter(block.type for block in self.root.walk() if is_call(block))

    def with_outer(self, names: Set[str]) -> set[str]:
        return {*names, *(block.id for name in names for block in ancestors(name, self._parents))}

    def blocks_around(self, item: Item) -> list[Block]:
        """Innermost first."""
        return ancestors(item.id, self._parents)

    def is_hidden(self, item: Item) -> bool:
        return bool(self.hidden) and self.hidden.issuperset(self.span(item))

    def items(self, block: Block) -> list[Item]:
        if block.id not in self._items:
            self._items[block.id] = block.items()
        return self._items[block.id]

    def span(self, item: Item) -> range:
        return self.patterns.span(item)

    def params(self, item: Item) -> int:
        if item.id not in self._params:
            self._params[item.id] = params_of(item)
        return self._params[item.id]

    def params_each(self, item: Item) -> int:
        """Its parameters in one round of the scans over layers that it is, or lies in."""
        span = self.span(item)
        around = (
            n for scan, n in self._stacks if scan.start <= span.start < span.stop <= scan.stop
        )
        return self.params(item) // math.prod(around)

    def share(self, items: list[Item]) -> float:
        """Their share of the parameters or of the FLOPs, whichever is more."""
        spans = [*map(self.span, items)]
        return max(
            sum(sums[s.stop] - sums[s.start] for s in spans) / sums[-1] for sums in self._sums
        )

    def has_residual(self, item: Item) -> bool:
        """Whether a sum in it adds what entered it to what it has computed."""
        span = self.span(item)
        sums = (self.entering[n] for n in span if self.steps[n].title == "add")
        return any(len({source in span for source, _ in edges}) > 1 for edges in sums)

    def is_phase(self, item: Item) -> bool:
        """Whether it is a part of a train step that only uses the model's weights again."""
        return is_transform(item, Transform.BACKWARD, Transform.UPDATE, Transform.LOSS)

    def is_late(self, item: Item) -> bool:
        """Whether it is a backward pass, or lies in one."""
        layer = block_of(item)
        return item.id in self.gradients or (layer is not None and is_backward(layer))

    def _is_layer(self, block: Block) -> bool:
        if block.id in self.forced or block.id in self.in_panels:
            return False
        if block.kind == Group.ENDS:
            return True
        if not (block.idiom and block.idiom.is_layer):
            return False
        if self.wishes.is_literal and _hides_modules(block):
            return False
        if block.id not in self.marked:
            return True
        marks = (self.overlay.marks.get(item.id) for item in depth_first([block]))
        tones = {mark and mark.tone for mark in marks}
        return len(tones) == 1 or tones.isdisjoint((Tone.ADDED, Tone.REMOVED))

    def _apart(self) -> dict[str, Hashable]:
        """What keeps an item from folding with those that are otherwise its equals."""
        apart = dict(self.wishes.edited.apart)
        apart |= {name: (apart.get(name), "open") for name in self.wishes.expand}
        apart |= {name: (apart.get(name), "shut") for name in self.wishes.collapse}
        for item in depth_first([self.root]) if self.overlay.marks else ():
            inner = block_of(item)
            parts = depth_first([inner]) if inner and inner is not item else [item]
            if marks := tuple(filter(None, (self.overlay.marks.get(part.id) for part in parts))):
                apart[item.id] = apart.get(item.id), marks
        return apart

    def _steps_in(self, names: Iterable[str]) -> set[int]:
        return {number for name in names for number in self.repeats.spans.get(name, ())}

    def _index_edges(self, unclosed: Block) -> None:
        number = {step.id: place for place, step in enumerate(self.steps)}
        self.entering: list[list[tuple[int, Edge]]] = [[] for _ in self.steps]
        """For each step, the number of each source with the edge from it."""
        self.leaving: list[list[tuple[int, Edge]]] = [[] for _ in self.steps]
        edges, repeats = self.root.edges, self.repeats
        if self.hidden:
            # What has nothing before or after it keeps its edges, for the ports of panels.
            ends = (n for n in self.hidden if not (repeats.sources[n] and repeats.readers[n]))
            gone = self.hidden.difference(ends)
            kept = {name: name for name, place in number.items() if place not in gone}
            edges = list(dict.fromkeys(bridged(edges, kept, number)))
        for edge in edges:
            self.entering[number[edge.target]].append((number[edge.source], edge))
            self.leaving[number[edge.source]].append((number[edge.target], edge))
        self.tones: dict[tuple[int, int], dict[Tone | None, None]] = defaultdict(dict)
        """By the numbers of two steps, the marks on the edges between them."""
        if self.overlay.edges:
            for place, step in enumerate(self.steps):
                number |= (
                    {inner.id: place for inner in step.layer.all_nodes()} if step.layer else {}
                )
            for edge in unclosed.edges:
                tone = self.overlay.edges.get((edge.source, edge.target))
                self.tones[number[edge.source], number[edge.target]][tone] = None

    def _sum_shares(self) -> None:
        """Running sums over the steps. A model with no weights or FLOPs is weighed by its steps."""
        rounds = [1] * len(self.steps)
        for block in (block for block in self.root.walk() if block.repeat != 1):
            for number in self.repeats.spans[block.id]:
                rounds[number] *= block.repeat
        seen: set[str] = set()
        params = []
        for step in self.steps:
            params.append(sum(size for name, size in step.weights.items() if name not in seen))
            seen.update(step.weights)
        flops = [flops_of(step).known * n for step, n in zip(self.steps, rounds, strict=True)]
        counts = [int(not is_end(step) and step.kind != NodeKind.CONST) for step in self.steps]
        measures = [amounts for amounts in (params, flops) if any(amounts)] or [[*counts, 1]]
        self._sums = [[0, *accumulate(amounts)] for amounts in measures]
