"""Finds stages: calls of one class in a row, each feeding only the next, equal or not.

A paper counts these together: ResNet's first stage is 3 blocks, though only the first of them has
a projection. A long row is split where the shape changes, if that leaves stages worth the name:

    widths 24, 24, 40, 40, 80, 80, 80      stages of 2, 2 and 3
    widths 512, 512, 512, 528, 832         one stage of 5
    widths 128, 256, 728 nine times, 1024  stages of 3 and 8, since those 8 are equal
"""

import re
from collections.abc import Callable, Iterator
from itertools import groupby

from modelviz.ir.measure import weights_of
from modelviz.passes.equality.find_repeats import Repeats
from modelviz.passes.idioms.attention import ATTENTION
from modelviz.passes.idioms.total import total_name
from modelviz.passes.matching.op_names import JOINS
from modelviz.passes.records import Block, Item, idiom_of
from modelviz.passes.regroup import depth_first
from modelviz.passes.vocabulary import is_call, is_end, stem

_LONG_RUN = 4
"""So many equal blocks, among others of changing shape, are a stage by themselves."""
_MANY_COLLECTED = 5
"""A join of fewer, such as that of a stage's first and last result, is shown line by line."""


def find_stages(items: list[Item], repeats: Repeats) -> Iterator[range]:
    """The positions of each stage among these neighbours."""
    start = 0
    while start < len(items):
        first, stop = items[start], start + 1
        if _is_block(first) and (weights := set(weights_of(first))):
            while stop < len(items) and _follows(items[stop - 1], items[stop], repeats):
                if not weights.isdisjoint(own := weights_of(items[stop])):
                    break
                if not _has_known_extras(items, range(start, stop + 1), repeats):
                    break
                weights.update(own)
                stop += 1
        yield from (stage for stage in _split(items, range(start, stop), repeats) if stage[1:])
        start = stop


def _is_block(item: Item) -> bool:
    """Whether it is a call, and no mere list of other blocks: two such lists may share nothing."""
    if not isinstance(item, Block) or not is_call(item):
        return False
    return item.type != "Sequential" or bool(item.nodes)


def _follows(first: Item, second: Item, repeats: Repeats) -> bool:
    """Whether the second is a like call that alone reads the first. Outputs and gradients do not
    count, nor does one step that sums or joins a further result of both, as in a WaveNet."""
    if not (isinstance(first, Block) and isinstance(second, Block) and _is_block(second)):
        return False
    if _kind(first, repeats) != _kind(second, repeats):
        return False
    if second.title.endswith(".0") and not re.search(r"\d", first.title):
        return False  # Its author has named the first apart from the list that follows.
    if _is_sublayer(first, second):
        return False
    own, following = repeats.spans[first.id], repeats.spans[second.id]
    readers = {r for number in own for r in repeats.readers[number] if r not in own}
    others = {r for r in readers if r not in following and not is_end(repeats.nodes[r])}
    others -= repeats.late
    is_collected = len(others) == 1 and _collects(min(others), following, repeats)
    return (is_collected or not others) and any(reader in following for reader in readers)


def _is_sublayer(*pair: Block) -> bool:
    """Whether they are entries of a list of lists, of which one attends and the other does not,
    as `layers.3.0` and `layers.3.1` are the two halves of a transformer's block."""
    if not all(re.search(r"\.\d+\.\d+$", block.title) for block in pair):
        return False
    idioms = (filter(None, map(idiom_of, depth_first([block]))) for block in pair)
    return len({any(idiom.name.endswith(ATTENTION) for idiom in own) for own in idioms}) > 1


def _collects(number: int, span: range, repeats: Repeats) -> bool:
    """Whether this step sums or joins many values, and one of them comes from the span."""
    step, sources = repeats.nodes[number], repeats.sources[number]
    is_join = step.title in JOINS and len(sources) >= _MANY_COLLECTED
    return bool(total_name(step) or is_join) and any(source in span for source, _ in sources)


def _kind(block: Block, repeats: Repeats) -> object:
    """A list of layers has no class of its own, so its name tells `backbone` from `projector`."""
    name = stem(block.title) if block.type == "Sequential" else block.type
    return block.kind, name, block.method, repeats.apart.get(block.id)


def _has_known_extras(items: list[Item], row: range, repeats: Repeats) -> bool:
    """Whether the last of a row reads, besides the block before it, what one of the two before it
    did. So blocks may take turns, as where every second one attends to an image."""

    def extras(place: int) -> set[int]:
        before = repeats.spans[items[place - 1].id] if place > row.start else range(0)
        return _extras(items[place], repeats, before)

    own = extras(row[-1])
    return any(own <= extras(i) if i == row.start else own == extras(i) for i in row[-3:-1])


def _extras(item: Item, repeats: Repeats, but: range) -> set[int]:
    """The steps outside it, and outside `but`, that it reads."""
    own = repeats.spans[item.id]
    read = {source for number in own for source, _ in repeats.sources[number]}
    return {source for source in read if source not in own and source not in but}


def _split(items: list[Item], row: range, repeats: Repeats) -> list[range]:
    parts = _runs(row, lambda index: items[index].outputs[:1])
    if sum(len(part) > 1 for part in parts) > 1:
        return parts
    parts = _runs(row, lambda index: [spec.shape[2:] for spec in items[index].outputs[:1]])
    if sum(len(part) > 1 for part in parts) > 2:  # Its blocks grow wider at each resolution.
        return parts
    equal = max(_runs(row, lambda index: repeats.signatures.get(items[index].id)), key=len)
    if len(parts) > 2 and len(equal) >= _LONG_RUN:
        return [range(row.start, equal.start), equal, range(equal.stop, row.stop)]
    return [row]


def _runs(row: range, key: Callable[[int], object]) -> list[range]:
    parts = (list(part) for _, part in groupby(row, key))
    return [range(part[0], part[-1] + 1) for part in parts]
