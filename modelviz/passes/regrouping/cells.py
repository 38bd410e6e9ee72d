"""Takes each block of a grid together with the resampling and the join that lead to it.

a, pool, b, up, concat, c, pool, d, up, concat, e, up, concat, f
a, [pool, b], [up, concat, c], [pool, d], [up, concat, e], [up, concat, f]
"""

from collections import defaultdict

from msgspec.structs import replace

from modelviz.passes.records import Block, Group, Item
from modelviz.passes.regroup import holding, wrapped
from modelviz.passes.regrouping.grids import makes_grid
from modelviz.passes.regrouping.neighbours import Wire, Wiring, main_blocks
from modelviz.passes.vocabulary import SMALL_MODEL, is_end

_LEAD = 3
"""A block's own way in has at most a resampling, its convolution and a join."""


def with_cells(block: Block, wiring: Wiring) -> Block:
    items = block.items()
    if len(items) < SMALL_MODEL or block.idiom or not (main := main_blocks(items)):
        return block
    wires = [*wiring.among(items)]
    cells = _cells(items, main, wires)
    if not _is_grid(cells, wires):
        return block
    classes = {_class_of(items[cell[-1]]) for cell in cells if cell[1:]}
    for cell in reversed(cells):
        *lead, last = items[cell.start : cell.stop]
        if _class_of(last) in classes:  # Like things are drawn alike.
            whole = wrapped([*lead, last], last.title, Group.LEVEL)
            items[cell.start : cell.stop] = [replace(whole, outputs=last.outputs)]
    return holding(block, items)


def _cells(items: list[Item], main: set[str], wires: list[Wire]) -> list[range]:
    """The places of each `main` block, with the few items before it that only lead to it."""
    readers, cells = defaultdict(set), []
    for start, end, _ in wires:
        readers[start].add(end)
    for last in (place for place, item in enumerate(items) if item.id in main):
        first = last
        for place in range(last - 1, max(last - _LEAD, 0) - 1, -1):
            is_own = items[place].id not in main and not is_end(items[place])
            if not (is_own and readers[place] <= {*range(first, last + 1)}):
                break
            first = place
        cells.append(range(first, last + 1))
    return cells


def _is_grid(cells: list[range], wires: list[Wire]) -> bool:
    homes = {place: cell[-1] for cell in cells for place in cell}
    pairs = {(homes.get(wire.start, wire.start), homes.get(wire.end, wire.end)) for wire in wires}
    return makes_grid(pairs, {wire.start: wire.size for wire in wires if wire.size})


def _class_of(item: Item) -> str:
    return item.type if isinstance(item, Block) else ""
