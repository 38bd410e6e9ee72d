"""Finds the boxes at which branches part or meet. Those are set above or under all of them."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Set

from modelviz.layout.placing.straight_lines import are_parts
from modelviz.view.records import Box, Form, Frame, Link

_LONGEST_BRANCH = 4
"""In rows. A box is widened for a line from farther away only if it has no side left for it."""


def splits_in(forward: list[Link]) -> dict[str, str]:
    """The boxes that hand a part of their result to each of several branches, as one layer
    for q, k and v does; each with the box in which those meet."""
    fan_out = Counter(link.source for link in forward)
    leaving, entering = defaultdict(list), Counter(link.target for link in forward)
    for link in forward:
        leaving[link.source].append(link)

    def end(link: Link) -> str:
        while entering[link.target] == 1 == fan_out[link.target]:
            [link] = leaving[link.target]
        return link.target

    fans = {name: fan for name, fan in leaving.items() if are_parts(fan)}
    ends = {name: {*map(end, fan)} for name, fan in fans.items()}
    return {name: found.pop() for name, found in ends.items() if len(found) == 1}


def joins_in(
    boxes: Mapping[str, Box],
    rows: Mapping[str, int],
    forward: list[Link],
    around: Mapping[str, tuple[Frame, ...]],
    bypasses: Set[Link],
    splits: Mapping[str, str],
) -> dict[str, list[str]]:
    """The boxes in which branches from one fork meet, each with the ends of those branches."""
    fan_out = Counter(link.source for link in forward)
    sources = defaultdict(list)
    for link in (link for link in forward if link not in bypasses):
        sources[link.target].append(link.source)

    def is_join(name: str, ends: list[str]) -> bool:
        gaps = [rows[name] - rows[end] for end in ends]
        is_near = bool(ends[3:]) or max(gaps) <= (_LONGEST_BRANCH if ends[2:] else 1)
        is_level = all(around[end] == around[name] for end in ends)
        is_plain = boxes[name].form in (Form.BOX, Form.PILL, Form.CLOSED)
        is_last = all(fan_out[end] == 1 or splits.get(end) == name for end in ends)
        return len(ends) > 1 and is_near and is_level and is_plain and is_last

    return {name: ends for name, ends in sources.items() if is_join(name, ends)}


def gates_in(
    boxes: Mapping[str, Box], rows: Mapping[str, int], forward: list[Link]
) -> dict[str, list[str]]:
    """The products of two branches that are all of a panel's first layers, as in a gated
    MLP; each with the ends of those branches."""
    fan_out = Counter(link.source for link in forward)
    sources = defaultdict(list)
    for link in forward:
        sources[link.target].append(link.source)

    def first(name: str) -> str:
        while rows[name] > 1 and len(sources[name]) == 1 == fan_out[name]:
            [name] = sources[name]
        return name

    firsts = {name for name, row in rows.items() if row == 1 and fan_out[name] == 1}
    pairs = ((k, ends) for k, ends in [*sources.items()] if len(ends) == 2 == len(firsts))
    products = ((k, ends) for k, ends in pairs if boxes[k].form == Form.PRODUCT)
    return {k: ends for k, ends in products if {*map(first, ends)} == firsts}
