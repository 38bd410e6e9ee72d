"""Takes the blocks of each resolution together, in a U-Net that lists them all in one row.

res, res, down, res, res, mid, concat, res, concat, res, up, concat, res, concat, res
[res, res] [down, res, res] [mid] [concat, res, concat, res] [up, concat, res, concat, res]
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby, takewhile

from modelviz.ir.graph import Edge
from modelviz.passes.records import Block, Group, Item, Step
from modelviz.passes.regroup import holding, rebuilt, wrapped
from modelviz.passes.vocabulary import is_end, span_text, stem

_LONG_U = 26
"""With fewer items from its first skip to its last, a U fits a page as it is."""
_SHORTEST_SKIP = 3
"""In items. A line past only one is a residual."""
_SPATIAL = 2
"""This axis is one of an image's own, whether the channels come first or last."""
_NUMBERED, _WORD = re.compile(r"\D*\d+"), re.compile(r"[^\W\d_]+(?=[._]\D)")


def group_levels(root: Block) -> Block:
    """The same model, with a block for each level of each arm of such a U."""
    steps = {step.id: step for step in root.all_nodes()}
    if not any(step.title.startswith("conv") for step in steps.values()):
        return root
    leaving = defaultdict(list)
    for edge in root.edges:
        leaving[edge.source].append(edge)

    def grouped(block: Block) -> Block:
        named = [(inner, item) for item in block.items() for inner in _entries(item)]
        items = [inner for inner, _ in named]
        is_long = len(items) >= _LONG_U and not block.idiom
        levels = [*_levels(items, steps, leaving)] if is_long else []
        for level in reversed(levels):
            title = _title(
                [
                    holder
                    for inner, holder in named[level.start : level.stop]
                    if _is_block(inner, items)
                ]
            )
            own = wrapped(items[level.start : level.stop], title, Group.LEVEL)
            items[level.start : level.stop] = [own]
        return holding(block, items) if levels else block

    return rebuilt(root, grouped)


def _entries(item: Item) -> list[Item]:
    """The blocks of a module that only calls a list of them, or else the item itself."""
    if not isinstance(item, Block) or item.idiom or item.nodes or item.weights or item.sharing:
        return [item]
    is_list = all(re.fullmatch(r"(.*\.)?\d+", inner.title) for inner in item.subgraphs)
    return item.items() if is_list and any(map(_is_block, item.subgraphs)) else [item]


def _levels(
    items: list[Item], steps: dict[str, Step], leaving: dict[str, list[Edge]]
) -> Iterator[range]:
    """The places of the items in each level that has several. None unless there is a long U."""
    inner = ([item] if isinstance(item, Step) else item.all_nodes() for item in items)
    places = {step.id: place for place, own in enumerate(inner) for step in own}
    sizes: dict[int, int] = {}
    skips = []
    for edge in (edge for name in places for edge in leaving[name] if not edge.loop):
        start, end = places[edge.source], places.get(edge.target, 0)
        shape = (items[start].outputs or [steps[edge.source].output(edge.port)])[0].shape
        if end > start and shape[_SPATIAL:]:
            sizes[start] = max(sizes.get(start, 0), shape[_SPATIAL])
            is_skip = end - start >= _SHORTEST_SKIP and not is_end(items[start]) | is_end(
                items[end]
            )
            skips += [(start, end)] * (is_skip and shape[_SPATIAL] > 1)
    starts, ends = (sorted(side) for side in zip(*skips, strict=True)) if skips else ([], [])
    if not skips or starts[-1] >= ends[0] or ends[-1] - starts[0] < _LONG_U:
        return
    down = [sizes[place] for place in starts]
    if len({*down}) < 2 or down != sorted(down, reverse=True):
        return
    first = starts[0] + (not _is_block(items[starts[0]]))  # The stem keeps its box.
    later = takewhile(lambda place: _is_block(items[place], items), range(ends[-1] + 1, len(items)))
    last = max(later, default=ends[-1])
    size = 0
    for arm in (
        range(first, starts[-1] + 1),
        range(starts[-1] + 1, ends[0]),
        range(ends[0], last + 1),
    ):
        for _, level in groupby(
            [(size := sizes.get(place, size), place) for place in arm], lambda p: p[0]
        ):
            low, *others = (place for _, place in level)
            yield from [range(low, others[-1] + 1)] if others else ()


def _is_block(item: Item, among: list[Item] | None = None) -> bool:
    """Whether it is more than a layer, and of a class that occurs again `among` these."""
    if not isinstance(item, Block) or sum(bool(step.flops) for step in item.all_nodes()) < 2:
        return False
    return among is None or sum(isinstance(i, Block) and i.type == item.type for i in among) > 1


def _title(items: list[Item]) -> str:
    """`down_1` for `down_1_block_0` and `down_1_attn_0`, `mid` for `mid_block_1` and `mid_attn`;
    or else the first and the last name. The first may be the resampling of the level before."""
    names = [*dict.fromkeys(item.title for item in items if item.title)]
    rest, unlike = names[1:] * bool(names[2:]), names * (len({*map(stem, names)}) > 1)
    for start, some in ((_NUMBERED, names), (_NUMBERED, rest), (_WORD, unlike)):
        common, *others = {found and found[0] for found in map(start.match, some)} or {""}
        if common and not others:
            return common
    return span_text(names[0], names[-1]) if names[1:] else "".join(names) or "level"
