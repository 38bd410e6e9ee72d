"""Puts back into a scan the work on weights alone that JAX moves out of it for a gradient.

That work keeps the names of its modules, so a cell would be drawn twice: once with its weights
in front of the loop, and once without them inside.
"""

from dataclasses import replace

from modelviz.ir.graph import Graph, NodeKind, Transform
from modelviz.ir.traverse import of_kind, reach, successors
from modelviz.passes.vocabulary import backward_nodes, is_backward, is_call, is_transform


def with_hoisted_sunk(graph: Graph) -> Graph:
    """A copy in which each such module is one with its namesake in the scan."""
    if not (late := backward_nodes(graph)) or not _cells(graph):
        return graph
    root = _copied(graph)
    after, cells = successors(root.all_edges()), _cells(root)
    inputs = of_kind(root.all_nodes(), NodeKind.INPUT, NodeKind.RANDOM)
    live = reach((node.id for node in inputs), after)
    todo = [root]
    for part in todo:
        for outer in [*part.subgraphs]:
            own = {node.id for node in outer.all_nodes()}
            cell = cells.get((outer.path, outer.type)) if is_call(outer) else None
            readers = {reader for name in own for reader in after[name]} - own - late
            is_fixed = live.isdisjoint(own) and not any(op.flops for op in outer.all_nodes())
            if cell and is_fixed and readers and readers <= {op.id for op in cell.all_nodes()}:
                part.subgraphs = [other for other in part.subgraphs if other is not outer]
                _merge(outer, cell)
            elif not is_transform(outer, Transform.SCAN, Transform.BACKWARD):
                todo.append(outer)
    return root


def _cells(root: Graph) -> dict[tuple[str, str], Graph]:
    """By path and class, the modules in the scans of the forward pass."""
    late = {part.id for outer in root.walk() if is_backward(outer) for part in outer.walk()}
    scans = (p for p in root.walk() if is_transform(p, Transform.SCAN) and p.id not in late)
    inner = (part for scan in scans for part in scan.walk() if is_call(part))
    return {(part.path, part.type): part for part in inner}


def _merge(outer: Graph, cell: Graph) -> None:
    cell.nodes, cell.edges = outer.nodes + cell.nodes, outer.edges + cell.edges
    known = {(part.path, part.type): part for part in cell.subgraphs}
    for part in outer.subgraphs:
        if twin := known.get((part.path, part.type)):
            _merge(part, twin)
        else:
            cell.subgraphs.append(part)


def _copied(part: Graph) -> Graph:
    return replace(part, subgraphs=[*map(_copied, part.subgraphs)])
