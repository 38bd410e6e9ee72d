"""Moves boxes across the flow, after Graphviz, so that forks and joins look symmetrical."""

from collections import Counter

from modelviz.layout.flow import Flow
from modelviz.layout.placing.cells import LANE, Cell
from modelviz.layout.scene import Rect
from modelviz.view.records import Form


def centre_joins(
    flow: Flow, cells: dict[str, Cell], xs: dict[str, float], rects: dict[str, Rect]
) -> None:
    """What follows a box that all lines pass through is moved under the middle of its branches."""
    crowd = Counter(cell.row for cell in cells.values())
    joins = (k for k in (*flow.joins, *flow.gates) if k in rects and k not in flow.through)
    bypasses = [link for link in flow.bypasses if link.source in cells and link.target in cells]
    joined = {end for ends in flow.joins.values() for end in ends}
    for name in sorted(joins, key=lambda k: (cells[k].row, k)):
        row, ends = cells[name].row, [xs[end] for end in flow.gates.get(name, ()) if end in xs]
        is_passed = any(cells[k.source].row < row < cells[k.target].row for k in bypasses)
        forks = (k for k in (name, flow.next_in_line.get(name, "")) if flow.fan_out[k] == 2)
        if any(flow.next_in_line.get(fork) in joined for fork in forks):
            continue  # It soon forks for the next join, and each would stand further aside.
        if crowd[row] == 1 and cells[name].frame is flow.top and not is_passed:
            shift = (sum(ends) / 2 if ends[1:] else rects[name].centre[0]) - xs[name]
            for other in (other for other, cell in cells.items() if cell.row >= row):
                xs[other] += shift
                if other in rects and (other != name or name in flow.gates):
                    rects[other] = rects[other].moved(shift, 0)


def centre_inlet(flow: Flow, xs: dict[str, float], rects: dict[str, Rect]) -> None:
    """The one line into a panel of one column comes in above the middle of the branches that it
    feeds, or of the box that splits into them."""
    first, *others = [name for name in rects if name not in flow.fed] or [""]
    links = [link for link in flow.links if link.source == first]
    is_fork = links[1:] and all(flow.rows.get(link.target) == 1 for link in links)
    if others or flow.shortcuts or not links or flow.boxes[first].form != Form.PORT:
        return
    if not links[1:] and (split := links[0].target) in flow.splits:
        xs[split] = rects[split].centre[0]
    elif not is_fork:
        return
    ends = [xs[link.target] for link in links]
    middle = (min(ends) + max(ends)) / 2
    above = [xs[k.target] for k in links if rects[k.target].left < middle < rects[k.target].right]
    shift = next(iter(above), middle) - xs[first]  # A line near a box would hook into it.
    if abs(shift) > LANE * bool(is_fork):
        xs[first], rects[first] = xs[first] + shift, rects[first].moved(shift, 0)
