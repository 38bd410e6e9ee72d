"""What a sweep asks of a diagram."""

from collections import defaultdict
from collections.abc import Iterator
from xml.etree import ElementTree

from modelviz import Diagram
from modelviz.ir.graph import Graph
from modelviz.ir.measure import params_of
from modelviz.ir.traverse import reach, successors
from modelviz.passes.records import Role
from modelviz.view.page import PAGES
from modelviz.view.records import Form

_NOT_STEPS = (Form.END, Form.PORT, Form.STUB)


def faults(diagram: Diagram, params: int) -> Iterator[tuple[str, str]]:
    """Each check that fails, and how. `params` is the framework's own count."""
    box = ElementTree.fromstring(diagram.to_svg()).attrib["viewBox"]
    width, height = map(float, box.split()[2:])
    if width > PAGES["paper"].width or height > PAGES["paper"].height:
        yield "fits", f"{width:.0f}×{height:.0f} pt"
    for where, graph in (("trace", diagram.graph), ("picture", diagram.picture)):
        if params_of(graph) != params:
            yield "parameters", f"{params_of(graph)} parameters in the {where}, not {params}"
        for name in _stranded_inputs(graph, is_picture=where == "picture"):
            yield "inputs", f"{name} reaches no output in the {where}"


def _stranded_inputs(graph: Graph, is_picture: bool) -> list[str]:
    after, nodes = successors(graph.all_edges()), {node.id: node for node in graph.all_nodes()}
    if is_picture:  # A box leads to its stand-ins.
        twins = defaultdict(list)
        for node in nodes.values():
            twins[tuple(node.covers)].append(node.id)
        for node in nodes.values():
            after[node.id] += twins[tuple(node.covers)]
    outputs = {id for id, node in nodes.items() if node.kind == "output"}
    used = {edge.source for edge in graph.all_edges() if nodes[edge.source].kind == "input"}
    return sorted(nodes[id].title for id in used if outputs.isdisjoint(reach([id], after)))


def bare_share(diagram: Diagram) -> float:
    """Of the figure's boxes, but for its inputs and outputs, the share that are only an op."""
    boxes = [box for box in diagram._view.boxes() if box.form not in _NOT_STEPS]
    bare = [box for box in boxes if box.role == Role.OP and box.form in (Form.PILL, Form.BOX)]
    return len(bare) / max(len(boxes), 1)
