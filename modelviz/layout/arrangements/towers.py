"""An encoder beside the decoder that reads it, which has an input of its own."""

from collections import defaultdict
from collections.abc import Iterator

from modelviz.ir.traverse import reach
from modelviz.layout.arrangements.columns import Arrangement, Column
from modelviz.layout.flow import Flow, Rows, is_stack
from modelviz.view.records import Box, Form, Shown

_MOST_ITEMS = 60
"""Each item is tried as the encoder's last, and with more than this no page is near."""


def as_towers(flow: Flow) -> Iterator[Arrangement]:
    items, pairs = flow.items(flow.top), flow.between(flow.top)
    before, after = defaultdict(list), defaultdict(list)
    for first, second in pairs:
        before[second.id].append(first.id)
        after[first.id].append(second.id)
    stacks = {item.id for item in items if is_stack(item)}
    inputs = {item.id for item in items if _is_end(item) and not before[item.id]}
    inputs -= {box.id for box in flow.boxes.values() if box.result.dtype == "bool"}  # Mere flags.
    best: set[str] = set()
    for item in items if stacks and len(inputs) > 1 and len(items) <= _MOST_ITEMS else ():
        tower = reach([item.id], before)
        tower |= {i.id for i in items if _is_end(i) and before[i.id] and {*before[i.id]} <= tower}
        readers = {name for source in tower for name in after[source]} - tower
        is_cut = all({*after[name]} <= tower for name in tower - {item.id})
        decoder = readers & stacks
        has_input = any(reach([name], after) & decoder for name in inputs - tower)
        if is_cut and has_input and tower & stacks and len(tower) > len(best):
            best = tower
    if best:
        sides = ([item for item in items if (item.id in best) == side] for side in (True, False))
        left, right = (flow.rows_of(side, flow.top) for side in sides)
        yield Arrangement([Column(left), Column(right, faces_left=_enters_residual(flow, left))])


def _enters_residual(flow: Flow, encoder: Rows) -> bool:
    """Whether a line from the encoder would cross a residual at the left of the decoder. Loops and
    dense skips have their own sides, so a decoder with those is not turned."""
    if flow.buses or any(link.loop for link in flow.links):
        return False
    fed = {k.target for k in flow.forward if k.source in encoder and k.target not in encoder}
    return any(
        flow.line_of[name] == flow.line_of[link.source]
        and flow.rows[link.source] < flow.rows[name] < flow.rows[link.target]
        for link in flow.bypasses
        for name in fed
    )


def _is_end(item: Shown) -> bool:
    return isinstance(item, Box) and item.form in (Form.END, Form.PORT)
