"""A column for each resolution, for skips that lead from block to block: a nested U-Net's.

a ─┐
│  b ─┐
ab │  c
│  bc ┘
abc┘
"""

from collections.abc import Iterator

from modelviz.layout.arrangements.columns import Arrangement, Column
from modelviz.layout.flow import Flow


def as_grid(flow: Flow) -> Iterator[Arrangement]:
    """The finest is at the left, and the heads that branch off it are left of that."""
    if not flow.grid or any(around[1:] for around in flow.around.values()):
        return
    rows, lines = flow.rows, sorted(flow.lines, key=lambda line: flow.rows[line[0]])
    read = {
        link.source
        for link in flow.forward
        if flow.line_of[link.source] != flow.line_of[link.target]
    }
    heads = [name for line in lines if read.isdisjoint(line) for name in line]
    columns = [heads, *(line for line in lines if not read.isdisjoint(line))]
    if len({rows[name] for name in heads}) == len(heads):
        yield Arrangement([Column({k: rows[k] for k in own}) for own in columns], shares_rows=True)
