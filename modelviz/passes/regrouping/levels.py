"""Takes the blocks of each resolution together, in a U-Net that lists them all in one row.

res, res, down, res, res, mid, concat, res, concat, res, up, concat, res, concat, res
[res, res] [down, res, res] [mid] [concat, res, concat, res] [up, concat, res, concat, res]
"""

import re
from itertools import pairwise

from msgspec.structs import replace

from modelviz.passes.records import Block, Group, Item
from modelviz.passes.regroup import holding, wrapped
from modelviz.passes.regrouping.neighbours import Wiring, convolves, is_deep, main_blocks
from modelviz.passes.vocabulary import is_end, span_text, stem

_LONG_U = 26
"""With fewer items from its first skip to its last, a U fits a page as it is."""
_SHORTEST_SKIP = 3
"""In items. A line past only one is a residual."""
_NUMBERED, _WORD = r"\D*\d+", r"[^\W\d_]+(?=[._]\D)"


def with_levels(block: Block, wiring: Wiring) -> Block:
    """With a block for each level of each arm, if it is such a U."""
    entries = [(inner, item) for item in block.items() for inner in _entries(item)]
    items = [inner for inner, _ in entries]
    if len(items) < _LONG_U or block.idiom:
        return block
    holders, main = {inner.id: item for inner, item in entries}, main_blocks(items)
    if not any(convolves(item) for item in items if item.id in main):
        return block
    levels = _levels([item.id in main for item in items], *_measured(items, wiring))
    for level in reversed(levels):
        own = items[level.start : level.stop]
        title = _title(_named([item for item in own if item.id in main], holders, main))
        whole = replace(wrapped(own, title, Group.LEVEL), outputs=own[-1].outputs)
        items[level.start : level.stop] = [whole]
    return holding(block, items) if levels else block


def _entries(item: Item) -> list[Item]:
    """The blocks of a module that is only a list of them, or else the item itself."""
    if not isinstance(item, Block) or item.idiom or item.nodes or item.weights or item.sharing:
        return [item]
    is_list = all(inner.path.removeprefix(f"{item.path}.").isdigit() for inner in item.subgraphs)
    return item.items() if is_list and any(map(is_deep, item.subgraphs)) else [item]


def _measured(items: list[Item], wiring: Wiring) -> tuple[dict[int, int], list[tuple[int, int]]]:
    """By its place, the resolution of each item that gives an image; and the ends of each skip."""
    sizes, skips = dict[int, int](), []
    for start, end, size in wiring.among(items):
        if end > start and size > 1:
            sizes[start] = max(sizes.get(start, 0), size)
            is_inner = not (is_end(items[start]) or is_end(items[end]))
            skips += [(start, end)] * (is_inner and end - start >= _SHORTEST_SKIP)
    return sizes, skips


def _levels(
    is_main: list[bool], sizes: dict[int, int], skips: list[tuple[int, int]]
) -> list[range]:
    """The places of each level that has several items; or none, if the skips make no long U.

    `is_main` tells the blocks that it is built of from its stem, its head and its lone layers.
    """
    starts, ends = sorted(start for start, _ in skips), sorted(end for _, end in skips)
    down = [sizes[place] for place in starts]
    is_long = skips and starts[-1] < ends[0] and ends[-1] - starts[0] >= _LONG_U
    if not is_long or down[0] == down[-1] or down != sorted(down, reverse=True):
        return []
    first = next((i for i in range(starts[0], starts[-1]) if is_main[i] and i in sizes), starts[-1])
    stop = ends[-1] + 1
    while stop < len(is_main) and is_main[stop]:
        stop += 1
    cuts, size = {first, starts[-1] + 1, ends[0], stop}, down[0]
    for place in range(first, stop):
        if sizes.get(place, size) != size:
            cuts.add(place)
            size = sizes[place]
    return [range(low, high) for low, high in pairwise(sorted(cuts)) if high - low > 1]


def _named(blocks: list[Item], holders: dict[str, Item], main: set[str]) -> list[Item]:
    """For each block the list that holds it, unless that has blocks in another level too."""
    others = main.difference(block.id for block in blocks)
    shared = {holders[name].id for name in others}
    return [block if holders[block.id].id in shared else holders[block.id] for block in blocks]


def _title(items: list[Item]) -> str:
    """`down_1` for `down_1_block_0` and `down_1_attn_0`, `mid` for `mid_block_1` and `mid_attn`;
    or else the first and the last name. The first may be the resampling of the level before."""
    names = [*dict.fromkeys(item.title for item in items if item.title)]
    rest, unlike = names[1:] * bool(names[2:]), names * (len({*map(stem, names)}) > 1)
    for start, some in ((_NUMBERED, names), (_NUMBERED, rest), (_WORD, unlike)):
        common, *others = {(re.match(start, name) or [""])[0] for name in some} or {""}
        if common and not others:
            [number, *more] = {"".join(re.findall(r"\d+", name)[:1]) for name in names}
            return f"{common} {number}" if start == _WORD and number and not more else common
    return span_text(names[0], names[-1]) if names[1:] else "".join(names) or "level"
