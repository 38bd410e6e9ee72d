"""Lets an edit match a fold of several neighbours, such as the layers of a plain function."""

import fnmatch

from modelviz.ir.overlay import Overlay
from modelviz.passes.records import Block, Group
from modelviz.view.edits.finder import Finder
from modelviz.view.edits.grouping import wrap
from modelviz.view.labels.names import name_of
from modelviz.view.outline import Outline, Wishes
from modelviz.view.slots import Slot


def wrap_folds(finder: Finder, pattern: str) -> bool:
    """Makes a block of each copy of the folds that a figure calls so. Tells if there is one."""
    outline = Outline(finder.root, Overlay(), Wishes())
    slots, is_found = [Slot(outline, [outline.root])], False
    for slot in slots:
        name = slot.first.kind == Group.REPEAT and (name_of(slot) or "block")
        if name and slot.id not in finder.items and fnmatch.fnmatch(name, pattern.strip()):
            for use in slot.uses:
                assert isinstance(use, Block)
                wrap(finder, [finder.items[item.id] for item in use.items()], name)
            is_found = True
        else:
            slots += slot.children
    return is_found
