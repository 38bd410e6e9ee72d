"""Tells a scan over a stack of layers from one layer that runs over time, either way."""

from collections import defaultdict

from modelviz.ir.facts import REVERSE
from modelviz.ir.graph import Graph, Node, NodeKind
from modelviz.passes.records import Block, Step


def mark_layer_scans(graph: Block, traced: Graph) -> Block:
    """Sets `is_stack` on each scan that takes one slice of every weight in each round, along
    the first axis of all, or the second.

    The length alone could match by chance, as 128 steps do a width of 128. So one of the weights
    must also have an axis more than its op can use.
    """
    if not (scans := [block for block in graph.walk() if block.repeat > 1]):
        return graph
    params = {n.id: n.output() for n in graph.all_nodes() if n.kind == NodeKind.PARAM}
    uses = [(params[edge.source], edge.target) for edge in graph.edges if edge.source in params]
    backwards = {g.id for g in traced.walk() if any(map(_is_reversed, g.nodes))}
    for scan in scans:
        scan.runs_backwards = scan.id in backwards
        steps = {step.id: step for step in scan.all_nodes()}
        used = [(spec.shape, steps[name]) for spec, name in uses if name in steps]
        first, second = (
            {s[axis : axis + 1] for s, _ in used} == {(scan.repeat,)} for axis in (0, 1)
        )
        is_sliced = first or (second and _gets_slices(used, scan.repeat, traced))
        scan.is_stack = is_sliced and any(
            len(shape) > (len(step.output().shape) if step.title.startswith("conv") else 2)
            for shape, step in used
        )
    return graph


def _is_reversed(node: Node) -> bool:
    return node.title == "carry" and REVERSE in node.facts


def _gets_slices(used: list[tuple[tuple[int, ...], Step]], rounds: int, traced: Graph) -> bool:
    """Whether each of these steps that multiplies gets its weight without the second axis, or with
    that moved to the front for the scan. Such an axis is often of heads, and fits by chance."""
    nodes, given = {node.id: node for node in traced.all_nodes()}, defaultdict(set)
    for edge in traced.all_edges():
        given[edge.target].add(nodes[edge.source].output(edge.port).shape)
    for (first, _, *rest), step in used:
        forms = {(first, *rest), (rounds, first, *rest)}
        if step.flops and all(forms.isdisjoint(given[name]) for name in step.covers):
            return False
    return True
