"""Decides whether rows of blocks, of which some are longer, can be one box that says "×n"."""

from collections.abc import Set

from modelviz.passes.records import Block
from modelviz.passes.regroup import depth_first
from modelviz.passes.vocabulary import is_call
from modelviz.view.containers import taken_copies
from modelviz.view.kinds import kind_of
from modelviz.view.slots import Slot


def is_row(box: Slot) -> bool:
    """Whether it is one call, or several equal ones that each feed the next."""
    signatures, first = box.outline.repeats.signatures, box.first
    if not (isinstance(first, Block) and is_call(first)) or box.is_parallel or first.sharing:
        return False
    return all(len({signatures[use.id] for use in row}) == 1 for row in box.rows)


def differ_only_in_depth(boxes: list[Slot], with_letter: Set[str]) -> bool:
    """The blocks that are `with_letter` have an n already, so no row around them can have one."""
    if not all(is_row(box) and _is_whole_row(box) for box in boxes):
        return False
    outline = boxes[0].outline
    taken = with_letter | outline.wishes.edited.touches.keys()
    uses = [use for box in boxes for level in (*box.wrappers, box.uses) for use in level]
    if taken and any(item.id in taken for item in depth_first(uses)):
        return False
    rows = [taken_copies(row, outline) for box in boxes for row in box.rows]
    return all(map(all, rows)) or not any(any(row[:-1]) for row in rows)


def _is_whole_row(box: Slot) -> bool:
    """Whether no block of its kind lies beside it, which n would seem to count too."""
    siblings = box.parent.children if box.parent else [box]
    return sum(kind_of(other.members[0]) == kind_of(box.first) for other in siblings) == 1
