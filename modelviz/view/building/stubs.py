"""Puts a small stand-in beside a box, in the place of a long line to it or from it."""

from collections import Counter, defaultdict
from collections.abc import Callable

from msgspec.structs import replace

from modelviz.passes.records import Group, Role
from modelviz.passes.vocabulary import stem
from modelviz.view.labels.meetings import MINOR
from modelviz.view.labels.phrases import LONGEST_LINE
from modelviz.view.labels.stand_ins import (
    abbreviate,
    argument_of,
    fields_of,
    name_source,
    outputs_of,
    say_purpose,
)
from modelviz.view.outline import Outline
from modelviz.view.records import Box, Form, Frame, FrameForm, Link, Panel

_FAR, _MANY = 3, 3
"""Lines to so many readers, each so many boxes down the longest path, would tangle the figure."""


def add_stubs(panel: Panel, outline: Outline, inner_source: Callable[[Link], str]) -> None:
    """A constant stands beside each box that reads it, and so does a tensor that steers boxes
    afar. If the model has several outputs from along its way, each stands beside its source.

    `inner_source` gives a closer name for where a link comes from than its box's title, or none.
    """
    edges = outline.given.edges
    boxes = {box.id: box for box in panel.content.boxes()}
    fed = {link.target for link in panel.links}
    constants = {box.id for box in boxes.values() if box.form == Form.STUB} - fed
    far, taps, folds = _far_links(panel, boxes), _taps(panel, boxes), _outermost_folds(panel)
    sources = dict.fromkeys(link.source for link in far)
    leaving = {s: [link for link in panel.links if link.source == s] for s in sources}
    arguments = {source: argument_of(fan, boxes) for source, fan in leaving.items()}
    for source, fan in leaving.items():
        name_source(boxes[source], arguments[source], fan, boxes)
    scattered = _scattered_inputs(panel, outline, inner_source)
    taps -= {link.target for link in panel.links if link.source in constants | scattered}
    ranges = {k: outline.span(use) for k in taps if (use := boxes[k].uses[0]).kind == Group.RANGE}
    taps -= {k for k, ends in ranges.items() if not all(outline.entering[n] for n in ends)}
    before: dict[str, list[Box]] = defaultdict(list)
    after: dict[str, list[Box]] = defaultdict(list)
    links: list[Link] = []
    standing_for: dict[Box, list[Box]] = defaultdict(list)
    fans = defaultdict(list)
    for link in (link for link in panel.links if link in far):
        fans[link.source].append(link)
    for link in panel.links:
        name = f"stub-{len(links)}-{link.target}"
        if link.source in constants:
            before[link.target].append(replace(boxes[link.source], id=name, shape=""))
            link = link._replace(source=name, loop="", is_implied=False)
        elif link.source in scattered:
            before[link.target].append(stub := _stand_in(boxes[link.source], name, Form.TAP))
            stub.title, link = inner_source(link), link._replace(source=name)
        elif link in far:
            before[link.target].append(stub := _stand_in(boxes[link.source], name, Form.STUB))
            is_named = arguments[link.source] == stub.title
            stub.title = stub.title if is_named else inner_source(link) or stub.title
            standing_for[boxes[link.source]].append(stub)
            say_purpose(stub, link, fans[link.source], boxes, outline)
            link = link._replace(source=name)
        elif link.target in taps:
            stub = _stand_in(boxes[link.target], name, Form.TAP)
            after[folds.get(link.source, link.source)].append(stub)
            giver, output = boxes[link.source], boxes[link.target]
            if fields := outputs_of(giver, output, outline) or fields_of(giver, output, edges):
                stub.title = stub.touch.name or ", ".join(fields)
            link = link._replace(target=name)
        links.append(link)
    gone = taps | scattered | constants & {link.source for link in panel.links}
    panel.links = links
    for box in (boxes[link.source] for link in far if boxes[link.source].result in link.specs):
        left = (spec for link in links if link.source == box.id for spec in link.specs)
        if all(spec.size != box.result.size for spec in left):
            box.shape = ""  # The line that is left carries another tensor.
    abbreviate(standing_for, boxes, arguments, edges)
    for frame in reversed(list(panel.content.frames())) if before or after else ():
        kept = (i for i in frame.items if (i.items if isinstance(i, Frame) else i.id not in gone))
        frame.items = [new for i in kept for new in (*before[i.id], i, *after[i.id])]


def _stand_in(box: Box, name: str, form: Form) -> Box:
    title = box.touch.name or box.title.partition(" ×")[0]
    return Box(name, title, (), Role.DATA, form, covers=box.covers, uses=box.uses, touch=box.touch)


def _far_links(panel: Panel, boxes: dict[str, Box]) -> set[Link]:
    """The links that stand-ins replace. The nearest reader keeps its line, and so does a join."""
    place = {name: number for number, name in enumerate(boxes)}
    links = sorted((link for link in panel.links if not link.loop), key=lambda k: place[k.target])
    depth, largest = dict.fromkeys(boxes, 0), dict.fromkeys(boxes, 0)
    leaving = defaultdict(list)
    for link in links * 2:  # A box that ends late may be listed after one of its readers.
        depth[link.target] = max(depth[link.target], depth[link.source] + 1)
    for link in links:
        largest[link.target] = max(largest[link.target], _size(link))
        leaving[link.source].append(link)

    def is_minor(link: Link) -> bool:
        return _size(link) * MINOR <= largest[link.target]

    major = Counter(link.target for link in links if not is_minor(link))

    def only_steers(link: Link) -> bool:
        is_discrete = all(spec.is_discrete for spec in link.specs)
        is_stream = not is_discrete and _size(link) == boxes[link.target].result.size
        return is_minor(link) and not is_stream and (major[link.target] == 1 or is_discrete)

    def may_go(link: Link) -> bool:
        target, source = boxes[link.target], boxes[link.source]
        is_join = target.form in (Form.SUM, Form.END, Form.PORT) or target.title == "concat"
        is_told = source.title[:1].isalnum() and source.form != Form.PRODUCT
        if source.form == Form.SUM:
            fan = leaving[link.source]
            is_told = len(fan) > _MANY and bool(argument_of(fan, boxes))
        is_peer = source.form == Form.CLOSED and stem(source.title) == stem(target.title)
        is_peer |= source.role == target.role == Role.CONV and not is_minor(link)  # A skip.
        is_peer |= (source.role, source.form, target.role) == (
            Role.LINEAR,
            Form.BOX,
            Role.ATTENTION,
        )
        return is_told and not (is_join or is_peer or link.is_saved or link.tone)

    found: set[Link] = set()
    for source, fan in leaving.items():
        nearest = min(depth[link.target] for link in fan)
        later = [link for link in fan if depth[link.target] > nearest and may_go(link)]
        depths = {depth[k.target] for k in fan if may_go(k)}
        is_tangle = sum(d - depth[source] >= _FAR for d in depths) >= _MANY
        found.update(later if is_tangle else filter(only_steers, later))
    return found


def _scattered_inputs(
    panel: Panel, outline: Outline, inner_source: Callable[[Link], str]
) -> set[str]:
    """The box of gathered inputs, if they are all read and go different ways. Its lines would not
    tell which is which, so each reader gets the names of its own, if those are short."""
    found = set()
    for box in (box for box in panel.content.boxes() if box.form == Form.END):
        is_range = box.uses[0].kind == Group.RANGE
        if is_range and all(outline.leaving[number] for number in outline.span(box.uses[0])):
            names = {inner_source(link) for link in panel.links if link.source == box.id}
            found |= {box.id} if len(names) > 1 and max(map(len, names)) <= LONGEST_LINE else set()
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
