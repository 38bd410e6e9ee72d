"""Tells a scan over a stack of layers from one layer that runs over time."""

from modelviz.ir.graph import NodeKind
from modelviz.passes.records import Block


def mark_layer_scans(graph: Block) -> Block:
    """Sets `is_stack` on each scan that takes one slice of every weight in each round, along
    the first axis of all, or the second.

    The length alone could match by chance, as 128 steps do a width of 128. So one of the weights
    must also have an axis more than its op can use.
    """
    if not (scans := [block for block in graph.walk() if block.repeat > 1]):
        return graph
    params = {n.id: n.output() for n in graph.all_nodes() if n.kind == NodeKind.PARAM}
    uses = [(params[edge.source], edge.target) for edge in graph.edges if edge.source in params]
    for scan in scans:
        steps = {step.id: step for step in scan.all_nodes()}
        used = [(spec.shape, steps[name]) for spec, name in uses if name in steps]
        axes = [{shape[axis : axis + 1] for shape, _ in used} for axis in (0, 1)]
        scan.is_stack = {(scan.repeat,)} in axes and any(
            len(shape) > (len(step.output().shape) if step.title.startswith("conv") else 2)
            for shape, step in used
        )
    return graph
