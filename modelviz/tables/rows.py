"""The rows of a summary: each call with its shapes and totals, and repeats taken together.

The rows and their numbers come from the trace, which has even the calls that draw nothing.
The simplified tree, from which the figure is drawn, says what repeats and which values count as
activations. Here `simple` is a part of that tree, and a `frame` is a block that only it has.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from modelviz.ir.facts import OPTIMIZER
from modelviz.ir.graph import Graph, GraphKind, Node, NodeKind, Transform
from modelviz.ir.measure import Flops, flops_of, memory_of, weights_of
from modelviz.ir.traverse import parent_map
from modelviz.passes.equality.find_repeats import Repeats, hoist_constants
from modelviz.passes.pipeline import simplified
from modelviz.passes.records import Block, Group, Item
from modelviz.passes.regroup import holding, rebuilt, wrapped
from modelviz.passes.vocabulary import is_call, is_level, is_transform
from modelviz.tables.copies import Copies
from modelviz.view.options import Options
from modelviz.view.paths import focused


@dataclass(frozen=True)
class Row:
    """One line of a summary. It counts all its copies or rounds, and its children the first."""

    id: str
    name: str
    path: str
    type: str
    kind: str
    repeat: int
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    weights: Mapping[str, int]
    """Elements by parameter name."""
    arrays: tuple[Node, ...]
    """A node for each of its parameters and of its state."""
    state: int
    bytes: int
    flops: Flops
    activation_bytes: int
    is_level: bool
    children: list[Row] = field(default_factory=list)
    ids: tuple[str, ...] = ()
    """The traced subgraphs that it stands for, in all the copies of it and of the rows around it,
    in the order they ran. For a row that is no call, such as a phase, the calls directly in it."""
    members: tuple[str, ...] = ()
    """The traced subgraphs and ops that make it up, in the first copy of the rows around it."""

    @property
    def params(self) -> int:
        return sum(self.weights.values())

    def walk(self, depth: int | None = None) -> Iterator[tuple[int, Row]]:
        """Yields (nesting, row) for this row and those under it, to `depth` levels of modules."""
        todo = [(self, 0, 0)]
        while todo:
            row, nesting, level = todo.pop()
            yield nesting, row
            if depth is None or level < depth:
                todo += [(r, nesting + 1, level + r.is_level) for r in reversed(row.children)]


def top_row(graph: Graph, options: Options) -> Row:
    """The row of the whole model, or of the module in focus."""
    simple, wanted = hoist_constants(simplified(graph)), None
    if options.focus is not None:
        part = focused(simple, options.focus)
        simple, wanted = _framed(simple, part) if part.kind == Group.RANGE else simple, part.id
    repeats = Repeats(simple, {wanted: "open"} if wanted else {}) if options.fold else None
    top = _Rows(graph, repeats).row(graph, simple)
    if wanted:
        top = next(row for _, row in top.walk() if row.id == wanted)
        return replace(top, name=top.path or top.name)
    if [(row.kind, row.is_level, row.repeat) for row in top.children] == [("module", False, 1)]:
        [model] = top.children  # The model is itself a module, so one row serves both.
        top = replace(top, kind=model.kind, type=model.type, children=model.children, ids=model.ids)
    inputs, outputs = (
        tuple(spec for node in graph.nodes if node.kind == kind for spec in node.outputs)
        for kind in (NodeKind.INPUT, NodeKind.OUTPUT)
    )
    name = options.title_for(graph.title)
    return replace(top, name=name, inputs=inputs, outputs=outputs)


def _framed(simple: Block, frame: Block) -> Block:
    """Adds the frame around a container's entries, which has no call to give it a row."""
    first, last = frame.subgraphs[0], frame.subgraphs[-1]
    frame = replace(frame, inputs=first.inputs, outputs=last.outputs)
    parent, taken = parent_map(simple)[first.id].id, {item.id for item in frame.items()}

    def with_frame(part: Block) -> Block:
        rest = [item for item in part.items() if item.id not in taken]
        return holding(part, [*rest, frame]) if part.id == parent else part

    return rebuilt(simple, with_frame)


class _Rows:
    def __init__(self, graph: Graph, repeats: Repeats | None) -> None:
        self._traced, self._repeats = {part.id for part in graph.walk()}, repeats
        self._copies = Copies(graph)

    def row(self, part: Graph, simple: Block | None) -> Row:
        """Returns a subgraph's row and those under it.

        `simple` is the same subgraph, simplified, or None if nothing is left of it.
        """
        ids = self._copies.ids([part] if part.id in self._traced else part.subgraphs)
        row = replace(_measured(part, simple), children=self._rows(part.items(), simple), ids=ids)
        row = replace(row, members=(part.id,)) if part.id in self._traced else row
        is_late = is_transform(part, Transform.BACKWARD, Transform.UPDATE)
        return _weightless(row) if is_late else row

    def _rows(self, items: list[Node | Graph], simple: Block | None) -> list[Row]:
        drawn = {part.id: part for part in simple.subgraphs} if simple else {}
        folds = self._folds(simple) if simple else ()
        frames = [part for part in drawn.values() if part.id not in self._traced]
        frames += [wrapped(copies, "", Group.REPEAT) for copies in folds]
        rows, done = [], 0
        for frame, start, stop in [*_spans(items, frames), (None, len(items), len(items))]:
            for item in items[done:start]:
                if isinstance(item, Graph):
                    rows.append(self.row(item, drawn.get(item.id)))
                elif item.title == Transform.BACKWARD and item.kind == NodeKind.OP:
                    rows.append(self._backward_row(item, simple))
            members, done = items[max(start, done) : stop], max(stop, done)
            if frame and frame.kind == Group.REPEAT:
                rows += self._folded(members, frame)
            elif frame:
                rows.append(self.row(_holding(frame, members), frame))
        return rows

    def _backward_row(self, op: Node, simple: Block | None) -> Row:
        """Returns a phase's row for the one op that is a whole backward pass in an older trace."""
        phase = Block(op.title, id=op.id, kind=GraphKind.TRANSFORM, type=Transform.BACKWARD)
        steps = [step for step in (simple.nodes if simple else ()) if op.id in step.covers]
        return _weightless(_measured(_holding(phase, [op]), holding(phase, steps)))

    def _folds(self, simple: Block) -> Iterator[list[Block]]:
        """Yields the copies in each run of equal neighbours. A call that repeats is a copy by
        itself."""
        items = simple.items()
        for run in self._repeats.runs(items) if self._repeats else ():
            units = [items[i : i + run.period] for i in range(run.start, run.stop, run.period)]
            yield [*map(_as_copy, units)]

    def _folded(self, members: list[Node | Graph], frame: Block) -> list[Row]:
        """One row for all the copies, if they hold any call."""
        parts = [member for member in members if isinstance(member, Graph)]
        if not parts:
            return []
        first, second, last = *frame.subgraphs[:2], frame.subgraphs[-1]
        starts = [copy.order for copy in frame.subgraphs[1:]]
        calls: list[list[Graph]] = [[] for _ in frame.subgraphs]
        named = {copy.id for copy in frame.subgraphs}
        for part in parts:
            if first.kind == Group.REPEAT or part.id in named:
                calls[bisect_right(starts, part.order)].append(part)
        ids = self._copies.ids([part for copy in calls for part in copy])
        self._copies.fold(calls)
        inner = [item for item in members if item.order < second.order]
        children = self._rows(inner if first.kind == Group.REPEAT else parts[0].items(), first)
        whole = replace(_holding(first, members), inputs=parts[0].inputs, outputs=parts[-1].outputs)
        name = first.title if first.title == last.title else f"{first.title} … {last.title}"
        row = _measured(replace(whole, weights={}), frame)
        return [replace(row, name=name, repeat=len(frame.subgraphs), children=children, ids=ids)]


def _as_copy(items: list[Item]) -> Block:
    """Returns the items of one copy as one block, which is named after its first subgraph."""
    named = next((item for item in items if isinstance(item, Block)), Block(""))
    if items[0] is named and not items[1:] and named.kind != GraphKind.TRANSFORM:
        return named
    return replace(wrapped(items, named.title, Group.REPEAT), path=named.path)


def _holding(frame: Block, traced: list[Node | Graph]) -> Block:
    """Returns the frame with these items of the trace in place of its own."""
    nodes: list[Any] = [item for item in traced if isinstance(item, Node)]
    subgraphs: list[Any] = [item for item in traced if isinstance(item, Graph)]
    return replace(frame, nodes=nodes, subgraphs=subgraphs)


def _weightless(row: Row) -> Row:
    """Returns the rows without their weights, which the forward pass has already counted."""
    children = [*map(_weightless, row.children)]
    return replace(row, weights={}, arrays=(), state=0, bytes=0, children=children)


def _spans(items: list[Node | Graph], frames: list[Block]) -> list[tuple[Block, int, int]]:
    """Returns each frame with the start and the stop of the traced items that it lies around."""
    owners = {name: frame for frame in frames for n in frame.all_nodes() for name in n.covers}
    spans: dict[str, tuple[Block, int, int]] = {}
    for index, item in enumerate(items if frames else ()):
        nodes = [item] if isinstance(item, Node) else item.all_nodes()
        if frame := next((owners[node.id] for node in nodes if node.id in owners), None):
            start = spans[frame.id][1] if frame.id in spans else index
            while start and _goes_with_next(items[start - 1]):
                start -= 1
            spans[frame.id] = frame, start, index + 1
    return list(spans.values())


def _goes_with_next(item: Node | Graph) -> bool:
    """Whether an item belongs to the frame after it, as a weight or an optimizer's zeros do."""
    is_weight = item.kind == NodeKind.PARAM and bool(item.order)
    return is_weight or (isinstance(item, Node) and OPTIMIZER in item.facts)


def _measured(part: Graph, simple: Graph | None) -> Row:
    """Returns a subgraph's row with its totals, but without children."""
    params: dict[str, Node] = {}
    state = {k: Node(k, k, NodeKind.STATE, (spec,)) for k, spec in part.unused_state.items()}
    for node in part.all_nodes():
        if node.kind == NodeKind.PARAM and node.outputs:
            params |= dict.fromkeys(node.weights, node)
        elif node.kind == NodeKind.STATE and node.outputs:
            state[node.title] = node if node.sharding else state.get(node.title, node)
    arrays = *params.values(), *state.values()
    return Row(
        id=part.id,
        name=part.title,
        path=part.path,
        type=part.type if is_call(part) else "",
        kind=part.kind,
        repeat=part.repeat,
        inputs=tuple(part.inputs.values()),
        outputs=part.outputs,
        weights=weights_of(part),
        arrays=arrays,
        state=sum(node.output().size for node in state.values()),
        bytes=sum(node.output().nbytes for node in arrays),
        flops=flops_of(part),
        activation_bytes=memory_of(simple) if simple else 0,
        is_level=is_level(part),
        members=tuple(item.id for item in part.items()),
    )
