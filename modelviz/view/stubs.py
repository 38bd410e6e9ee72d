"""Puts a small stand-in beside a box, in the place of a long line to it."""

from collections import defaultdict
from dataclasses import replace

from modelviz.passes.records import Role
from modelviz.view.records import Box, Form, Frame, Link, Panel

_FAR = 3
"""A reader this many boxes down the longest path from a source is far from it."""
_MANY = 3
"""So many far readers would tangle the figure with their lines."""


def add_stubs(panel: Panel) -> None:
    """A constant stands beside each box that reads it; so does a tensor that feeds many afar."""
    boxes = {box.id: box for box in panel.content.boxes()}
    fed = {link.target for link in panel.links}
    constants = {box.id for box in boxes.values() if box.form == Form.STUB} - fed
    far = _far_readers(panel, boxes)
    stubs: dict[str, list[Box]] = defaultdict(list)
    links: list[Link] = []
    for link in panel.links:
        if link.source in constants or link.target in far.get(link.source, ()):
            source = boxes[link.source]
            stub = replace(source, id=f"stub-{len(links)}-{link.target}", form=Form.STUB, shape="")
            if link.source not in constants:
                stub.lines, stub.role, stub.calls, stub.heat = (), Role.DATA, (), None
                stub.title, stub.is_named, stub.copies = source.title.partition(" ×")[0], False, 1
            stubs[link.target].append(stub)
            link = link._replace(source=stub.id, loop="", is_implied=False)
        links.append(link)
    replaced = constants & {link.source for link in panel.links}
    panel.links = links
    for frame in reversed(list(panel.content.frames())) if stubs else ():
        kept = (
            i for i in frame.items if (i.items if isinstance(i, Frame) else i.id not in replaced)
        )
        frame.items = [new for item in kept for new in (*stubs.get(item.id, ()), item)]


def _far_readers(panel: Panel, boxes: dict[str, Box]) -> dict[str, set[str]]:
    """By source, the readers that get a stub. The nearest keeps its line, and so does a join."""
    place = {name: number for number, name in enumerate(boxes)}
    links = sorted((link for link in panel.links if not link.loop), key=lambda k: place[k.target])
    depth = dict.fromkeys(boxes, 0)
    for link in links:
        depth[link.target] = max(depth[link.target], depth[link.source] + 1)
    readers = defaultdict(list)
    for link in links:
        target = boxes[link.target]
        is_join = target.form in (Form.SUM, Form.END, Form.PORT) or target.title == "concat"
        if not (is_join or link.is_saved or link.tone) and boxes[link.source].title:
            readers[link.source].append(link.target)
    far = {}
    for source, targets in readers.items():
        nearest = min(depth[target] for target in targets)
        if len({depth[t] for t in targets if depth[t] - depth[source] >= _FAR}) >= _MANY:
            far[source] = {target for target in targets if depth[target] > nearest}
    return far
