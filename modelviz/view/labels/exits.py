"""After which blocks of a closed tower the model takes its features, if not just after the last."""

from itertools import pairwise

from modelviz.passes.vocabulary import is_end
from modelviz.view.containers import held_blocks
from modelviz.view.labels.names import class_of, member_name
from modelviz.view.labels.phrases import periodic_text
from modelviz.view.slots import Slot

_MOST_EXITS = 6
"""A list of more would make it the widest box of the figure."""
_FEW_BLOCKS = 3
"""A level of a U has no more, and its lines already say how many skips they carry."""


def exits_text(tower: Slot) -> str:
    """As in "read after 6, 12, 18 layers", if its blocks follow one another."""
    outline, held, span = tower.outline, held_blocks(tower), tower.outline.span(tower.first)
    if tower.is_repeated or len({*map(class_of, held)}) != 1:
        return ""

    def readers(number: int) -> list[int]:
        return [reader for reader, _ in outline.leaving[number]]

    def is_taken(number: int) -> bool:
        """A record of many results, such as a library's hidden states, does not count."""
        later = (outline.steps[reader] for reader in readers(number) if reader not in span)
        return any(not (outline.is_late(step) or (is_end(step) and step.layer)) for step in later)

    blocks = sorted((b for one in held for b in one.members), key=lambda b: outline.span(b).start)
    spans = [*map(outline.span, blocks)]
    places = [place for place, own in enumerate(spans) if is_taken(own[-1])]
    is_chain = all(any(r in b for r in readers(a[-1])) for a, b in pairwise(spans))
    is_all = sum(map(is_taken, span)) == len(places)
    if not (is_chain and is_all and blocks[_FEW_BLOCKS:]) or places in ([], [len(blocks) - 1]):
        return ""
    noun = member_name(blocks[0], tower.first.title).removesuffix("s")
    if len(places) == len(blocks):
        return f"read after each {noun}"
    if places[_MOST_EXITS:]:
        where = periodic_text(places, len(blocks), noun)
        return f"read after {where or f'{len(places)} of its {noun}s'}"
    counts = ", ".join(str(place + 1) for place in places)
    return f"read after {counts} {noun}{'s' * (places != [0])}"
