"""What the lines into an attention carry, where the names of their sources do not tell."""

import re
from collections import Counter
from collections.abc import Iterable

from modelviz.passes.records import Step
from modelviz.view.records import Box, Panel

_USUAL_NAMES = (("q", "k", "v"), ("wq", "wk", "wv"), ("query", "key", "value"))


def name_operands(panel: Panel) -> None:
    """Writes q, k or v beside each such line, unless all follow from layers of those names."""
    boxes = {box.id: box for box in panel.content.boxes()}
    readers = Counter(link.source for link in panel.links)
    for name, box in boxes.items():
        use = box.uses[0] if box.uses else None
        operands = use.layer.operands if isinstance(use, Step) and use.layer else {}
        if not operands or _are_named(boxes.values()):
            continue
        for source in (boxes[link.source] for link in panel.links if link.target == name):
            letters = [k for k, ids in operands.items() if not ids.isdisjoint(source.covers)]
            if letters and readers[source.id] == 1 and len(letters) < len(operands):
                source.shape = ", ".join(letters)


def _are_named(boxes: Iterable[Box]) -> bool:
    """Whether three boxes have one of the usual names each."""
    words = [{*re.split(r"[\W_\d]+", box.title.lower())} for box in boxes]
    return any(
        all({name} in (w & {*names} for w in words) for name in names) for names in _USUAL_NAMES
    )
