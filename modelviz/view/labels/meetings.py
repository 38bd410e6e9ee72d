"""Where streams from different inputs first meet, as an image's tokens and a prompt's do."""

from collections import defaultdict

from modelviz.view.records import Form, Panel

MINOR = 8
"""A tensor this many times smaller than another that a box reads only steers that box."""


def mark_meetings(panel: Panel) -> None:
    """Marks the boxes that lead there, whose shapes are what makes the two fit; and those that
    give an output."""
    boxes = {box.id: box for box in panel.content.boxes()}
    sources = defaultdict(list)
    for link in (link for link in panel.links if not link.loop):
        sources[link.target].append(link.source)
    inputs: dict[str, set[str]] = defaultdict(set)
    for name, box in boxes.items():
        inputs[name] = set().union(*(inputs[source] for source in sources[name]))
        inputs[name] |= {name} if box.form == Form.END else set()
        streams = [source for source in sources[name] if inputs[source]]
        largest = max((boxes[source].result.size for source in streams), default=0)
        streams = [source for source in streams if boxes[source].result.size * MINOR > largest]
        is_meeting = streams[1:] and all(inputs[source] != inputs[name] for source in streams)
        for source in streams if is_meeting or box.form == Form.END else ():
            boxes[source].keeps_shape = True
