"""Puts a small stand-in beside a box, in the place of a long line to it or from it."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable

from msgspec.structs import replace

from modelviz.ir.graph import Edge
from modelviz.passes.records import Role, Step
from modelviz.passes.vocabulary import stem
from modelviz.view.records import Box, Form, Frame, FrameForm, Link, Panel

_FAR, _MANY = 3, 3
"""Lines to so many readers, each so many boxes down the longest path, would tangle the figure."""
_MINOR = 8
"""A tensor this many times smaller than another that a box reads only steers that box."""
_FEW_FIELDS = 2


def add_stubs(panel: Panel, edges: list[Edge], inner_source: Callable[[Link], str]) -> None:
    """A constant stands beside each box that reads it, and so does a tensor that steers boxes
    afar. If the model has several outputs from along its way, each stands beside its source.

    `edges` are those of the model with its layers open. `inner_source` gives a closer name for
    where a link comes from than its box's title, or none.
    """
    boxes = {box.id: box for box in panel.content.boxes()}
    fed = {link.target for link in panel.links}
    constants = {box.id for box in boxes.values() if box.form == Form.STUB} - fed
    far, taps = _far_links(panel, boxes), _taps(panel, boxes)
    taps -= {link.target for link in panel.links if link.source in constants}
    before: dict[str, list[Box]] = defaultdict(list)
    after: dict[str, list[Box]] = defaultdict(list)
    links: list[Link] = []
    for link in panel.links:
        name = f"stub-{len(links)}-{link.target}"
        if link.source in constants:
            before[link.target].append(replace(boxes[link.source], id=name, shape=""))
            link = link._replace(source=name, loop="", is_implied=False)
        elif link in far:
            before[link.target].append(stub := _stand_in(_named(boxes[link.source]), name))
            stub.title = inner_source(link) or stub.title
            stub.lines = _purpose(link, boxes[link.source], boxes[link.target])
            link = link._replace(source=name)
        elif link.target in taps:
            after[link.source].append(stub := _stand_in(boxes[link.target], name))
            stub.lines = _fields(boxes[link.source], boxes[link.target], edges)
            link = link._replace(target=name)
        links.append(link)
    gone = taps | constants & {link.source for link in panel.links}
    panel.links = links
    for frame in reversed(list(panel.content.frames())) if before or after else ():
        kept = (i for i in frame.items if (i.items if isinstance(i, Frame) else i.id not in gone))
        frame.items = [new for i in kept for new in (*before[i.id], i, *after[i.id])]


def _stand_in(box: Box, name: str) -> Box:
    title = box.touch.name or box.title.partition(" ×")[0]
    return Box(
        name, title, (), Role.DATA, Form.STUB, covers=box.covers, uses=box.uses, touch=box.touch
    )


def _purpose(link: Link, source: Box, reader: Box) -> tuple[str, ...]:
    """What a stand-in is to its reader, where the name of its source would not tell."""
    if reader.form == Form.PRODUCT:
        return ("(gate)",)
    if reader.role == Role.NORM == source.role:
        return ("(shift, scale)",)
    is_mask = reader.role == Role.ATTENTION and all(spec.is_discrete for spec in link.specs)
    return ("(mask)",) * (is_mask and not re.search("mask|pos|ind", source.title))


def _fields(source: Box, output: Box, edges: list[Edge]) -> tuple[str, ...]:
    """Which parts of a container of outputs a box gives, if they are few."""
    layer = output.uses[0].layer if isinstance(output.uses[0], Step) else None
    if not layer:
        return ()
    titles = {node.id: node.title.removeprefix(layer.title) for node in layer.nodes}
    covers = set(source.covers)
    fed = (titles.get(edge.target, "") for edge in edges if edge.source in covers)
    names = [*dict.fromkeys(name.strip(".0123456789") for name in fed if name)]
    return tuple(f".{name}" for name in names) if all(names) and not names[_FEW_FIELDS:] else ()


def _named(box: Box) -> Box:
    """A box that stand-ins refer to shows its module's name, since "Linear" could be any."""
    name = box.uses[0].title if box.uses and box.form == Form.BOX else ""
    if name and not box.is_named:
        box.title, box.lines, box.is_named = name, (box.title, *box.lines), True
    return box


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
        return _size(link) * _MINOR <= largest[link.target]

    major = Counter(link.target for link in links if not is_minor(link))

    def may_go(link: Link) -> bool:
        target, source = boxes[link.target], boxes[link.source]
        is_join = target.form in (Form.SUM, Form.END, Form.PORT) or target.title == "concat"
        is_told = source.title and source.form not in (Form.SUM, Form.PRODUCT)
        is_peer = source.form == Form.CLOSED and stem(source.title) == stem(target.title)
        return bool(is_told) and not (is_join or is_peer or link.is_saved or link.tone)

    found: set[Link] = set()
    for source, fan in leaving.items():
        nearest = min(depth[link.target] for link in fan)
        later = [link for link in fan if depth[link.target] > nearest and may_go(link)]
        depths = {depth[k.target] for k in fan if may_go(k)}
        is_tangle = sum(d - depth[source] >= _FAR for d in depths) >= _MANY
        found.update(k for k in later if is_tangle or (is_minor(k) and major[k.target] == 1))
    return found


def _size(link: Link) -> int:
    return max((spec.size for spec in link.specs), default=0)


def _taps(panel: Panel, boxes: dict[str, Box]) -> set[str]:
    """The outputs that only show what the model goes on to use. A lone one keeps its line."""
    ends = {name for name, box in boxes.items() if box.form == Form.END}
    going_on = {link.source for link in panel.links if link.target not in ends}
    folds = (frame for frame in panel.content.frames() if frame.form != FrameForm.FRAME)
    folded = {box.id for frame in folds for box in frame.boxes()}
    sources = defaultdict(list)
    for link in (link for link in panel.links if link.target in ends):
        sources[link.target].append(link.source)
    taps = {
        name
        for name, found in sources.items()
        if going_on.intersection(found) and folded.union(ends).isdisjoint(found)
        if not boxes[name].tone
    }
    is_many = len({source for name in taps for source in sources[name]}) > 1
    return taps if is_many and sources.keys() - taps else set()
