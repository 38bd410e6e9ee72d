"""Takes each block of a grid together with the resampling and the join that lead to it.

In a grid, such as a nested U-Net's, a block both ends skips and starts others:

    a, pool, b, up, concat, c, pool, d, up, concat, e, up, concat, f
    a, [pool, b], [up, concat, c], [pool, d], [up, concat, e], [up, concat, f]
"""

from collections import defaultdict

from msgspec.structs import replace

from modelviz.passes.matching.op_names import JOINS
from modelviz.passes.records import Block, Group
from modelviz.passes.regroup import holding, wrapped
from modelviz.passes.regrouping.neighbours import LONG, Wiring, main_blocks
from modelviz.passes.vocabulary import is_end

_RELAYS = 3
"""So many blocks that end and start skips, at more than one resolution, make a grid."""
_LEAD = 3
"""A block's own way in has at most a resampling, its convolution and a join."""


def with_cells(block: Block, wiring: Wiring) -> Block:
    items = block.items()
    if len(items) < LONG or block.idiom:
        return block
    main, readers, sizes = main_blocks(items), defaultdict(set), {}
    for start, end, size in wiring.among(items):
        readers[start].add(end)
        sizes[start] = size
    cells = []
    for last in (place for place, item in enumerate(items) if item.id in main):
        first = last
        while first > max(last - _LEAD, 0) and not (
            items[first - 1].id in main or is_end(items[first - 1])
        ):
            if not readers[first - 1] <= {*range(first, last + 1)}:
                break
            first -= 1
        cells.append(range(first, last + 1))
    joins = {place for place, item in enumerate(items) if item.title in JOINS}
    relays = [cell[-1] for cell in cells if joins & {*cell} and joins & readers[cell[-1]]]
    resolutions = [sizes[place] for place in relays if len(readers[place]) > 1]
    is_nested = sum(bool(joins & {*cell[1:]}) for cell in cells) > _RELAYS  # A resampling is first.
    if len(resolutions) < _RELAYS or len(set(resolutions)) == 1 or not is_nested:
        return block
    for cell in reversed(cells):
        own = items[cell.start : cell.stop]
        whole = wrapped(own, own[-1].title, Group.LEVEL)
        items[cell.start : cell.stop] = [replace(whole, outputs=own[-1].outputs)]
    return holding(block, items)
