"""Asks Graphviz where the boxes and frames go.

It lays out blank rectangles, so the result does not depend on the machine's fonts.
"""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import graphviz

from modelviz.emit.layout import LayoutFailed
from modelviz.emit.plan import Plan
from modelviz.ir.graph import Graph, Node
from modelviz.ir.traverse import ranks
from modelviz.passes.vocabulary import is_backward
from modelviz.views import geometry

_LANE = 20


class Rect(NamedTuple):
    """In points, with y upwards as in Graphviz."""

    left: float
    low: float
    right: float
    high: float

    @classmethod
    def at(cls, x: float, y: float, width: float, height: float) -> "Rect":
        return cls(x - width / 2, y - height / 2, x + width / 2, y + height / 2)

    @property
    def centre(self) -> tuple[float, float]:
        return (self.left + self.right) / 2, (self.low + self.high) / 2


def inches(points: float) -> str:
    return f"{points / 72:.4f}"


def spacing(direction: str) -> dict[str, str]:
    rank_gap = geometry.RANK_GAP * (1.5 if direction == "LR" else 1)
    gaps = {"ranksep": inches(rank_gap), "nodesep": inches(geometry.NODE_GAP)}
    return {"rankdir": direction, "newrank": "true", "labelloc": "t"} | gaps


def skeleton(plan: Plan) -> str:
    """DOT for the layout alone."""
    widths, heights = _made_room(plan)

    def blank(name: str) -> str:
        width, height = plan.sizes[name]
        cell = f'<td width="{width:.0f}" height="{heights.get(name, height):.0f}"></td>'
        return f'<<table border="0" cellspacing="0" cellpadding="0"><tr>{cell}</tr></table>>'

    def fill(dot: graphviz.Digraph, part: Graph) -> None:
        for item in part.items():
            if isinstance(item, Node):
                width, height = plan.sizes[item.id]
                group = f"chain{plan.groups[item.id]}" if item.id in plan.groups else ""
                size = {"width": inches(widths.get(item.id, width)), "height": inches(height)}
                dot.node(plan.names[item.id], group=group, **size)
            else:
                cluster = graphviz.Digraph(plan.names[item.id])
                cluster.attr(label=blank(item.id), margin=str(geometry.FRAME_MARGIN))
                fill(cluster, item)
                dot.subgraph(cluster)

    dot = graphviz.Digraph()
    dot.attr(label=blank(plan.picture.id), splines="none", **spacing(plan.direction))
    dot.attr("node", shape="box", fixedsize="true", label="")
    fill(dot, plan.picture)
    heads = plan.nodes.keys() - {line.target for line in plan.lines if line.weight > 1}
    for line in plan.lines:
        ends = plan.names[line.source], plan.names[line.target]
        weight = line.weight + (line.target in heads)  # A branch stays near where it forks.
        dot.edge(*(ends[::-1] if line.is_loop else ends), weight=str(weight))
    for above, below in _frame_order(plan):
        dot.edge(plan.names[above], plan.names[below], weight="0")
    return dot.source


def _frame_order(plan: Plan) -> Iterator[tuple[str, str]]:
    """Pairs to keep one above the other, so that a path can enter a frame from straight above.

    Whatever starts within the frame goes below the box that the path comes from, and whatever ends
    within it goes above the box that the path goes on to.
    """
    fed, read = ({line[end] for line in plan.lines} for end in (1, 0))
    lines = sorted(plan.lines, key=lambda line: -line.weight)  # The spine before other chains.
    for frame in plan.picture.walk():
        inside = {node.id: node for node in frame.all_nodes()}
        entries = [line for line in lines if line.target in inside]
        if is_backward(frame):  # Part of it may need the labels but not the loss.
            starts = inside.keys() - {line.target for line in entries if line.source in inside}
        else:
            starts = inside.keys() - fed
        main = [line.source for line in entries if line.weight > 1 and line.source not in inside]
        yield from ((above, name) for above in main[:1] for name in inside if name in starts)
        exits = [line for line in lines if line.source in inside and line.target not in inside]
        main = [line.target for line in exits if line.weight > 1]
        yield from ((name, below) for below in main[:1] for name in inside if name not in read)


def _made_room(plan: Plan) -> tuple[dict[str, float], dict[str, float]]:
    """Other widths for boxes and heights for titles, for the layout only.

    The main box at the top of a frame is widened, so that the frame has room for its title beside
    the line that comes in, and for a residual on either side. A dot moves up beside the title.
    """
    widths: dict[str, float] = {}
    heights: dict[str, float] = {}
    rank = ranks(plan.picture)
    for frame in list(plan.picture.walk())[1:] if plan.direction == "TB" else ():
        inside = {node.id for node in frame.all_nodes()}
        first = min(inside, key=lambda name: (plan.groups.get(name, 99), rank[name], name))
        width = max(2 * plan.sizes[frame.id][0] + 4, plan.sizes[first][0])
        own = {node.id for node in frame.nodes}
        if any(line.weight == 1 and {line.source, line.target} <= own for line in plan.lines):
            width = max(width, max(plan.sizes[name][0] for name in inside) + 2 * _LANE)
        widths[first] = max(width, widths.get(first, 0))
        top = [name for name in inside if rank[name] <= rank[first]]
        is_plain = all(node.kind != "stub" for node in frame.nodes)  # Else both sides are needed.
        if top == [first] and first in own and plan.nodes[first].kind == "junction" and is_plain:
            heights[frame.id] = max(plan.sizes[frame.id][1] - 18, 1)
    return widths, heights


def placements(plans: list[Plan], output: bytes) -> Iterator[dict[str, Rect]]:
    """Reads Graphviz's JSON for each plan's skeleton: each node's and graph's rectangle."""
    text, decoder = output.decode(errors="replace"), json.JSONDecoder()
    position = 0
    for plan in plans:
        try:
            layout, position = decoder.raw_decode(text, text.index("{", position))
            yield _rects(plan, layout)
        except (ValueError, KeyError) as error:
            raise LayoutFailed(f"Graphviz wrote a broken layout: {error}") from None


def _rects(plan: Plan, layout: dict[str, Any]) -> dict[str, Rect]:
    placed = {part["name"]: part for part in layout.get("objects", ())}
    placed[plan.names[plan.picture.id]] = layout
    rects = {}
    for name in plan.names:
        found = placed[plan.names[name]]
        if name in plan.nodes:
            x, y = map(float, found["pos"].split(","))
            rects[name] = Rect.at(x, y, *plan.sizes[name])
        else:
            rects[name] = Rect(*map(float, found["bb"].split(",")))
    return rects
