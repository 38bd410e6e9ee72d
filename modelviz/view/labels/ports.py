"""What a panel says where a line enters or leaves it."""

from itertools import pairwise

from modelviz.ir.graph import GraphKind
from modelviz.ir.specs import NO_SPEC
from modelviz.passes.idioms.balancing_loss import BALANCING_LOSS
from modelviz.passes.records import Block, Item, Role, Step, idiom_of
from modelviz.passes.vocabulary import is_end
from modelviz.view.building.wiring import Port
from modelviz.view.edits.ports import edited_port
from modelviz.view.labels.facts import role_of_block
from modelviz.view.labels.phrases import LONGEST_TITLE, cut, shape_text
from modelviz.view.labels.texts import short_title
from modelviz.view.outline import Outline
from modelviz.view.records import Box, Form
from modelviz.view.slots import Slot


def port_box(port: Port, ports: list[Port], top: Slot) -> Box:
    """`top` is the slot that the panel shows. It gives a shape only if all its uses agree."""
    title = cut(_joined_count(port, top) or _name(port, ports, top), LONGEST_TITLE)
    box = Box(port.id, title, (), Role.DATA, Form.PORT, result=port.spec)
    box.covers = tuple(name for n in port.outside for name in top.outline.steps[n].covers)
    shapes = {tuple(use.inputs.values()) for use in top.uses if isinstance(use, Block)}
    if port.is_inlet and len(shapes) == 1 and (shapes != {()} or not top.uses[1:]):
        [own] = shapes  # A reshape on the way in is not drawn.
        alike = [spec for spec in own if spec.size == port.spec.size and port.spec not in own]
        box.shape = shape_text(alike[0] if len(set(alike)) == 1 else port.spec)
    return edited_port(box, top.outline.wishes.edited.ports)


def _joined_count(port: Port, top: Slot) -> str:
    """As in "3 tensors", if it is one line for all that a block starts by concatenating."""
    outline = top.outline
    starts = [outline.span(use).start for use in top.uses]
    sources = [{source for source, _ in outline.entering[start]} for start in starts]
    if outline.steps[starts[0]].title != "concat" or sources[0] != set(port.outside):
        return ""
    least, most = min(map(len, sources)), max(map(len, sources))
    if least < most and any(first < second for first, second in pairwise(sources)):
        return f"all earlier outputs, up to {most}"
    return f"{f'{least} to ' * (least < most)}{most} tensors" * (most > 1)


def _name(port: Port, ports: list[Port], top: Slot) -> str:
    """One of several has the name of its argument, or of what is at its other end."""
    others = [other for other in ports if other.is_inlet == port.is_inlet and not other.is_saved]
    outline, block = top.outline, top.first
    assert isinstance(block, Block)
    if port.is_saved:
        return "backward"
    if not others[1:]:
        return ""
    names = [name for name, spec in block.inputs.items() if spec == port.spec]
    is_clear = len(names) == 1 and [other.spec for other in others].count(port.spec) == 1
    if is_clear and not names[0][-1].isdigit() and (port.is_inlet or port.is_sum):
        return names[0].partition(".")[0]  # An argument with its residuals added keeps its name.
    ends = [outline.steps[number] for number in port.outside]
    if (port is not others[0] or not top.uses[1:]) and all(map(is_end, ends)):
        if all({*map(_holder, ends)} <= {*map(_holder, _ends(use, top))} for use in top.uses):
            return ", ".join(dict.fromkeys(short_title(e, outline).partition(".")[0] for e in ends))
        return "mask" * (port.spec.dtype == "bool")
    idiom, *other_idioms = {*map(idiom_of, ends)}
    if not (port.is_inlet or other_idioms) and idiom and idiom.name == BALANCING_LOSS:
        return idiom.name
    edges = outline.leaving[port.outside[0]]
    readers = {n for n, edge in edges if port.spec in (ends[0].output(edge.port), NO_SPEC)}
    is_told = port.is_inlet and top.uses[1:] and (ends[0].layer or is_end(ends[0]))
    if port is others[0]:  # The data is named only if every use gets the same.
        is_told = is_told and all(not readers.isdisjoint(outline.span(use)) for use in top.uses)
    titles = dict.fromkeys(_seen_as(block, end, outline) for end in ends if is_told)
    for use in top.uses[1:] if titles else ():
        givers = _givers(use, top, readers)
        titles = {title: None for title in titles if title in givers}
    if titles:
        return ", ".join(titles)
    is_joined = all(outline.steps[n].title == "concat" for n in readers if n in outline.span(block))
    return "skip" * bool(
        port.is_inlet
        and port is not others[0]
        and is_joined
        and top.uses[1:]
        and role_of_block(block, outline) == Role.CONV
    )


def _givers(use: Item, top: Slot, readers: set[int]) -> set[str]:
    """What the steps are called that it reads where the first use has these `readers`."""
    outline, first, span = top.outline, top.outline.span(top.first), top.outline.span(use)
    own = [
        n
        for n, twin in zip(span, first, strict=False)
        if twin in readers or len(span) != len(first)
    ]
    sources = {s for n in own for s, _ in outline.entering[n] if s not in span}
    return {_seen_as(use, outline.steps[number], outline) for number in sources}


def _seen_as(block: Item, step: Step, outline: Outline) -> str:
    """The name of the outermost module that ends with the step and does not hold the block: an
    encoder, rather than its last norm. If there is none, the step's."""
    stop = outline.span(step).stop
    for module in reversed(outline.blocks_around(step)):
        span = outline.span(module) if module.kind == GraphKind.MODULE else range(0)
        if span.stop == stop and outline.span(block).start not in span:
            return short_title(module, outline)
    return short_title(step, outline)


def _holder(end: Step) -> str:
    return end.title.partition(".")[0]


def _ends(use: Item, top: Slot) -> list[Step]:
    """The inputs that it reads, and the outputs that it gives."""
    outline = top.outline
    pairs = (p for n in outline.span(use) for p in (*outline.entering[n], *outline.leaving[n]))
    return [step for number, _ in pairs if is_end(step := outline.steps[number])]
