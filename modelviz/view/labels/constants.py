"""What a box says of a number that is not the same in all the blocks which it is drawn for."""

from msgspec.structs import replace

from modelviz.passes.records import Step
from modelviz.passes.vocabulary import SIDES
from modelviz.view.labels.names import noun_for
from modelviz.view.slots import Slot


def with_all_operands(slot: Slot, step: Step) -> Step:
    """The slot's first step, with "0.5 to 1" in the place of a number that varies."""
    return replace(step, settings=step.settings | _ranges(slot))


def constants_note(slot: Slot) -> str:
    """As in "a constant varies by layer", for a box whose inside no panel shows."""
    if not slot.outline.patterns.differ_in_numbers(slot.members):
        return ""
    return f"{'varies' if _ranges(slot) else 'a constant varies'} by {noun_for(slot)}"


def _ranges(slot: Slot) -> dict[str, str]:
    """By the side of an op on which a number stands, its least and greatest value."""
    first, found = slot.first, {}
    if isinstance(first, Step) and not first.layer and len(first.numbers) == 1:
        for side in first.settings.keys() & SIDES:
            values = {use.settings[side] for use in slot.uses if side in use.settings}
            if len(values) > 1 and slot.outline.patterns.differ_in_numbers(slot.uses):
                least, *between, most = sorted(values, key=float)
                found[side] = f"{least} {'to' if between else 'or'} {most}"
    return found
