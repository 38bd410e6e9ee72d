"""Decides which boxes stand in a straight line, one after the other.

Each box belongs to the *track* of the input whose tensor it mainly carries on. A line keeps to one
track, and within that takes the heaviest path:

    image → conv → block → block      one line
    time → MLP ──────┴───────┘        another, though it is longer and feeds every block
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from modelviz.ir.specs import Spec
from modelviz.passes.records import Role
from modelviz.passes.regrouping.grids import makes_grid
from modelviz.passes.regrouping.neighbours import SPATIAL
from modelviz.view.overlay import Tone
from modelviz.view.records import Box, Form, Link

_WEIGHT = 3
"""The whole model weighs as much as so many boxes, when paths are compared."""


def next_in_line(
    boxes: Mapping[str, Box], rows: Mapping[str, int], forward: list[Link]
) -> dict[str, str]:
    """By id, the box that stands straight after each. No two have the same."""
    links = sorted(forward, key=lambda link: rows[link.target])
    boxes = _with_level_addends(boxes, rows, links)
    trunks = {link for link in links if _is_trunk(link, boxes)} - _shortcuts(links)
    summed = {link.target for link in trunks if boxes[link.target].form == Form.SUM}
    onward = (link for link in reversed(links) if link in trunks or link.target not in summed)
    on_from = _heaviest(boxes, (link[1::-1] for link in onward))
    of_links, of_boxes = tracks(boxes, links)
    links = [link for link in links if of_links[link] == of_boxes[link.target]]
    up_to = _heaviest(boxes, (link[:2] for link in links))
    middles, shortcuts = _middles(boxes, rows, links), _shortcuts(links)

    places = {name: place for place, name in enumerate(boxes)}  # Of equal branches, the first wins.

    def merit(link: Link) -> tuple[object, ...]:
        source, target = boxes[link.source], boxes[link.target]
        is_main = not link.is_saved and link.tone != Tone.REMOVED
        through = round(up_to[source.id] + on_from[target.id], 6)
        is_own = of_links[link] == of_boxes[source.id]  # Else its track only passes through.
        earliest = -rows[link.target], -places[source.id], -places[target.id]
        return is_main, is_own, link in middles, _is_trunk(link, boxes), through, earliest

    found: dict[str, str] = {}
    taken = set()
    for link in sorted(links, key=merit, reverse=True):
        if link.source not in found and link.target not in taken and link not in shortcuts:
            found[link.source] = link.target
            taken.add(link.target)
    return found


def grid_lines(
    boxes: Mapping[str, Box], rows: Mapping[str, int], forward: list[Link]
) -> dict[str, str]:
    """The same with a line for each resolution, if skips lead from block to block at several of
    them. Else nothing."""
    images = {k: box for k, box in boxes.items() if box.result.shape[3:]}
    sizes = {k: box.result.shape[SPATIAL] for k, box in images.items()}
    blocks = {k: size for k, size in sizes.items() if images[k].role == Role.CONV}
    if not makes_grid([link[:2] for link in forward], blocks):
        return {}
    links = sorted(forward, key=lambda link: rows[link.target])
    level = [link for link in links if sizes.get(link.source, 0) == sizes.get(link.target)]
    inner = {link for link in level if boxes[link.target].form == Form.CLOSED}
    found: dict[str, str] = {}
    ends = [
        link for link in links if Form.END in (boxes[link.source].form, boxes[link.target].form)
    ]
    tails = [link for link in links if blocks.get(link.target) == max(blocks.values())]
    for link in (*sorted(level, key=lambda link: link not in inner), *ends, *tails):
        if link.source not in found and link.target not in found.values():
            found[link.source] = link.target
    return found


def _with_level_addends(
    boxes: Mapping[str, Box], rows: Mapping[str, int], links: list[Link]
) -> Mapping[str, Box]:
    """Blocks side by side that are added weigh the same, so that the code's order holds."""
    addends, found = defaultdict(list), dict(boxes)
    for source, target in ((boxes[link.source], boxes[link.target]) for link in links):
        if (source.form, target.form) == (Form.CLOSED, Form.SUM):
            addends[target.id, rows[source.id]].append(source)
    for level in (level for level in addends.values() if level[1:]):
        found |= {box.id: replace(box, share=max(b.share for b in level)) for box in level}
    return found


def _is_trunk(link: Link, boxes: Mapping[str, Box]) -> bool:
    """Whether it carries a sum on. Whatever else is added to that joins it from the side."""
    source, target = boxes[link.source], boxes[link.target]
    return source.form == Form.SUM and source.result == target.result


def tracks(boxes: Mapping[str, Box], links: list[Link]) -> tuple[dict[Link, str], dict[str, str]]:
    """The track of each link and of each box, as the id of the box that it starts at.

    The links must be in the order of their targets' rows.
    """
    up_to, shortcuts = _heaviest(boxes, (link[:2] for link in links)), _shortcuts(links)
    ports = Counter(box.title for box in boxes.values() if box.form == Form.PORT and box.title)
    entering = defaultdict(list)
    results: dict[str, list[Spec]] = defaultdict(list)
    for link in links:
        entering[link.target].append(link)
        results[link.source] += link.specs

    going_on = {link.source for link in links if boxes[link.target].form != Form.END}
    returned = {(k.source, s) for k in links if boxes[k.target].form == Form.END for s in k.specs}

    def is_state(link: Link) -> bool:
        """Whether it is an input that a box only updates and returns, as a cache is."""
        is_beside = boxes[link.source].form == Form.END and link.target in going_on
        is_beside = is_beside and boxes[link.target].role != Role.RECURRENT
        return is_beside and any((link.target, spec) in returned for spec in link.specs)

    def likeness(link: Link) -> tuple[bool, bool, bool, bool, int, float]:
        source, target = boxes[link.source], boxes[link.target]
        made = results[link.target] or [target.result]
        has_size = any(spec.size == other.size for spec in link.specs for other in made)
        has_rank = any(len(s.shape) == len(other.shape) for s in link.specs for other in made)
        is_stream = source.form == Form.PORT and ports[source.title] > 1
        is_summed = link in shortcuts or source.form == Form.SUM or is_stream
        is_residual = target.form == Form.SUM and is_summed
        size = max((spec.size for spec in link.specs), default=0) * has_size
        return not is_state(link), has_size, has_rank, is_residual, size, up_to[link.source]

    of_links: dict[Link, str] = {}
    of_boxes = {name: name for name in boxes}
    for name, found in entering.items():
        for link in found:  # A box that two tracks pass through hands on each tensor to its own.
            kept = (other for other in entering.get(link.source, ()) if other.specs == link.specs)
            of_links[link] = next((of_links[other] for other in kept), of_boxes[link.source])
        found.sort(key=likeness, reverse=True)
        of_boxes[name] = of_links[found[0]]
    return of_links, of_boxes


def are_parts(fan: list[Link]) -> bool:
    """Whether these links from one box are three or more, and no two carry the same tensor."""
    values = [value for link in fan for value in link.values]
    return bool(fan[2:]) and len(set(values)) == len(values)


def _heaviest(boxes: Mapping[str, Box], pairs: Iterable[tuple[str, ...]]) -> dict[str, float]:
    """The weight of the heaviest path to each box, given the pairs in the order of the flow."""
    own = {name: 1 + _WEIGHT * box.share for name, box in boxes.items()}
    found = dict(own)
    for first, second in pairs:
        found[second] = max(found[second], found[first] + own[second])
    return found


def _middles(boxes: Mapping[str, Box], rows: Mapping[str, int], links: list[Link]) -> set[Link]:
    """The links along the middle one of each three or more branches, up to where they join."""
    leaving, entering = defaultdict(list), Counter(link.target for link in links)
    for link in links:
        leaving[link.source].append(link)
    found: set[Link] = set()
    for source, fan in list(leaving.items()):
        row = min(rows[link.target] for link in fan)
        branches = [k for k in fan if rows[k.target] == row and entering[k.target] == 1]
        branches += [k for k in fan if k not in branches] if branches[1:] and are_parts(fan) else []
        is_head = boxes[source].form == Form.SUM and row > rows[source] + 1
        way = [branches[(len(branches) - 1) // 2]] if branches[2:] and not is_head else []
        for link in way:
            way += leaving[link.target][: entering[link.target] == 1]
        found.update(way)
    return found


def _shortcuts(links: list[Link]) -> set[Link]:
    """The links between boxes that a longer path joins as well. Sets of boxes are bit masks.

    In a diff, a path that has been removed makes no shortcut of what has taken its place.
    """
    names = dict.fromkeys(name for link in links for name in link[:2])
    bits = {name: 1 << place for place, name in enumerate(names)}
    before, far_before = dict.fromkeys(names, 0), dict.fromkeys(names, 0)
    for link in (link for link in links if link.tone != Tone.REMOVED):
        far_before[link.target] |= before[link.source]
        before[link.target] |= before[link.source] | bits[link.source]
    return {link for link in links if far_before[link.target] & bits[link.source]}
