"""Chooses what a picture inside the explorer opens: one level, with modules closed."""

from collections.abc import Iterator, Set
from itertools import groupby

from modelviz.ir.graph import GraphKind
from modelviz.passes.records import Group
from modelviz.passes.vocabulary import is_end
from modelviz.view.building.build import Builder
from modelviz.view.choosing.choice import Choice
from modelviz.view.outline import Outline
from modelviz.view.records import View
from modelviz.view.slots import Slot

_MOST_BOXES = 48
"""More neighbours than this become ranges."""
_ROOMY = 30
"""While a picture has at most so many boxes, what is not a module is opened in it."""


def one_level(outline: Outline, ends: Set[str]) -> View:
    """Loops, branches and folds of several things are open while there is room.

    The `ends` are the inputs and outputs of the picture, which never go into a range.
    """
    builder = Builder(outline)
    opened, ranges = [builder.unfolder.root], {}
    boxes = len(opened[0].children)
    for slot in opened:
        ranges[slot] = tuple(_ranges(slot.children, ends))
        is_alone = sum(not is_end(child.first) for child in slot.children) == 1
        for child in slot.children:
            is_wanted = child.first.kind in (Group.REPEAT, GraphKind.TRANSFORM) or (
                is_alone and any(inner.children for inner in child.children)
            )
            fits = is_wanted and boxes + len(child.children) <= _ROOMY
            if fits or child.id in outline.wishes.focus:
                opened.append(child)
                boxes += len(child.children)
    inline = frozenset(slot.key for slot in opened[1:] if slot.id not in outline.wishes.focus)
    return builder.view(Choice(inline, ranges=ranges, depth=-1))


def _ranges(children: list[Slot], ends: Set[str]) -> Iterator[range]:
    """Even ones, so that any child is a few clicks away."""
    inner = [child.first for child in children if child.id not in ends]
    most = _MOST_BOXES // 4 if all(map(is_end, inner)) else _MOST_BOXES
    size = max(most // 2, -(-len(inner) // (most // 3)))
    for is_kept, run in groupby(range(len(children)), lambda place: children[place].id in ends):
        places = list(run)
        for start in () if is_kept or len(inner) <= most else places[:-1:size]:
            yield range(start, min(start + size, places[-1] + 1))
