"""The rows of a summary: each call with its shapes and totals, and repeats taken together.

The rows and their numbers come from the trace, which has even the calls that draw nothing.
The picture's view says what repeats, and which values count as activations.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from modelviz.ir.graph import Graph, Node, NodeKind
from modelviz.ir.measure import Flops, flops_of, memory_of, params_of
from modelviz.ir.specs import Spec
from modelviz.ir.traverse import Item, holding, homes
from modelviz.passes.pipeline import simplified
from modelviz.passes.vocabulary import is_call, is_level, is_transform
from modelviz.views.fold import fold
from modelviz.views.paths import focused
from modelviz.views.pipeline import Options
from modelviz.views.ranges import with_frame


@dataclass(frozen=True)
class Row:
    """The numbers are for all its copies or rounds; those of its children are for the first."""

    id: str
    name: str
    path: str
    type: str
    kind: str
    repeat: int
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    params: int
    state: int
    bytes: int
    flops: Flops
    activation_bytes: int
    is_level: bool
    children: list[Row] = field(default_factory=list)

    def walk(self, depth: int | None = None) -> Iterator[tuple[int, Row]]:
        """It and the rows under it, down to `depth` levels of modules, each with its nesting."""
        todo = [(self, 0, 0)]
        while todo:
            row, nesting, level = todo.pop()
            yield nesting, row
            if depth is None or level < depth:
                todo += [(r, nesting + 1, level + r.is_level) for r in reversed(row.children)]


def top_row(graph: Graph, options: Options) -> Row:
    """The row of the whole model, or of the module in focus."""
    view, wanted = simplified(graph), None
    if options.focus is not None:
        part = focused(view, options.focus)
        view, wanted = _framed(view, part) if part.kind == "range" else view, part.id
    if options.fold:
        view = fold(view, apart={wanted: "open"} if wanted else None)
    top = _row(graph, view, {part.id for part in graph.walk()})
    if wanted:
        top = next(row for _, row in top.walk() if row.id == wanted)
        return replace(top, name=top.path or top.name)
    if [(row.kind, row.is_level, row.repeat) for row in top.children] == [("module", False, 1)]:
        [model] = top.children  # The model is itself a module, so one row serves both.
        top = replace(top, kind=model.kind, type=model.type, children=model.children)
    inputs, outputs = (
        tuple(spec for node in graph.nodes if node.kind == kind for spec in node.outputs)
        for kind in (NodeKind.INPUT, NodeKind.OUTPUT)
    )
    name = graph.title if options.title is None else options.title
    return replace(top, name=name, inputs=inputs, outputs=outputs)


def _framed(view: Graph, frame: Graph) -> Graph:
    """Adds the frame around a container's entries, which has no call to give it a row."""
    first, last = frame.subgraphs[0], frame.subgraphs[-1]
    frame = replace(frame, inputs=first.inputs, outputs=last.outputs)
    return with_frame(view, homes(view)[first.id].id, frame)


def _row(part: Graph, view: Graph | None, traced: set[str]) -> Row:
    """`view` is the same part as the picture has it, unless it draws nothing."""
    row = replace(_measured(part, view), children=_rows(part.items(), view, traced))
    return _weightless(row) if is_transform(part, "backward", "update") else row


def _weightless(row: Row) -> Row:
    """Weights are told once, on the way forward."""
    return replace(row, params=0, state=0, bytes=0, children=[*map(_weightless, row.children)])


def _rows(items: list[Item], view: Graph | None, traced: set[str]) -> list[Row]:
    drawn = {part.id: part for part in view.subgraphs} if view else {}
    frames = [part for part in drawn.values() if part.copies or part.id not in traced]
    rows, done = [], 0
    for frame, start, stop in [*_spans(items, frames), (None, len(items), len(items))]:
        parts = [item for item in items[done:start] if isinstance(item, Graph)]
        rows += [_row(part, drawn.get(part.id), traced) for part in parts]
        members, done = items[max(start, done) : stop], max(stop, done)
        if frame and frame.copies:
            rows += _folded(members, frame, traced)
        elif frame:
            rows.append(_row(holding(frame, members), frame, traced))
    return rows


def _spans(items: list[Item], frames: list[Graph]) -> list[tuple[Graph, int, int]]:
    """Which of the traced items each frame that the view added lies around."""
    owners = {name: frame for frame in frames for n in frame.all_nodes() for name in n.covers}
    spans: dict[str, tuple[Graph, int, int]] = {}
    for index, item in enumerate(items if frames else ()):
        nodes = [item] if isinstance(item, Node) else item.all_nodes()
        if frame := next((owners[node.id] for node in nodes if node.id in owners), None):
            start = spans[frame.id][1] if frame.id in spans else index
            while start and items[start - 1].kind == NodeKind.PARAM and items[start - 1].order:
                start -= 1
            spans[frame.id] = frame, start, index + 1
    return list(spans.values())


def _folded(members: list[Item], frame: Graph, traced: set[str]) -> list[Row]:
    """One row for all the copies, if they hold any call."""
    parts = [member for member in members if isinstance(member, Graph)]
    if not parts:
        return []
    first, last = frame.copies[0], frame.copies[-1]
    if frame.kind == "repeat":
        children = _rows(
            [item for item in members if item.order < frame.copies[1].order], frame, traced
        )
    else:
        children = _rows(parts[0].items(), frame, traced)
    whole = replace(holding(frame, members), repeat=1, weights={})
    whole.inputs, whole.outputs = parts[0].inputs, parts[-1].outputs
    name = first.title if first.title == last.title else f"{first.title} … {last.title}"
    return [replace(_measured(whole, frame), name=name, repeat=frame.repeat, children=children)]


def _measured(part: Graph, view: Graph | None) -> Row:
    params: dict[str, Spec] = {}
    state = dict(part.unused_state)
    for node in part.all_nodes():
        if node.kind == NodeKind.PARAM and node.outputs:
            params |= dict.fromkeys(node.weights, node.outputs[0])
        elif node.kind == NodeKind.STATE and node.outputs:
            state.setdefault(node.title, node.outputs[0])
    return Row(
        id=part.id,
        name=part.title,
        path=part.path,
        type=part.type if is_call(part) else "",
        kind=part.kind,
        repeat=part.repeat,
        inputs=tuple(part.inputs.values()),
        outputs=part.outputs,
        params=params_of(part),
        state=sum(spec.size for spec in state.values()),
        bytes=sum(spec.nbytes for spec in (*params.values(), *state.values())),
        flops=flops_of(part),
        activation_bytes=memory_of(view) if view else 0,
        is_level=is_level(part),
    )
