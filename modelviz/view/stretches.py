"""Which neighbours in a block are drawn as one: runs of equal ones, stages, fans and chains."""

from collections.abc import Iterator
from itertools import chain, groupby, pairwise, starmap
from typing import NamedTuple

from modelviz.ir.measure import weights_of
from modelviz.passes.equality.find_fans import find_fans
from modelviz.passes.equality.find_repeats import Run
from modelviz.passes.equality.find_stages import find_stages
from modelviz.passes.records import Block, Group, Item, Role, Step, idiom_of
from modelviz.passes.regroup import depth_first, wrapped
from modelviz.passes.vocabulary import is_end, is_method, is_sum, stem
from modelviz.view.outline import Outline

_LONG_CHAIN = 6
"""Up to so many neighbours are drawn one by one unless they are equal."""
_MANY_ROUNDS = 4
"""Fewer calls of one module in a row may each have a purpose of their own."""
_SUBLAYERS = 3
"""A decoder's block has so many. A longer row of wrappers is a stack of mixed layers."""


class Stretch(NamedTuple):
    """Neighbours that get one slot."""

    places: range
    period: int
    """How many of them make one copy."""
    kind: Group = Group.REPEAT
    is_parallel: bool = False


def stretches(block: Block, outline: Outline) -> Iterator[Stretch]:
    """All the items of a block, in order. One that joins no other is a stretch by itself."""
    found = {stretch.places.start: stretch for stretch in _gathered(block, outline)}
    start = 0
    while start < len(outline.items(block)):
        yield (stretch := found.get(start) or Stretch(range(start, start + 1), 1))
        start = stretch.places.stop


def _gathered(block: Block, outline: Outline) -> list[Stretch]:
    """Runs of equal neighbours. A stage, a fan or a chain takes the place of those within it."""
    items, is_diff = outline.items(block), outline.overlay.is_diff
    if not outline.wishes.folds or len(items) < 2:
        return []
    runs = [*map(_of_run, outline.repeats.runs(items))]
    if outline.wishes.is_literal:
        return runs
    if not is_diff:  # It has no panels.
        runs = [part for run in runs for part in _of_one_pattern(run, items, outline)]
    if block.kind in (Group.STAGE, Group.RANGE, Group.IDIOM) or block.idiom:
        return runs
    larger = [*_stages(items, outline)]
    if not is_diff:
        larger += map(_of_run, find_fans(items, outline.repeats, outline.patterns))
        larger += chain(_chains(items, outline), _rounds(items, outline))
        larger += (longer for run in runs for longer in _with_first_copy(run, items, outline))
    for new in larger:
        start, stop = new.places.start, new.places.stop
        met = [run for run in runs if run.places.start < stop and start < run.places.stop]
        is_free = all(start <= run.places.start and run.places.stop <= stop for run in met)
        if is_free and not any(run.places == new.places and run.period == 1 for run in met):
            runs = [*(run for run in runs if run not in met), new]
    return runs


def _drawn_as(item: Item, outline: Outline) -> object:
    """Equal for items that may be copies in one frame."""
    return outline.patterns.of(item), outline.patterns.training(item)


def _of_run(run: Run) -> Stretch:
    return Stretch(range(run.start, run.stop), run.period, is_parallel=not run.carried)


def _of_one_pattern(run: Stretch, items: list[Item], outline: Outline) -> Iterator[Stretch]:
    """The parts of a run that one drawing can show. Equal layers may have unlike names. The
    blocks of a list that give skips are not counted with a block of another name after them."""
    first, last = outline.span(items[run.places[0]]), outline.span(items[run.places[-1]])
    readers = (outline.steps[r] for r in outline.repeats.readers[first[-1]] if r >= last.stop)
    gives_skips = not run.is_parallel and not all(map(is_end, readers))

    def patterns(start: int) -> list[tuple[int, str]]:
        copy = (i for i in items[start : start + run.period] if isinstance(i, Block) or i.layer)
        return [(outline.patterns.of(i), stem(i.title) * gives_skips) for i in copy]

    for _, group in groupby(run.places[:: run.period], patterns):
        if (starts := list(group))[1:]:
            yield run._replace(places=range(starts[0], starts[-1] + run.period))


def _stages(items: list[Item], outline: Outline) -> Iterator[Stretch]:
    for stage in find_stages(items, outline.repeats):
        kinds = {(_drawn_as(items[i], outline), items[i].outputs[:1]) for i in stage}
        names = {items[i].title for i in stage if items[i].title.isalpha()}
        if len(stage) == 2 and (len(names) == 2 or (len(kinds) == 2 and any(map(is_sum, items)))):
            continue  # Each has a purpose of its own, or they are the halves of a residual block.
        if len(stage) > _SUBLAYERS or not _wrap_unlike_sublayers(items[stage.start : stage.stop]):
            yield Stretch(stage, 1 if len(kinds) == 1 else len(stage), Group.STAGE)


def _wrap_unlike_sublayers(blocks: list[Item]) -> bool:
    """Whether one is a wrapper around an attention, and another around an MLP."""
    roles = []
    for block in blocks:
        idioms = filter(None, map(idiom_of, depth_first([block])))
        roles.append({i.role for i in idioms if i.role == Role.ATTENTION or i.name.endswith("MLP")})
    return {Role.ATTENTION} in roles and {Role.LINEAR} in roles


def _chains(items: list[Item], outline: Outline) -> Iterator[Stretch]:
    """In a long block, layers in a row with one label, whatever they are given."""

    def label(place: int) -> object:
        idiom = idiom_of(item := items[place])
        is_layer = idiom and (idiom.role == Role.CONV or (idiom.role == Role.LINEAR and idiom.then))
        is_own = isinstance(item, Step) and is_layer and not item.sharing
        return (idiom, _drawn_as(item, outline), item.settings) if is_own else place

    def is_chained(first: Item, second: Item) -> bool:
        a, b = (outline.span(item).start for item in (first, second))
        ends = [{end for end, _ in edges} for edges in (outline.leaving[a], outline.entering[b])]
        return ends == [{b}, {a}]

    for _, group in groupby(range(len(items)) if len(items) > _LONG_CHAIN else (), label):
        first, *rest = group
        breaks = [place for place in rest if not is_chained(items[place - 1], items[place])]
        rows = starmap(range, pairwise([first, *breaks, first + 1 + len(rest)]))
        yield from (Stretch(row, 1) for row in rows if row[1:])


def _rounds(items: list[Item], outline: Outline) -> Iterator[Stretch]:
    """Calls of one module or method that each read the one before, as the steps of a decoder do.
    They may get their other inputs in different ways."""

    def call(place: int) -> object:
        item = items[place]
        is_shared = (
            isinstance(item, Block) and (item.sharing or is_method(item)) and weights_of(item)
        )
        used = [outline.steps[number].weights for number in outline.span(item) if is_shared]
        return (used, outline.repeats.signatures[item.id]) if is_shared else place

    def reads(first: Item, second: Item) -> bool:
        span = outline.span(first)
        return any(s in span for n in outline.span(second) for s, _ in outline.entering[n])

    for _, group in groupby(range(len(items)), call):
        first, *rest = group
        if len(rest) + 1 >= _MANY_ROUNDS and all(reads(items[i - 1], items[i]) for i in rest):
            pair = items[first - 1], items[first]
            has_start = first > 0 and _is_first_round(*pair, outline) and reads(*pair)
            yield Stretch(range(first - has_start, rest[-1] + 1), 1)


def _is_first_round(call: Item, later: Item, outline: Outline) -> bool:
    """Whether it is the same call, but for a layer that reads a constant, such as a start token."""
    if not isinstance(call, Block) or weights_of(call) != weights_of(later):
        return False
    one, other = map(outline.span, (call, later))
    computations, sources = outline.repeats.computations, outline.repeats.sources

    def inner(number: int, span: range) -> list[tuple[int, int]]:
        return [(source - span.start, port) for source, port in sources[number] if source in span]

    def is_alike(a: int, b: int) -> bool:
        first, second = outline.steps[a], outline.steps[b]
        is_layer = idiom_of(first) and idiom_of(first) == idiom_of(second)
        is_fed_constant = is_layer and not sources[a] and first.outputs == second.outputs
        is_same = computations[a] == computations[b] or is_fed_constant
        return (
            bool(is_same) and first.weights == second.weights and inner(a, one) == inner(b, other)
        )

    sizes = ([len(outline.span(item)) for item in depth_first([block])] for block in (call, later))
    return next(sizes) == next(sizes) and all(map(is_alike, one, other))


def _with_first_copy(run: Stretch, items: list[Item], outline: Outline) -> Iterator[Stretch]:
    """A run of several items to a copy, with those before it if they differ only in what they are
    given: the first layer of a graph network reads features of another width."""
    start, period = run.places.start, run.period
    if run.is_parallel or not 1 < period <= start:
        return

    def traits(place: int) -> object:
        own = items[place : place + period]
        span = outline.span(block := wrapped(own, "", Group.REPEAT))
        near = range(span.start, span.stop + len(span))
        readers = [
            {
                (r - span.start, True) if r in near else (r, False)
                for r in outline.repeats.readers[n]
            }
            for n in span
        ]
        parts = [outline.steps[number].part for number in span]
        return _drawn_as(block, outline), [item.outputs for item in own], readers, parts

    def sources(place: int) -> set[tuple[int, int]]:
        """What each step of a copy reads from before the first."""
        span = outline.span(wrapped(items[place : place + period], "", Group.REPEAT))
        read = ((n - span.start, s) for n in span for s, _ in outline.repeats.sources[n])
        return {pair for pair in read if pair[1] < outline.span(items[start - period]).start}

    signatures = outline.repeats.signatures
    pairs = zip(items[start - period : start], items[start : start + period], strict=True)
    unlike = [(a, b) for a, b in pairs if signatures[a.id] != signatures[b.id]]
    is_by_width = unlike and all(outline.params(a) != outline.params(b) for a, b in unlike)
    is_alike = is_by_width and traits(start - period) == traits(start)
    if is_alike and sources(start) <= sources(start - period):
        yield run._replace(places=range(start - period, run.places.stop))
