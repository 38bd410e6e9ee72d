"""Puts a small stand-in beside a box, in the place of a long line to it or from it."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from modelviz.ir.graph import Edge
from modelviz.ir.traverse import successors
from modelviz.passes.idioms.attention_block import CROSS_ATTENTION
from modelviz.passes.records import Block, Group, Role, Step, idiom_of
from modelviz.passes.regroup import depth_first
from modelviz.passes.vocabulary import stem
from modelviz.view.labels.meetings import MINOR
from modelviz.view.records import Box, Form, Frame, FrameForm, Link, Panel

_FAR, _MANY = 3, 3
"""Lines to so many readers, each so many boxes down the longest path, would tangle the figure."""
_FEW_FIELDS = 2
_CONTEXT = "context"
"""The field's word for what cross-attention attends to."""
_SHORT_NAME = len(_CONTEXT)
"""In characters. A stand-in with more is much wider than one with initials."""
_OFTEN = 4
"""So many stand-ins with one long name would crowd the boxes that they feed."""


def add_stubs(panel: Panel, edges: list[Edge], inner_source: Callable[[Link], str]) -> None:
    """A constant stands beside each box that reads it, and so does a tensor that steers boxes
    afar. If the model has several outputs from along its way, each stands beside its source.

    `edges` are those of the model with its layers open. `inner_source` gives a closer name for
    where a link comes from than its box's title, or none.
    """
    boxes = {box.id: box for box in panel.content.boxes()}
    fed = {link.target for link in panel.links}
    constants = {box.id for box in boxes.values() if box.form == Form.STUB} - fed
    far, taps, folds = _far_links(panel, boxes), _taps(panel, boxes), _outermost_folds(panel)
    sources = dict.fromkeys(link.source for link in far)
    arguments = {s: _argument([k for k in panel.links if k.source == s], boxes) for s in sources}
    for source, argument in arguments.items():
        _name(boxes[source], argument, boxes)
    taps -= {link.target for link in panel.links if link.source in constants}
    before: dict[str, list[Box]] = defaultdict(list)
    after: dict[str, list[Box]] = defaultdict(list)
    links: list[Link] = []
    standing_for: dict[Box, list[Box]] = defaultdict(list)
    for link in panel.links:
        name = f"stub-{len(links)}-{link.target}"
        if link.source in constants:
            before[link.target].append(replace(boxes[link.source], id=name, shape=""))
            link = link._replace(source=name, loop="", is_implied=False)
        elif link in far:
            before[link.target].append(stub := _stand_in(boxes[link.source], name))
            stub.title = inner_source(link) or stub.title
            standing_for[boxes[link.source]].append(stub)
            _say_purpose(stub, link, boxes[link.source], boxes[link.target])
            link = link._replace(source=name)
        elif link.target in taps:
            after[folds.get(link.source, link.source)].append(
                stub := _stand_in(boxes[link.target], name)
            )
            if fields := _fields(boxes[link.source], boxes[link.target], edges):
                stub.title = stub.touch.name or ", ".join(fields)
            link = link._replace(target=name)
        links.append(link)
    gone = taps | constants & {link.source for link in panel.links}
    panel.links = links
    arguments |= {box.id: _CONTEXT for box in _contexts([*standing_for], boxes, edges)}
    _abbreviate(standing_for, Counter(box.title for box in boxes.values()), arguments)
    for frame in reversed(list(panel.content.frames())) if before or after else ():
        kept = (i for i in frame.items if (i.items if isinstance(i, Frame) else i.id not in gone))
        frame.items = [new for i in kept for new in (*before[i.id], i, *after[i.id])]


def _stand_in(box: Box, name: str) -> Box:
    title = box.touch.name or box.title.partition(" ×")[0]
    return Box(
        name, title, (), Role.DATA, Form.STUB, covers=box.covers, uses=box.uses, touch=box.touch
    )


def _abbreviate(
    standing_for: dict[Box, list[Box]], titles: Counter[str], arguments: dict[str, str]
) -> None:
    """The stand-ins for `time_embedding` say "temb", and its own box "time_embedding (temb)", if
    `arguments` has that short name for it and none of the panel's `titles` is the same. Failing
    that, initials serve where stand-ins are many, or two boxes have one title."""

    def short_name(box: Box, count: int) -> str:
        argument, is_needed = arguments[box.id], count >= _OFTEN or titles[box.title] > 1
        if 1 < len(argument) <= _SHORT_NAME < len(box.title) and argument not in titles:
            return argument * (is_needed or box.form != Form.END)
        return "".join(word[0] for word in re.findall(r"[^\W_]+", box.title)).upper() * is_needed

    names = {
        source: short_name(source, len(stubs))
        for source, stubs in standing_for.items()
        if all(stub.title == source.title for stub in stubs)
    }
    for source, short in names.items():
        is_free = short not in titles and not source.touch.name
        if short[1:] and [*names.values()].count(short) == 1 and is_free:
            source.title += f" ({short})"
            for stub in standing_for[source]:
                stub.title = short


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


def _say_purpose(stub: Box, link: Link, source: Box, reader: Box) -> None:
    """Adds it to the stand-in: "table (gate)", but "gate of norm1" for an adaptive norm, whose
    own result would otherwise seem to be the gate."""
    idiom = idiom_of(source.uses[0]) if source.uses and source.role == Role.NORM else None
    if (purpose := _purpose(link, source, reader)) and idiom and idiom.name.startswith("ada"):
        stub.title, stub.lines = f"{purpose} of", (stub.title,)
    elif purpose:
        stub.lines = (f"({purpose})",)


def _purpose(link: Link, source: Box, reader: Box) -> str:
    """What a stand-in is to its reader, where the name of its source would not tell."""
    if reader.form == Form.PRODUCT:
        return "gate"
    is_smaller = _size(link) < reader.result.size  # Else it is what the norm is applied to.
    if reader.role == Role.NORM and source.role in (Role.NORM, Role.EMBEDDING) and is_smaller:
        return "shift, scale"
    is_mask = reader.role == Role.ATTENTION and all(spec.is_discrete for spec in link.specs)
    return "mask" * (is_mask and not re.search("mask|pos|ind", source.title))


def _fields(source: Box, output: Box, edges: list[Edge]) -> tuple[str, ...]:
    """Which parts of a container of outputs a box gives, if they are few."""
    layer = output.uses[0].layer if isinstance(output.uses[0], Step) else None
    if not layer:
        return tuple(re.findall(r"\.([^\W\d]\w*)$", output.title))
    titles = {node.id: node.title.removeprefix(layer.title) for node in layer.nodes}
    covers = set(source.covers)
    fed = (titles.get(edge.target, "") for edge in edges if edge.source in covers)
    names = [*dict.fromkeys(name.strip(".0123456789") for name in fed if name)]
    return tuple(names) if all(names) and not names[_FEW_FIELDS:] else ()


def _name(box: Box, argument: str, boxes: dict[str, Box]) -> None:
    """A box that stand-ins refer to shows its module's name, since "Linear" could be any. A sum
    or a range has none, and takes that of the `argument` which it is to its readers."""
    name = box.uses[0].title if box.uses and box.form == Form.BOX else ""
    if box.form == Form.SUM:
        box.title, box.lines, box.form, box.is_named = argument, ("sum",), Form.BOX, True
    elif argument and box.uses and box.uses[0].kind == Group.RANGE:
        box.title = argument
    elif name and not box.is_named:
        holder = re.sub(r"\.\d+$", "", name)  # The one layer of a list has the list's name.
        layers = (other.uses[0].title for other in boxes.values() if other.form == Form.BOX)
        name = holder if sum(title.startswith(f"{holder}.") for title in layers) == 1 else name
        box.title, box.lines, box.is_named = name, (box.title, *box.lines), True


def _argument(fan: list[Link], boxes: dict[str, Box]) -> str:
    """What the blocks at the ends of these links all call the value that they get, if they do.
    If it is one value, those with panels decide, as a reader meets the name there again."""
    names, is_one = set(), len({link.specs for link in fan}) == 1
    for link in [link for link in fan if is_one and boxes[link.target].calls] or fan:
        reader = next(iter(boxes[link.target].uses), None)
        inputs = reader.inputs if isinstance(reader, Block) else {}
        names.add(tuple(name for name, spec in inputs.items() if spec in link.specs))
    [common, *others] = names
    return common[0] if len(common) == 1 and not others and common[0].isidentifier() else ""


def _far_links(panel: Panel, boxes: dict[str, Box]) -> set[Link]:
    """The links that stand-ins replace. The nearest reader keeps its line, and so does a join."""
    place = {name: number for number, name in enumerate(boxes)}
    links = sorted((link for link in panel.links if not link.loop), key=lambda k: place[k.target])
    depth, largest = dict.fromkeys(boxes, 0), dict.fromkeys(boxes, 0)
    leaving = defaultdict(list)
    for link in links:
        depth[link.target] = max(depth[link.target], depth[link.source] + 1)
        largest[link.target] = max(largest[link.target], _size(link))
        leaving[link.source].append(link)

    def is_minor(link: Link) -> bool:
        return _size(link) * MINOR <= largest[link.target]

    major = Counter(link.target for link in links if not is_minor(link))

    def only_steers(link: Link) -> bool:
        is_discrete = all(spec.is_discrete for spec in link.specs)
        return is_minor(link) and (major[link.target] == 1 or is_discrete)

    def may_go(link: Link) -> bool:
        target, source = boxes[link.target], boxes[link.source]
        is_join = target.form in (Form.SUM, Form.END, Form.PORT) or target.title == "concat"
        is_told = bool(source.title) and source.form != Form.PRODUCT
        if source.form == Form.SUM:
            fan = leaving[link.source]
            is_told = len(fan) > _MANY and bool(_argument(fan, boxes))
        is_peer = source.form == Form.CLOSED and stem(source.title) == stem(target.title)
        return is_told and not (is_join or is_peer or link.is_saved or link.tone)

    found: set[Link] = set()
    for source, fan in leaving.items():
        nearest = min(depth[link.target] for link in fan)
        later = [link for link in fan if depth[link.target] > nearest and may_go(link)]
        depths = {depth[k.target] for k in fan if may_go(k)}
        is_tangle = sum(d - depth[source] >= _FAR for d in depths) >= _MANY
        found.update(later if is_tangle else filter(only_steers, later))
    return found


def _size(link: Link) -> int:
    return max((spec.size for spec in link.specs), default=0)


def _outermost_folds(panel: Panel) -> dict[str, str]:
    """By the id of a box, that of the copies or the loop after which its last result appears."""
    folds = [frame for frame in panel.content.frames() if frame.form != FrameForm.FRAME]
    return {box.id: frame.id for frame in reversed(folds) for box in frame.boxes()}


def _taps(panel: Panel, boxes: dict[str, Box]) -> set[str]:
    """The outputs that only show what the model goes on to use. A lone one keeps its line."""
    ends = {name for name, box in boxes.items() if box.form == Form.END}
    going_on = {link.source for link in panel.links if link.target not in ends}
    folded = _outermost_folds(panel).keys()
    sources = defaultdict(list)
    for link in (link for link in panel.links if link.target in ends):
        sources[link.target].append(link.source)
    taps = {
        name
        for name, found in sources.items()
        if going_on.intersection(found) and ends.isdisjoint(found)
        if not folded >= set(found) and going_on >= folded & set(found)
        if not boxes[name].tone
    }
    is_many = len({source for name in taps for source in sources[name]}) > 1
    return taps if is_many and sources.keys() - taps else set()
