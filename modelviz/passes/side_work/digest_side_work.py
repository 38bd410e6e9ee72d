"""Keeps what a figure leaves out in the digests of what it shows, so that no fold hides a change.

A step that was dropped, such as a transpose or a mask, counts for the steps that read it. Three
kinds count for the block that holds them instead, since they would make one of several equal
blocks the odd one out: a step on the way out of a block, one on the way into the first of several
like items, and one that picks the tokens, or stops the gradient, for a call of a shared module.

    x = x.transpose(1, 2)           counts for the model, and not for blocks[0]
    for block in blocks:
        x = block(x, mask)          the mask counts for each block
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable

from msgspec import Struct
from msgspec.structs import replace

from modelviz.ir.graph import Edge
from modelviz.ir.measure import weights_of
from modelviz.ir.traverse import ancestors, parent_map
from modelviz.passes.equality.sameness import (
    DIGEST,
    Start,
    digest,
    in_one_order,
    is_constant,
    repeated_operands,
)
from modelviz.passes.matching.op_names import JOINS
from modelviz.passes.matching.passive import is_identity, rejoins
from modelviz.passes.records import Block, Group, Item, Number, Step
from modelviz.passes.regroup import copied, with_steps
from modelviz.passes.vocabulary import has_ordered_operands, is_end, stem


class _Route(Struct, frozen=True):
    """The dropped steps on the way to an operand."""

    text: str
    part: str
    origins: tuple[tuple[str, int], ...]
    """The shown steps that it starts at, with their ports."""
    numbers: tuple[Number, ...] = ()


def digest_side_work(whole: Block, shown: Block) -> Block:
    """`shown`, with the steps that only `whole` has worked into its digests."""
    places = _Places(whole, shown)
    into: dict[str, list[Edge]] = defaultdict(list)
    for edge in whole.edges:
        if not is_constant(places.steps[edge.source]):
            into[edge.target].append(edge)
    routes: dict[str, _Route] = {}
    for_blocks: set[tuple[str, str]] = set()
    notes: dict[str, set[str]] = defaultdict(set)
    ports: dict[str, set[int]] = defaultdict(set)
    parts: dict[str, str] = defaultdict(str)
    carried: dict[str, tuple[Number, ...]] = defaultdict(tuple)

    def route(edge: Edge) -> _Route:
        if not (found := routes.get(edge.source)):
            return _Route("", "", ((edge.source, edge.port),))
        if places.counts_for_reader(edge):
            is_split = len(places.steps[edge.source].outputs) > 1
            return replace(found, part=found.part + f"[{edge.port}]" * is_split)
        for_blocks.add((places.steps[edge.source].source, found.text))
        ports[edge.source].add(edge.port)
        return _Route("", "", found.origins)

    def start(origin: tuple[str, int]) -> Start:
        step = places.steps[origin[0]]
        return step.order, step.output(origin[1]).shape

    for step in sorted(places.steps.values(), key=lambda step: step.order):
        is_dropped = step.id not in places.shown
        if not is_dropped and not any(edge.source in routes for edge in into[step.id]):
            continue
        if is_dropped and step.title in JOINS and rejoins(step, places.steps, into):
            cut = routes.get(into[step.id][0].source)
            routes[step.id] = _Route("", "", cut.origins if cut else ())
            continue
        given = [route(edge) for edge in into[step.id]]
        texts, part = [route.text for route in given], "".join(route.part for route in given)
        origins = [origin for route in given for origin in route.origins]
        numbers = tuple(dict.fromkeys(number for route in given for number in route.numbers))
        if has_ordered_operands(step):
            texts += repeated_operands(origins)
        else:
            texts = in_one_order(texts, [max(map(start, r.origins), default=None) for r in given])
        if is_dropped and len(given) == 1 and is_identity(step):
            routes[step.id] = given[0]
        elif is_dropped:
            text = digest(step.facts[DIGEST], texts)
            starts = tuple(dict.fromkeys(origins))
            routes[step.id] = _Route(text, part + step.part, starts, numbers + step.numbers)
        elif any(route.text for route in given):
            notes[step.id].add(str([pair for pair in enumerate(texts) if pair[1]]))
            parts[step.id], carried[step.id] = part, numbers

    for name, found in routes.items():  # By line, since the last block's result may go unread.
        is_idle = not (found.text or found.part or ports[name] - {0})  # As a division by 1 is.
        if (places.steps[name].source, found.text) in for_blocks and not is_idle:
            for carrier in places.carriers(name):
                notes[carrier].add(f"{found.text}{found.part}{sorted(ports[name] - {0})}")

    def noted(step: Step) -> Step:
        if step.id not in notes:
            return step
        new = copied(step)
        new.routes = digest(sorted(notes[step.id]))
        new.facts = step.facts | {DIGEST: digest(step.facts[DIGEST], new.routes)}
        new.part, new.numbers = parts[step.id] + step.part, carried[step.id] + step.numbers
        return new

    return with_steps(shown, noted)


class _Places:
    """Where the dropped steps were, among the blocks that are still shown."""

    def __init__(self, whole: Block, shown: Block) -> None:
        self.steps = {step.id: step for step in whole.all_nodes()}
        self.shown = {step.id for step in shown.all_nodes()}
        self._blocks = {block.id: block for block in shown.walk()}
        self._parents = parent_map(whole)
        dropped = (step for step in self.steps.values() if step.id not in self.shown)
        self._homes = {
            step.id: next(b.id for b in ancestors(step.id, self._parents) if b.id in self._blocks)
            for step in dropped
        }
        self._runs = Counter(self._line(name) for name in self._homes)
        self._sorted: dict[str, dict[Hashable, list[str]]] = {}
        self._readers: dict[str, set[str]] = defaultdict(set)
        for edge in (edge for edge in whole.edges if edge.source in self._homes):
            self._readers[edge.source].update(item.id for item in self._way_in(edge))

    def counts_for_reader(self, edge: Edge) -> bool:
        way = self._way_in(edge)
        stacked = [item for item in way[:-1] if self._likes(item)[1:]]
        if not (item := next(iter(stacked or way), None)):
            return False
        given = self.steps[edge.source].output(edge.port)
        is_for_call = self.steps[edge.source].title == "stop_gradient"
        is_for_call |= given.is_discrete and given.dtype != "bool"
        if isinstance(item, Block) and item.sharing and is_for_call:
            return False
        first, *later = self._likes(item)
        is_before_first = (
            item.id == first and later and self._readers[edge.source].isdisjoint(later)
        )
        return not is_before_first or self._runs[self._line(edge.source)] > 1

    def carriers(self, dropped: str) -> Iterable[str]:
        """The steps that stand for its block: one that is in no repeat, or else all of the
        innermost block that is in none. The fewer, the fewer blocks become unlike their equals."""
        item: Item = self._blocks[self._homes[dropped]]
        while isinstance(item, Block):
            lone = [one for one in item.items() if not (self._likes(one)[1:] or is_end(one))]
            if not lone:
                return [step.id for step in item.all_nodes()]
            item = min(lone, key=lambda one: _bulk(one, self.steps[dropped]))
        return [item.id]

    def _likes(self, item: Item) -> list[str]:
        """The ids of its neighbours of the same sort, and its own."""
        parent = self._parents[item.id]
        if parent.id not in self._sorted:
            self._sorted[parent.id] = defaultdict(list)
            for other in parent.items():
                self._sorted[parent.id][_sort(other)].append(other.id)
        return self._sorted[parent.id][_sort(item)]

    def _way_in(self, edge: Edge) -> list[Item]:
        """The item beside a dropped step that an edge from it leads into, and the shown blocks in
        that down to its reader. Empty if it leads out of the step's block."""
        way: list[Item] = [self.steps[edge.target]]
        for block in ancestors(edge.target, self._parents):
            if block.id == self._homes[edge.source]:
                return way[::-1]
            way += [block] * (block.id in self._blocks)
        return []

    def _line(self, dropped: str) -> Hashable:
        """Equal for the runs of one line. Slices may also be written out, one for each block."""
        step = self.steps[dropped]
        return self._homes[dropped], "" if step.part else step.source, step.facts[DIGEST]


def _bulk(item: Item, dropped: Step) -> tuple[int, int]:
    """Least for a step or a layer, which have no panel; most for an MLP or the like, which has.
    Of those, the one next to the dropped step is likeliest to be what that serves."""
    if isinstance(item, Step):
        return 0, 0
    steps = len([*item.all_nodes()])
    if not item.idiom:
        return 1, steps
    if item.idiom.is_layer:
        return 0, steps
    return 2, min(abs(step.order - dropped.order) for step in item.all_nodes())


def _sort(item: Item) -> Hashable:
    """Equal for neighbours that may be copies. A rotation and an attention are none."""
    if isinstance(item, Block) and item.kind == Group.IDIOM and not weights_of(item):
        return item.id
    if isinstance(item, Block):
        return item.type or stem(item.title), item.outputs
    return item.source, item.title, item.outputs
