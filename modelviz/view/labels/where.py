"""Says which uses of a panel something holds for: "in decoder", "in every second layer"."""

from bisect import bisect_right
from operator import attrgetter
from typing import NamedTuple

from modelviz.ir.specs import NO_SPEC
from modelviz.passes.records import Block, Item
from modelviz.view.labels.names import module_around, noun_for
from modelviz.view.labels.phrases import periodic_text
from modelviz.view.outline import Outline
from modelviz.view.slots import Slot

_START = attrgetter("start")
_FEW_OTHERS = 3
"""So many blocks with another panel, such as the dense ones at a stack's start, break no rule."""


class Where(NamedTuple):
    """Which uses of a panel something holds for."""

    text: str
    period: str = ""
    """As in "every second layer", if they are that regular."""
    start: int = 0
    """The place of the first of those."""
    is_exact: bool = True


def where_of(places: list[int], uses: list[Item], box: Slot) -> Where:
    """What tells the uses of a box's panel at these places from the others, as in "in decoder"."""
    outline, noun = box.outline, noun_for(box)
    if module := module_around([uses[place] for place in places], uses, outline):
        return Where(f"in {module}")
    title, *others = {uses[place].title for place in places}
    namesakes = [use for use in uses if use.title == title]
    if title[:1].isalpha() and not others and len(namesakes) < len(uses):
        if len(namesakes) == len(places):
            return Where(f"in {title}")
        if module := module_around([uses[place] for place in places], namesakes, outline):
            return Where(f"in {module}'s {title}")
    ranks, total = _ranks(uses, outline)
    chosen = sorted(ranks[place] for place in places)
    own = set(ranks) if total - len(ranks) <= _FEW_OTHERS else None
    if text := periodic_text(chosen, total, noun, own):
        return Where(f"in {text}", text, chosen[0])
    changing = {n for n, use in enumerate(uses) if isinstance(use, Block) and not keeps_shape(use)}
    if set(places) == changing:
        return Where("where the shape changes")
    count = chosen[-1] + 1
    if chosen[1:] and chosen in ([*range(count)], [*range(chosen[0], total)]):
        return Where(f"in the {'last' if chosen[0] else 'first'} {len(chosen)} {noun}s")
    if not (text := periodic_text(chosen, count, noun, own) if chosen[1:] else ""):
        return Where(f"in some {noun}s", is_exact=False)
    later = [use for use, rank in zip(uses, ranks, strict=True) if rank >= count]
    rest = later and module_around(later, uses, outline)
    text += f" (not in {rest})" if rest else f" of the first {count}"
    return Where(f"in {text}", text, chosen[0])


def _ranks(uses: list[Item], outline: Outline) -> tuple[list[int], int]:
    """The place of each among all the blocks of its stack's class, and how many those are. If
    they lie in no such blocks, one to each, it is their places among themselves."""
    starts = [outline.span(use).start for use in uses]
    around = (uses[0], *outline.blocks_around(uses[0]))
    kinds = (block.type for block in around if isinstance(block, Block))
    kind = next((kind for kind in kinds if kind in outline.stacked), None)
    spans = sorted((outline.span(b) for b in outline.root.walk() if b.type == kind), key=_START)
    ranks = [bisect_right(spans, start, key=_START) - 1 for start in starts]
    is_held = all(
        rank >= 0 and start in spans[rank] for rank, start in zip(ranks, starts, strict=True)
    )
    if is_held and len(set(ranks)) == len(ranks):
        return ranks, len(spans)
    order = sorted(starts)
    return [bisect_right(order, start) - 1 for start in starts], len(uses)


def keeps_shape(use: Item) -> bool:
    assert isinstance(use, Block)
    given, result = (next(iter(specs), NO_SPEC) for specs in (use.inputs.values(), use.outputs))
    return given.shape == result.shape
