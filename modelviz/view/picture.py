"""A view's overview as a `Graph`, which is what `Diagram.picture` gives to programs."""

from msgspec.structs import replace

from modelviz.ir.graph import Edge, NodeKind
from modelviz.ir.measure import weights_of
from modelviz.ir.traverse import error_in
from modelviz.passes.records import Block, Step
from modelviz.passes.regroup import holding
from modelviz.view.records import Box, Form, Frame, View


def picture_of(view: View) -> Block:
    """Each box is a node that `covers` traced ones. Each frame is a subgraph, with its `repeat`."""
    overview = view.panels[0]
    edges = dict.fromkeys(Edge(k.source, k.target, loop=k.loop) for k in overview.links)
    return replace(_subgraph(overview.content), id="root", edges=list(edges))


def _subgraph(frame: Frame) -> Block:
    first = frame.uses[0]
    assert isinstance(first, Block)
    items = [_subgraph(i) if isinstance(i, Frame) else _node(i) for i in frame.items]
    weights = {name: size for use in frame.uses for name, size in weights_of(use).items()}
    repeat = frame.copies * first.repeat
    return replace(holding(first, items), id=frame.id, weights=weights, repeat=repeat)


def _node(box: Box) -> Step:
    first = box.uses[0]
    if isinstance(first, Step):
        node = replace(first, id=box.id, covers=box.covers, title=first.title or box.title)
    else:
        kind = next(first.all_nodes()).kind if box.form in (Form.END, Form.TAP) else NodeKind.OP
        node = Step(box.id, first.title or box.title, kind, first.outputs, first.order)
        node.covers, node.error, node.layer = box.covers, error_in(first), first
    is_copy = box.form == Form.STUB and node.kind not in (NodeKind.CONST, NodeKind.STATE)
    uses = [] if is_copy else box.uses
    node.weights = {name: size for use in uses for name, size in weights_of(use).items()}
    return node
