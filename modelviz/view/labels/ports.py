"""What a panel says where a line enters or leaves it."""

from collections.abc import Set
from itertools import pairwise
from math import prod

from msgspec.structs import replace

from modelviz.ir.graph import GraphKind
from modelviz.ir.specs import NO_SPEC, Spec
from modelviz.passes.idioms.balancing_loss import BALANCING_LOSS
from modelviz.passes.idioms.total import total_name
from modelviz.passes.matching.units import IMAGE_RANK
from modelviz.passes.records import Block, Group, Item, Role, Step, idiom_of
from modelviz.passes.vocabulary import is_end
from modelviz.view.building.wiring import Port
from modelviz.view.edits.ports import edited_port
from modelviz.view.kinds import attends
from modelviz.view.labels.facts import role_of_block
from modelviz.view.labels.optional import some_uses_note
from modelviz.view.labels.phrases import LONGEST_TITLE, cut, shape_text
from modelviz.view.labels.short_titles import short_title
from modelviz.view.labels.stand_ins import CONTEXT, is_mask, says_its_purpose
from modelviz.view.outline import Outline
from modelviz.view.records import Box, Form
from modelviz.view.slots import Slot

_KEYS_AND_VALUES = (["k", "v"], ["key", "value"], ["keys", "values"])
"""The arguments of an attention that are often given one tensor."""


def port_box(port: Port, ports: list[Port], top: Slot, contexts: Set[str]) -> Box:
    """`top` is the slot that the panel shows. It gives a shape only if all its uses agree.

    `contexts` are the traced nodes that the overview calls so."""
    having = replace(top, uses=port.uses) if port.uses else top  # It is named after those.
    title = cut(_joined_count(port, having) or _name(port, ports, having), LONGEST_TITLE)
    box = Box(port.id, title, (), Role.DATA, Form.PORT, result=port.spec)
    box.covers = tuple(name for n in port.outside for name in top.outline.steps[n].covers)
    shapes = {tuple(use.inputs.values()) for use in top.uses if isinstance(use, Block)}
    if port.is_inlet and len(shapes) == 1 and (shapes != {()} or not top.uses[1:]):
        [own] = shapes  # A reshape or a broadcast on the way in is not drawn.
        alike = [spec for spec in own if spec.size == port.spec.size and port.spec not in own]
        others = {other.spec for other in ports if other.is_inlet}
        spread = (spec for spec in own if spec not in others and _is_spread(port.spec, spec))
        alike = alike or [*spread] * (port.spec not in own)
        box.shape = shape_text(alike[0] if len(set(alike)) == 1 else port.spec)
    if port.uses:
        box.title, box.shape = title or "mask or bias", ""
        box.lines = (f"({some_uses_note(port.uses, top)})",)
    elif not (title or top.uses[1:]) and _is_one_of_many(port, ports):
        box.title, box.shape = shape_text(port.spec) * top.outline.wishes.prints.shapes, ""
    elif title not in ("", CONTEXT) and _is_always_from(contexts, port, top):
        box.lines = (f"({CONTEXT})",)
    return edited_port(box, top.outline.wishes.edited.ports)


def _is_spread(source: Spec, argument: Spec) -> bool:
    """Whether a broadcast along leading axes makes the one of the other."""
    own = source.shape[source.shape[:1] == (1,) :]
    return bool(own) and argument.shape[-len(own) :] == own and argument.dtype == source.dtype


def as_given(port: Port, ports: list[Port], top: Slot) -> Port:
    """The port, with the shape of the argument that a reshape with no box makes of it; or that is
    all its rounds stacked, if it comes from a scan beside the block. It may instead be the last
    round's, if an argument is left for that."""
    outline, block = top.outline, top.first
    if not (port.is_inlet and isinstance(block, Block)):
        return port
    around = outline.blocks_around(outline.steps[port.outside[0]])
    loops = (loop for loop in around if loop.repeat > 1)
    rounds = prod(
        loop.repeat for loop in loops if outline.span(block).start not in outline.span(loop)
    )
    size, inlets = rounds * port.spec.size, [other.spec for other in ports if other.is_inlet]
    if sum(spec.size == size for spec in inlets) > (rounds == 1):
        return port
    if rounds > 1 and not block.inputs:
        return replace(port, spec=_as_read(port, rounds, outline))
    arguments = [*block.inputs.values()]
    stacked = {spec for spec in arguments if spec.size == size}
    is_stacked = len(stacked) == 1 and inlets.count(port.spec) > arguments.count(port.spec)
    return replace(port, spec=stacked.pop()) if is_stacked else port


def _as_read(port: Port, rounds: int, outline: Outline) -> Spec:
    """The results of a scan's rounds, in the order of axes that a layer which reads them keeps."""
    *batch, width = port.spec.shape or (1,)
    steps = (outline.steps[number] for number in port.inside)
    for layer in (step for step in steps if (idiom := idiom_of(step)) and idiom.name == "Linear"):
        if sorted(rows := layer.output().shape[:-1]) in (sorted(batch), sorted([*batch, rounds])):
            return Spec((*rows, width), port.spec.dtype)
    return NO_SPEC


def _is_always_from(nodes: Set[str], port: Port, top: Slot) -> bool:
    """Whether all uses of the panel get the same value there, from these traced nodes."""
    source = port.outside[0]
    if not port.is_inlet or port.outside[1:] or nodes.isdisjoint(top.outline.steps[source].covers):
        return False
    return all(source in _other_ends(port, top, use) for use in top.uses[1:])


def _is_one_of_many(port: Port, ports: list[Port]) -> bool:
    """Whether only its shape can tell it from the others on its side, as in a feature pyramid."""
    specs = [other.spec for other in ports if other.is_inlet == port.is_inlet]
    return len(specs) > 1 == specs.count(port.spec)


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
    others = [other for other in ports if other.is_inlet == port.is_inlet]
    block = top.first
    assert isinstance(block, Block)
    if not others[1:]:
        return ""
    if _brings_mask_and_bias(port, top):
        return "mask or bias"
    names = [name for name, spec in block.inputs.items() if spec == port.spec]
    names = names or _arguments_cut_from(port, others, block) or _arguments_around(port, top)
    has_own_shape = [other.spec for other in others].count(port.spec) == 1
    is_clear = len(names) == 1 and has_own_shape and not _is_padding(port, top)
    if is_clear and not names[0][-1].isdigit() and (port.is_inlet or port.is_sum):
        return _argument(names[0], block)  # With its residuals added, it keeps its name.
    is_one_value = port.is_inlet and has_own_shape
    if (
        is_one_value
        and attends(block)
        and [name.lower().strip("_") for name in names] in _KEYS_AND_VALUES
    ):
        return ", ".join(names)
    main = others[0] if port.is_inlet else max(others, key=lambda other: other.inside[-1])
    is_main = port is main and bool(top.uses[1:]) and not port.uses
    return _name_from_outside(port, top, is_main) or _discrete_argument(port, others, block)


def _brings_mask_and_bias(port: Port, top: Slot) -> bool:
    """Whether it enters an attention in the panel of that, and its argument's name would leave
    out a learned bias."""
    outline = top.outline
    if not (_enters_attention(port, outline) and attends(top.first)):
        return False
    ends = {number for use in top.uses for number in _other_ends(port, top, use)}
    has_bias = any(outline.steps[n].weights and _is_bias(n, outline) for n in ends)
    return has_bias and any(outline.steps[n].output().is_discrete for n in ends)


def _is_padding(port: Port, top: Slot) -> bool:
    """Whether it is tokens that only tell attentions of padding. An argument of their shape is
    then more likely the positions."""
    return port.spec.dtype != "bool" and _masks(port, top.outline)


def _masks(port: Port, outline: Outline) -> bool:
    return _enters_attention(port, outline) and all(is_mask(n, outline) for n in port.outside)


def _enters_attention(port: Port, outline: Outline) -> bool:
    return port.is_inlet and all(attends(outline.steps[n]) for n in port.inside)


def _arguments_cut_from(port: Port, inlets: list[Port], block: Block) -> list[str]:
    """Those that have the shape of one row of what enters, and of no other inlet."""
    shape, taken = port.spec.shape, {other.spec for other in inlets}
    rows = {shape[:axis] + shape[axis + 1 :] for axis in range(len(shape)) if shape[axis] > 1}
    return [
        name
        for name, spec in block.inputs.items()
        if spec not in taken and "." not in name
        if port.is_inlet and spec.shape in rows and spec.dtype == port.spec.dtype
    ]


def _arguments_around(port: Port, top: Slot) -> list[str]:
    """For an idiom that is no call, those of the call around it that have the port's shape, if its
    value comes from outside that."""
    outline, first = top.outline, top.first
    if not port.is_inlet or first.kind != Group.IDIOM:
        return []
    around = outline.blocks_around(outline.steps[outline.span(first).start])
    holders = (b for b in around if b.inputs and len(outline.span(b)) > len(outline.span(first)))
    call = next(holders, None)
    if not call or any(number in outline.span(call) for number in port.outside):
        return []
    return [name for name, spec in call.inputs.items() if spec == port.spec]


def _discrete_argument(port: Port, inlets: list[Port], block: Block) -> str:
    """A block's one argument of integers or truth values, if this is the one line for such."""
    names = [name for name, spec in block.inputs.items() if spec.is_discrete]
    lines = [other for other in inlets if other.is_inlet and other.spec.is_discrete]
    return _argument(names[0], block) if len(names) == 1 and lines == [port] else ""


def _name_from_outside(port: Port, top: Slot, is_main: bool) -> str:
    """What holds of its other end in every use. The main line needs one tensor for them all."""
    outline, ends = top.outline, [top.outline.steps[number] for number in port.outside]
    if all((idiom := idiom_of(end)) and idiom.name == BALANCING_LOSS for end in ends):
        return BALANCING_LOSS
    rows = [{*port.outside}, *(_other_ends(port, top, use) for use in top.uses[1:])]
    if not port.is_inlet and len(ends) == 1 and (total := total_name(ends[0])):
        return f"to the {total}" * all(port.outside[0] in row for row in rows)
    if is_main and not (port.is_inlet and all(port.outside[0] in row for row in rows)):
        return ""
    masks = _masks(port, outline)
    is_layer = port.is_inlet and top.uses[1:] and (ends[0].layer or is_end(ends[0]))
    if is_layer or all(map(is_end, ends)):
        titles = [_seen_as(top.first, end, outline) for end in ends]
        for use, row in zip(top.uses, rows, strict=True):
            found = {_seen_as(use, outline.steps[number], outline) for number in row}
            titles = [title for title in titles if title in found]
        if titles and (len(titles) == len(ends) or not port.is_inlet):  # Else it brings more.
            title = ", ".join(dict.fromkeys(titles))
            return title + " (mask)" * (masks and not says_its_purpose(title))
    if masks:
        return "mask or bias" if any(_is_bias(n, outline) for row in rows for n in row) else "mask"
    return "skip" * _is_skip(port, top)


def _is_bias(number: int, outline: Outline) -> bool:
    """Whether it is floats that only attentions read, with no projection between."""
    readers = (outline.steps[reader] for reader, _ in outline.leaving[number])
    is_direct = all(attends(reader) and not reader.weights for reader in readers)
    return is_direct and not outline.steps[number].output().is_discrete


def _argument(name: str, block: Block) -> str:
    """Its last key; but `masks.pair` in whole, after an `activations.pair`."""
    field = _field_of(name)
    first = next((other for other in block.inputs if _field_of(other) == field), name)
    return field if first.rpartition(field)[0] == name.rpartition(field)[0] else name


def _field_of(name: str) -> str:
    """The last key in `batch.history`, or the container of `states.0`."""
    return next((part for part in reversed(name.split(".")) if not part.isdigit()), name)


def _other_ends(port: Port, top: Slot, use: Item) -> set[int]:
    """The steps outside another use that meet it where the port meets the first. If it has other
    steps than that, all that meet it."""
    outline, first, span = top.outline, top.outline.span(top.first), top.outline.span(use)
    edges = outline.entering if port.is_inlet else outline.leaving
    own = [span[n - first.start] for n in port.inside] if len(span) == len(first) else span
    return {end for number in own for end, _ in edges[number] if end not in span}


def _is_skip(port: Port, top: Slot) -> bool:
    """Whether a block of convolutions gets it as an image or only concatenates it, and its source
    has led on to that block."""
    outline, block, source = top.outline, top.first, port.outside[0]
    assert isinstance(block, Block)
    is_joined = all(outline.steps[n].title == "concat" for n in port.inside)
    is_given = port.is_inlet and (is_joined or len(port.spec.shape) >= IMAGE_RANK)
    if not (is_given and top.uses[1:] and role_of_block(block, outline) == Role.CONV):
        return False
    is_own = source not in _other_ends(port, top, top.uses[1])
    return is_own and any(end < outline.span(block).start for end, _ in outline.leaving[source])


def _seen_as(block: Item, step: Step, outline: Outline) -> str:
    """The name of the outermost module that ends with the step and does not hold the block: an
    encoder, rather than its last norm. If there is none, the step's or its container's."""
    if is_end(step):
        return _field_of(short_title(step, outline))
    stop = outline.span(step).stop
    is_cut = step.part and not step.weights and (idiom := idiom_of(step)) and idiom.role == Role.OP
    if is_cut and len(given := outline.entering[stop - 1]) == 1:
        return "part of " + _seen_as(block, outline.steps[given[0][0]], outline)
    for module in reversed(outline.blocks_around(step)):
        span = outline.span(module) if module.kind == GraphKind.MODULE else range(0)
        if span.stop == stop and outline.span(block).start not in span:
            return short_title(module, outline)
    return short_title(step, outline)
