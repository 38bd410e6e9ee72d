"""Finds fans: many branches of one pattern side by side, which need not be equal.

a table for each of 26 features, stacked          one fan, though the tables differ in size
one head on each of 5 levels of a pyramid         one fan, though the levels do
convolutions with 3 dilations, concatenated       none: so few are worth a box each
5 convolutions, in pairs on 3 other layers        none: one box could not say which reads which
"""

from collections.abc import Iterator

from modelviz.ir.measure import weights_of
from modelviz.passes.equality.find_repeats import Repeats, Run
from modelviz.passes.equality.patterns import Patterns
from modelviz.passes.records import Group, Item
from modelviz.passes.regroup import depth_first, wrapped
from modelviz.passes.vocabulary import is_end, stem

_MANY = 5
"""So many boxes do not fit side by side."""
_MANY_CALLS = 3
"""So many calls of one module say no more than one does."""
_LONGEST_BRANCH = 6
"""In items. It bounds the search."""


def find_fans(items: list[Item], repeats: Repeats, patterns: Patterns) -> Iterator[Run]:
    """From first to last, each with the shortest branches that make one."""
    start = 0
    while start + _MANY_CALLS <= len(items):
        periods = range(1, min(_LONGEST_BRANCH, (len(items) - start) // _MANY_CALLS) + 1)
        fans = (_fan(items, start, period, repeats, patterns) for period in periods)
        if fan := next(filter(None, fans), None):
            yield fan
        start = fan.stop if fan else start + 1


def _fan(
    items: list[Item], start: int, period: int, repeats: Repeats, patterns: Patterns
) -> Run | None:
    def branch(copy: int) -> Item:
        own = items[start + copy * period : start + (copy + 1) * period]
        return wrapped(own, "", Group.REPEAT) if own[1:] else own[0]

    def ends(item: Item) -> set[tuple[int, int]]:
        """Each of its steps that is read outside, with the reader. Any output is as another."""
        span = patterns.span(item)
        pairs = ((n - span.start, r) for n in span for r in repeats.readers[n] if r not in span)
        return {(n, -1 if is_end(repeats.nodes[reader]) else reader) for n, reader in pairs}

    def sources(item: Item) -> frozenset[tuple[int, int]]:
        span = patterns.span(item)
        return frozenset(pair for n in span for pair in repeats.sources[n] if pair[0] not in span)

    def apart(item: Item) -> list[object]:
        """What its author and the user's edits call it, and whether it is shared or frozen."""
        parts = depth_first([item])
        names = ((stem(part.title), repeats.apart.get(part.id), part.sharing) for part in parts)
        return [*names, patterns.training(item)]

    if patterns.of(items[start]) != patterns.of(items[start + period]):
        return None
    first, count, most = branch(0), 1, (len(items) - start) // period
    if not (usual := ends(first)):
        return None
    if ends(branch(1)) != usual:  # As in any stack, for which nothing more need be computed.
        return None
    pattern, names = patterns.of(first), apart(first)
    # With the same readers, no branch reads another: the last would have to read itself.
    while count < most and ends(other := branch(count)) == usual:
        if patterns.of(other) != pattern or apart(other) != names:
            break
        count += 1
    if count < _MANY_CALLS or not (weights := weights_of(first)):
        return None
    is_fan = all(weights_of(branch(copy)) == weights for copy in range(1, count))
    if not is_fan and count >= _MANY:  # Each has weights of its own.
        is_fan = len({sources(branch(copy)) for copy in range(count)}) in (1, count)
    return Run(start, period, count, 0) if is_fan else None
