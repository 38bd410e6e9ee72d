"""What each box and frame of a picture says, as plain text for any emitter."""

import textwrap
from collections import defaultdict
from typing import NamedTuple

from modelviz.ir.graph import Graph, Node
from modelviz.ir.measure import count_text, params_of
from modelviz.ir.specs import Spec
from modelviz.passes.vocabulary import (
    is_backward,
    is_end,
    is_layer,
    is_transform,
    role_of,
)
from modelviz.views.phrases import (
    LONGEST_LINE,
    contents_text,
    joined,
    last_name,
    name_of,
    named_by_weights,
    new_shape,
    settings_text,
    size_text,
)

_LONGEST_TITLE = 40
_SIGNS = {"add": "+", "mul": "×", "sub": "−", "div": "÷", "pow": "^", "power": "^"}
_SIGNS |= {"gt": ">", "lt": "<", "ge": "≥", "le": "≤", "eq": "=", "ne": "≠"}
MARKS = {"added": "+ ", "removed": "− ", "changed": "Δ ", "": ""}


class Label(NamedTuple):
    title: str
    lines: tuple[str, ...] = ()
    role: str = "op"
    """A key of the theme's roles."""
    form: str = "box"
    """box, closed, pill, circle, dot or stub; for a frame, frame, copies, shared or loop;
    for the whole picture, heading."""


def labels(picture: Graph) -> dict[str, Label]:
    """The label of each node and subgraph, and of the picture itself, by id."""
    nodes = {node.id: node for node in picture.all_nodes()}
    entering = defaultdict(list)
    gradients: set[str] = set()
    for edge in picture.edges:
        entering[edge.target].append(edge)

    def specs_into(name: str, loops: bool) -> list[Spec]:
        specs: list[Spec] = []
        for edge in entering[name]:
            source = nodes[edge.source]
            if source.kind == "junction":
                specs += specs_into(source.id, loops)
            elif loops or not edge.loop:
                specs += source.outputs[edge.port :][:1]
        return specs

    found = {name: _node_label(n, specs_into(name, not n.inner)) for name, n in nodes.items()}
    for phase in picture.walk():
        if is_backward(phase):
            found |= {n.id: _gradient_label(n, found[n.id]) for n in phase.all_nodes()}
            gradients |= {part.id for part in phase.walk() if part is not phase}
    found |= {part.id: _frame_label(part) for part in picture.walk()}
    for part in picture.walk():
        if part.id in gradients:
            found[part.id] = found[part.id]._replace(title=f"∇ {name_of(part)[0]}", lines=())
    found[picture.id] = _heading(picture)
    return {name: _shortened(label) for name, label in found.items()}


def _gradient_label(node: Node, label: Label) -> Label:
    """Shapes and sizes are told once, on the way forward."""
    if label.form not in ("box", "closed", "pill") or node.error or node.change:
        return label
    return label._replace(
        title=f"∇ {label.title}", lines=name_of(node.inner)[1:] if node.inner else ()
    )


def _heading(root: Graph) -> Label:
    count = params_of(root)
    kind = root.type if root.type.lower() != root.title.lower() else ""
    size = f"{count_text(count)} parameter{'s' * (count > 1)}" if count else ""
    size = "" if root.change else size  # A diff's notes have both versions' totals.
    remark = textwrap.wrap(root.remark, LONGEST_LINE, max_lines=5)
    return Label(root.title, (joined(kind, size), *root.notes, *remark), form="heading")


def _frame_label(frame: Graph) -> Label:
    form = "shared" if "shared" in frame.notes else "copies" if frame.copies else "frame"
    if is_transform(frame, "scan", "while"):
        form = "loop"
    title, first = name_of(frame)
    detail = [first, size_text(frame), *(() if frame.change else frame.notes)]
    # A frame is twice as wide as its title, to keep the title clear of the line that comes in.
    lines = [joined(*detail)] if len(joined(*detail)) <= 24 else [first, joined(*detail[1:])]
    notes = frame.notes if frame.change else ()
    return Label(MARKS[frame.change] + title, (*lines, *notes), "module", form)


def _node_label(node: Node, given: list[Spec]) -> Label:
    label = _plain_label(node, given)
    if node.error:
        failed = next(n for n in node.inner.all_nodes() if n.error) if node.inner else node
        message = textwrap.wrap(node.error, LONGEST_LINE, max_lines=6)
        inputs = failed.settings.get("inputs") or ", ".join(given)
        kind = node.inner.type if node.inner else ""
        lines = (kind, f"given {inputs}" * bool(inputs), *message, failed.source)
        return Label(f"✗ {label.title if node.inner else node.title}", lines, "error")
    if node.change:
        form = "pill" if label.form == "circle" else label.form
        title = node.title if label.form == "circle" else label.title
        return Label(MARKS[node.change] + title, (*label.lines, *node.notes), label.role, form)
    return label


def _plain_label(node: Node, given: list[Spec]) -> Label:
    if node.kind == "junction":
        return Label("", form="dot")
    if node.kind in ("input", "output"):
        return Label(node.title, (", ".join(dict.fromkeys(node.outputs)),), "data")
    if node.kind in ("stub", "const", "state"):
        return Label(last_name(node.title), (), "data", "stub")
    notes = () if node.change else node.notes
    shape = new_shape(node, given)
    if node.inner:
        return _box_label(node.inner, shape, notes)
    size = count_text(params_of(node)) if node.weights else ""
    if node.kind == "param":
        return Label(joined(last_name(node.title), size, *notes), (), "embedding", "pill")
    role = "random" if node.kind == "random" else role_of(node.title) or "op"
    if node.weights:
        title, what = named_by_weights(node)
        detail = joined(settings_text(node), *(notes or (what, size)))
        return Label(title, (f"{detail} {shape}".strip(),), role)
    if node.title in ("add", "mul") and len(given) > 1:
        return Label(_SIGNS[node.title], (), "data", "circle")
    sign = _SIGNS.get(node.title)
    if sign and "right" in node.settings:
        return Label(f"{sign} {node.settings['right']}", form="pill")
    if sign and "left" in node.settings:
        return Label(f"{node.settings['left']} {sign}", form="pill")
    if "rate" in node.settings:
        return Label(f"{node.title} {settings_text(node)}", (), role, "pill")
    return Label(node.title, (f"{settings_text(node)} {shape}".strip(),), role, "pill")


def _box_label(graph: Graph, shape: str, notes: tuple[str, ...]) -> Label:
    if is_end(graph):
        return Label(graph.title, (f"{len(graph.nodes)} arrays",), "data", "closed")
    title, kind = name_of(graph)
    is_tied = any(note.startswith("tied") for note in notes)
    detail = f"{joined(kind, '' if is_tied else size_text(graph), *notes)} {shape}".strip()
    role = role_of(graph.type) if is_layer(graph) else ""
    if is_transform(graph, "loss", "update"):
        detail = ""
    if role in ("activation", "random") and not (graph.copies or params_of(graph) or notes):
        is_named = title.lower() == graph.type.lower()  # As small as the function would be.
        name = f"{title} {settings_text(graph)}" if is_named else joined(title, kind)
        return Label(name.strip(), (shape,), role, "pill")
    if is_layer(graph) and not graph.copies:
        return Label(title, (detail,), role or "module")
    plain = "op" if graph.type == "ops" else "module"
    return Label(
        title, (detail, "" if is_layer(graph) else contents_text(graph)), role or plain, "closed"
    )


def _shortened(label: Label) -> Label:
    def cut(text: str, most: int) -> str:
        return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-(most // 2) :]}"

    lines = tuple(cut(line, LONGEST_LINE + 20) for line in label.lines if line)
    return label._replace(title=cut(label.title, _LONGEST_TITLE), lines=lines)
