"""Asks Graphviz where the cells of a column lie across the flow.

Each cell is a node as wide as the room it needs, with a port where its box has its middle. A long
line gets a cell in each row that it passes, so Graphviz has only to order the rows and align them.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import pairwise

from modelviz.layout.arrangements.columns import Column
from modelviz.layout.flow import Flow
from modelviz.layout.placing.cells import Cell
from modelviz.layout.placing.run_graphviz import Graphviz, LayoutFailed
from modelviz.view.records import Frame

_GAP = 7
_STRAIGHT, _LONG = 200, 6
"""Graphviz's weights for a link within a straight line, and for the middle of any long one."""
_CAREFUL, _CHEAP = "nslimit=40", "nslimit=1;mclimit=0.1"
_MOST_CAREFUL = 1200
"""With more cells than this, careful settings take minutes."""
_MOST_PASSING = 4000
"""Long lines get no cells beyond this number, and go round the outside."""


def x_positions(
    flow: Flow,
    column: Column,
    cells: dict[str, Cell],
    margin: Callable[[Frame], float],
    graphviz: Graphviz,
) -> dict[str, float]:
    """The middle of each cell. The cells of long lines are added to `cells`."""
    edges = _edges(flow, cells)
    if _is_one_straight_line(cells, edges):
        return dict.fromkeys(cells, 0)
    names = {name: f"n{number}" for number, name in enumerate(cells)}
    sides = {k: (2 * math.ceil(c.left / 2), 2 * math.ceil(c.right / 2)) for k, c in cells.items()}
    members = defaultdict(list)
    for name in sorted(
        cells, key=lambda k: flow.precedence.get(k, (0, 0)), reverse=column.faces_left
    ):
        members[cells[name].frame.id].append(f"{names[name]}[label={_node_label(*sides[name])}]")
    clusters: dict[str, str] = {}
    for number, frame in reversed(list(enumerate(flow.top.frames()))):
        inner = [clusters[item.id] for item in frame.items if item.id in clusters]
        body = ";".join([*members[frame.id], *inner])
        if body or frame is flow.top:
            cluster = f"subgraph cluster_{number}{{margin={math.ceil(margin(frame))};{body}}}"
            clusters[frame.id] = body if frame is flow.top else cluster
    lines = [f"{names[a]}:p->{names[b]}:p[weight={weight}]" for (a, b), weight in edges.items()]
    for a, b in (pair for pair in flow.through.values() if cells.keys() >= {*pair}):
        lines.append(f"{names[a]}:p->{names[b]}:p[weight={_STRAIGHT}]")
    for above, root in _roots(cells, edges):
        rows = cells[root].row - (cells[above].row if above else -1)
        lines.append(f"{f'{names[above]}:p' if above else 'top'}->{names[root]}:p[minlen={rows}]")
    start = f"digraph{{newrank=true;splines=none;nodesep={_GAP / 72:.3f};node[shape=plain];"
    body = ";".join(filter(None, [clusters[flow.top.id], *lines]))
    try:
        settings = _CAREFUL if len(cells) <= _MOST_CAREFUL else _CHEAP
        found = graphviz.x_positions(f"{start}{settings};{body}}}\n")
    except LayoutFailed:
        found = graphviz.x_positions(f"{start}{_CHEAP};remincross=false;{body}}}\n")
    if not found.keys() >= {*names.values()}:
        raise LayoutFailed("Graphviz left out some boxes")
    return {k: round(found[names[k]] + (left - right) / 2) for k, (left, right) in sides.items()}


def _is_one_straight_line(cells: dict[str, Cell], edges: dict[tuple[str, str], int]) -> bool:
    """Most columns are, and Graphviz would only set each cell under the one before."""
    chain = pairwise(sorted(cells, key=lambda name: cells[name].row))
    return edges.keys() == {*chain} and all(weight >= _STRAIGHT for weight in edges.values())


def _node_label(left: int, right: int) -> str:
    row = f'<td width="{left - 1}"></td><td port="p" width="2"></td><td width="{right - 1}"></td>'
    return f'<<table border="0" cellspacing="0" cellpadding="0"><tr>{row}</tr></table>>'


def _edges(flow: Flow, cells: dict[str, Cell]) -> dict[tuple[str, str], int]:
    """Between the cells of neighbouring rows, downwards, each with its weight."""
    edges: dict[tuple[str, str], int] = {}
    main, most = set(flow.lines[0]), len(cells) + _MOST_PASSING
    spans = defaultdict(set)
    for name, cell in cells.items():
        for frame in flow.around[name]:
            spans[frame].add(cell.row)
    for link in flow.forward:
        if link in flow.bypasses or not (link.source in cells and link.target in cells):
            continue
        ends = sorted(link[:2], key=lambda name: cells[name].row)
        rows = range(cells[ends[0]].row + 1, cells[ends[1]].row)
        if cells[ends[0]].row == cells[ends[1]].row or len(cells) + len(rows) > most:
            continue
        line = link.target if link.is_saved else link.source  # Such lines share their way.
        is_straight, outer = flow.is_in_line(link), flow.meeting(link)[0]
        own = [frame for end in link[:2] for frame in flow.around[end] if is_straight]
        if following := flow.next_in_line.get(link.source):  # It may fork within a frame.
            own += (frame for frame in flow.around[link.target] if frame in flow.around[following])
        passed = []
        for row in rows:  # A straight line runs on within the frames of its ends.
            within = [frame for frame in own if min(spans[frame]) <= row <= max(spans[frame])]
            frame = max(within, key=lambda frame: len(flow.around[frame.id]), default=outer)
            passed.append(f"{line} {link.is_saved} {frame.id} {row}")
            cells[passed[-1]] = Cell(row, frame, line=line)
        for pair in pairwise([ends[0], *passed, ends[1]]):
            weight = 1 if pair[1] == link.target else _LONG if pair[0] != link.source else 2
            weight = _STRAIGHT * (1 + (link.source in main)) if is_straight else weight
            edges[pair] = max(edges.get(pair, 0), weight)
    return edges


def _roots(cells: dict[str, Cell], edges: dict[tuple[str, str], int]) -> Iterator[tuple[str, str]]:
    """Ties together the parts that no edge joins, if there are several: the first cell of each,
    after the last of a part that ends above it, or else after nothing."""
    leaders = {name: name for name in cells}

    def leader(name: str) -> str:
        while leaders[name] != name:
            leaders[name] = leaders[leaders[name]]
            name = leaders[name]
        return name

    for first, second in edges:
        leaders[leader(second)] = leader(first)
    parts = defaultdict(list)
    for name in sorted(cells, key=lambda name: cells[name].row):
        parts[leader(name)].append(name)
    ends: list[str] = []
    for part in parts.values() if len(parts) > 1 else ():
        above = next((end for end in ends if cells[end].row < cells[part[0]].row), "")
        ends = [part[-1], *(end for end in ends if end != above)]
        yield above, part[0]
