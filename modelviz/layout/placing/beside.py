"""Which boxes take no row: a stub or a parameter beside its reader, and a second way in or out."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from enum import IntEnum

from modelviz.view.records import Box, Form, Frame, Link

MOST_BESIDE = 3
"""More boxes than this beside one would be taller than it."""


class Beside(IntEnum):
    """What stands beside a box rather than in a row of its own. Each includes those before it."""

    STUBS = 0
    PORTS = 1
    """A panel's second way in or out."""
    OUTPUTS = 2
    """The outputs of a box from which the model goes on."""


def small_boxes(
    boxes: Mapping[str, Box],
    links: list[Link],
    around: Mapping[str, tuple[Frame, ...]],
    beside: Beside,
) -> dict[str, list[Box]]:
    """By the id of a box, those that stand beside it. `around` has the frames around each."""
    degrees = Counter(end for link in links for end in link[:2])
    entering, leaving = (Counter(link[end] for link in links) for end in (1, 0))
    stood_for = {box.covers for box in boxes.values() if box.form == Form.STUB}
    going_on = {k.source for k in links if boxes[k.target].form != Form.END}

    def is_small(box: Box, host: Box, is_source: bool) -> bool:
        if box.form == Form.PORT:  # A residual stream is never drawn from the side.
            is_stream = host.form == Form.SUM and box.result == host.result
            return beside >= Beside.PORTS and bool(box.title or not is_source) and not is_stream
        if box.form == Form.END:
            is_aside = beside >= Beside.OUTPUTS and not is_source and host.id in going_on
            return is_aside or box.covers in stood_for
        return box.form in (Form.STUB, Form.TAP) or is_source

    attached: set[str] = set()
    found: dict[str, list[Box]] = defaultdict(list)
    for link in reversed(links):
        for name, host, others in ((*link[:2], entering), (*link[1::-1], leaving)):
            box = boxes[name]
            is_near = around[name] == around[host] and host not in attached
            is_extra = others[host] > 1 and len(found[host]) < MOST_BESIDE
            is_free = degrees[name] == 1 and is_near and is_extra
            if is_free and is_small(box, boxes[host], name == link.source):
                found[host].insert(0, box)
                attached.add(name)
                others[host] -= 1
    return found
