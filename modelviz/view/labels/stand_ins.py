"""What a stand-in is called, and the box that it stands for."""

import re
from collections import Counter
from collections.abc import Iterator

from modelviz.ir.graph import Edge
from modelviz.ir.measure import weights_of
from modelviz.ir.specs import Spec
from modelviz.ir.traverse import successors
from modelviz.passes.idioms.attention_block import CROSS_ATTENTION
from modelviz.passes.records import Block, Group, Item, Role, Step, idiom_of
from modelviz.passes.regroup import depth_first
from modelviz.view.kinds import attends
from modelviz.view.labels.names import is_numbered
from modelviz.view.labels.short_titles import short_title
from modelviz.view.outline import Outline
from modelviz.view.records import Box, Form, Link, Panel

_FEW_FIELDS, _FEW_OUTPUTS = 2, 3
CONTEXT = "context"
"""The field's word for what cross-attention attends to."""
_SHORT_NAME = len(CONTEXT)
"""In characters. A stand-in with more is much wider than one with initials."""
_LONG_NAME = 12
"""A shorter name is worth its room, since initials are a riddle."""
_MOST_INITIALS = 4
"""More capitals are as wide as a short word, and say less."""
_NORMS = ("BN", "GN", "IN", "LN")
"""These initials mean something else in a figure."""
_OFTEN = 4
"""So many stand-ins with one long name would crowd the boxes that they feed."""


def abbreviate(
    standing_for: dict[Box, list[Box]],
    boxes: dict[str, Box],
    arguments: dict[str, str],
    edges: list[Edge],
) -> None:
    """The stand-ins for `time_embedding` say "temb", and its own box "time_embedding (temb)", if
    `arguments` has that short name for it and none of the panel's `boxes` has the same. Failing
    that, initials serve where stand-ins are many, or two boxes have one title."""
    titles = Counter(box.title for box in boxes.values())
    arguments = arguments | {box.id: CONTEXT for box in _contexts([*standing_for], boxes, edges)}

    def short_name(box: Box, count: int) -> str:
        argument, is_needed = arguments[box.id], count >= _OFTEN or titles[box.title] > 1
        is_vague = len(box.title) > _SHORT_NAME or titles[box.title] > 1 or _is_unnamed(box)
        if 1 < len(argument) <= _SHORT_NAME and is_vague and argument not in titles:
            return argument * (is_needed or box.form != Form.END)
        initials = "".join(word[0] for word in re.findall(r"[^\W_]+", box.title)).upper()
        is_long = len(box.title) > _LONG_NAME or titles[box.title] > 1
        is_long &= initials not in _NORMS
        return initials * (is_needed and is_long and len(initials) <= _MOST_INITIALS)

    names = {
        source: short_name(source, len(stubs))
        for source, stubs in standing_for.items()
        if all(stub.title == source.title for stub in stubs)
    }
    for source, short in names.items():
        is_free = short not in titles and not source.touch.name
        if short[1:] and [*names.values()].count(short) == 1 and is_free:
            source.title += f" ({short})" * (not source.title.endswith(f"_{short}"))
            for stub in standing_for[source]:
                stub.title = short


def contexts_in(overview: Panel) -> frozenset[str]:
    """The traced nodes that its stand-ins call the context."""
    stubs = (box for box in overview.content.boxes() if box.form == Form.STUB)
    return frozenset(name for box in stubs if box.title == CONTEXT for name in box.covers)


def _is_unnamed(box: Box) -> bool:
    """Whether its title only says what it is, as "MLP" does."""
    idiom = idiom_of(box.uses[0]) if box.uses else None
    return bool(idiom and idiom.name == box.title)


def _contexts(sources: list[Box], boxes: dict[str, Box], edges: list[Edge]) -> Iterator[Box]:
    """Those that only cross-attentions read, and that have not the shape of their queries."""
    items = depth_first([use for box in boxes.values() for use in box.uses if sources])
    crossing = [item for item in items if (i := idiom_of(item)) and i.name == CROSS_ATTENTION]
    after = successors(edges if crossing else ())
    for source in sources if crossing else ():
        readers = {reader for name in source.covers for reader in after[name]}
        others = depth_first([item for item in crossing if source.result not in item.outputs])
        if not readers.difference(
            source.covers, *(i.covers for i in others if isinstance(i, Step))
        ):
            yield source


def say_purpose(
    stub: Box, link: Link, fan: list[Link], boxes: dict[str, Box], outline: Outline
) -> None:
    """Adds it to the stand-in: "table (gate)", but "gate of norm1" for an adaptive norm, whose
    own result would otherwise seem to be the gate. Two gates in its source's `fan` get numbers."""
    source, purpose = boxes[link.source], _purpose(link, boxes, outline)
    if purpose == "gate":
        gates = [*dict.fromkeys(k.values for k in fan if _purpose(k, boxes, outline) == purpose)]
        purpose += f" {gates.index(link.values) + 1}" if gates[1:] else ""
    if purpose and source.role == Role.NORM and any(map(_is_adaptive_norm, source.uses[:1])):
        stub.title, stub.lines = f"{purpose} of", (stub.title,)
    elif purpose:
        stub.lines = (f"({purpose})",)


def _is_adaptive_norm(item: Item) -> bool:
    idiom = idiom_of(item)
    return bool(idiom and idiom.role == Role.NORM and idiom.name.startswith("ada"))


def _purpose(link: Link, boxes: dict[str, Box], outline: Outline) -> str:
    """What a stand-in is to its reader, where the name of its source would not tell."""
    source, reader = boxes[link.source], boxes[link.target]
    if reader.form == Form.PRODUCT:
        return "gate"
    is_smaller = all(not s.is_discrete and s.size < reader.result.size for s in link.specs)
    is_norm = reader.role == Role.NORM and is_smaller  # It is neither the data nor a mask.
    if is_norm and (source.role == Role.NORM or not any(map(weights_of, reader.uses))):
        return "shift, scale"
    steps = [outline.span(use).start for use in source.uses if isinstance(use, Step)]
    is_for_attention = reader.role == Role.ATTENTION or _only_attentions_read(
        steps, reader, outline
    )
    if not is_for_attention or says_its_purpose(source.title):
        return ""
    is_boolean = all(spec.dtype == "bool" for spec in link.specs)
    return "mask" * (is_boolean or any(is_mask(number, outline) for number in steps))


def _only_attentions_read(steps: list[int], box: Box, outline: Outline) -> bool:
    """Whether something in a box reads these steps, and nothing there but attentions does."""
    spans = [*map(outline.span, box.uses)]
    readers = (reader for number in steps for reader, _ in outline.leaving[number])
    inside = [reader for reader in readers if any(reader in span for span in spans)]
    return bool(inside) and all(attends(outline.steps[reader]) for reader in inside)


def is_mask(number: int, outline: Outline) -> bool:
    """Whether it is truth values, or tokens that are embedded too, and so tell of padding."""
    spec = outline.steps[number].output()
    idioms = (idiom_of(outline.steps[n]) for n, _ in outline.leaving[number])
    is_embedded = any(idiom and idiom.name == "Embedding" and not idiom.then for idiom in idioms)
    return spec.dtype == "bool" or (spec.is_discrete and is_embedded)


def says_its_purpose(name: str) -> bool:
    """Whether integers of this name will not be taken for data where they enter an attention."""
    return bool(re.search("mask|pos|ind", name))


def outputs_of(source: Box, gathered: Box, outline: Outline) -> tuple[str, ...]:
    """Which of the outputs in a range a box gives, if they are few."""
    ends = outline.span(gathered.uses[0]) if gathered.uses[0].kind == Group.RANGE else range(0)
    own = {number for use in source.uses for number in outline.span(use)} if ends else set()
    fed = [n for n in ends if any(origin in own for origin, _ in outline.entering[n])]
    names = (short_title(outline.steps[number], outline) for number in fed)
    return () if fed[_FEW_OUTPUTS:] else tuple(names)


def fields_of(source: Box, output: Box, edges: list[Edge]) -> tuple[str, ...]:
    """Which parts of a container of outputs a box gives, if they are few."""
    layer = output.uses[0].layer if isinstance(output.uses[0], Step) else None
    if not layer:
        return tuple(re.findall(r"\.([^\W\d]\w*)$", output.title))
    titles = {node.id: node.title.removeprefix(layer.title) for node in layer.nodes}
    covers = set(source.covers)
    fed = (titles.get(edge.target, "") for edge in edges if edge.source in covers)
    names = [*dict.fromkeys(name.strip(".0123456789") for name in fed if name)]
    is_whole = names[1:] and len(names) == len(titles)  # The container's name then says it.
    return tuple(names) if all(names) and not (is_whole or names[_FEW_FIELDS:]) else ()


def name_source(box: Box, argument: str, fan: list[Link], boxes: dict[str, Box]) -> None:
    """A box that stand-ins refer to shows its module's name, since "Linear" could be any. A sum
    or a range has none, and takes that of the `argument` which it is to its readers. A layer
    with no telling name whose `fan` of links leads to an adaptive norm is the modulation."""
    readers = (use for link in fan for use in boxes[link.target].uses[:1])
    modulates = box.role == Role.LINEAR and any(map(_is_adaptive_norm, readers))
    modulates = modulates and all(other.title != "modulation" for other in boxes.values())
    name = box.uses[0].title if box.uses and box.form == Form.BOX else ""
    if box.form == Form.SUM:
        box.title, box.lines, box.form, box.is_named = argument, ("sum",), Form.BOX, True
    elif argument and box.uses and box.uses[0].kind == Group.RANGE:
        box.title = argument
    elif is_numbered(name) and not box.is_named and modulates:
        box.title, box.lines, box.is_named = "modulation", (box.title, *box.lines), True
    elif name and not box.is_named:
        holder = re.sub(r"\.\d+$", "", name)  # The one layer of a list has the list's name.
        layers = (other.uses[0].title for other in boxes.values() if other.form == Form.BOX)
        name = holder if sum(title.startswith(f"{holder}.") for title in layers) == 1 else name
        box.title, box.lines, box.is_named = name, (box.title, *box.lines), True


def argument_of(fan: list[Link], boxes: dict[str, Box]) -> str:
    """What the blocks at the ends of these links all call the value that they get, if they do.
    If it is one value, those with panels decide, as a reader meets the name there again."""
    names, is_one = set(), len({link.specs for link in fan}) == 1
    for link in [link for link in fan if is_one and boxes[link.target].calls] or fan:
        reader = next(iter(boxes[link.target].uses), None)
        inputs = _inputs(reader) if isinstance(reader, Block) else {}
        names.add(tuple(name for name, spec in inputs.items() if spec in link.specs))
    [common, *others] = names
    return common[0] if len(common) == 1 and not others and common[0].isidentifier() else ""


def _inputs(block: Block) -> dict[str, Spec]:
    """Its arguments, or those of the calls in a level or a range."""
    if block.kind not in (Group.LEVEL, Group.RANGE):
        return block.inputs
    return {name: spec for call in block.subgraphs for name, spec in _inputs(call).items()}
