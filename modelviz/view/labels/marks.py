"""How an overlay's marks and a gradient show on a box or a frame."""

from modelviz.passes.records import Role, block_of
from modelviz.passes.regroup import depth_first
from modelviz.view.overlay import Mark, Tone
from modelviz.view.records import Box, Form, Frame
from modelviz.view.slots import Slot

SIGNS = {Tone.ADDED: "+ ", Tone.REMOVED: "− ", Tone.CHANGED: "Δ "}
_MOST_NOTES = 4


def add_marks(item: Box | Frame, slot: Slot) -> None:
    if mark := _mark_of(slot, is_closed=isinstance(item, Box)):
        if isinstance(item, Box) and item.form in (Form.SUM, Form.PRODUCT):
            item.title, item.form = slot.first.title, Form.PILL
        item.title, item.tone = SIGNS[mark.tone] + item.title, mark.tone
        item.lines += mark.notes
    elif slot.members[0].id in slot.outline.gradients:
        _make_gradient(item)
    if slot.outline.overlay.readings:
        from modelviz.view.labels.readings import add_readings

        add_readings(item, slot)


def _mark_of(slot: Slot, is_closed: bool) -> Mark | None:
    """Its own mark. A closed box also tells of the marks within it."""
    marks, first = slot.outline.overlay.marks, slot.first
    if not marks or not slot.is_in(slot.outline.marked):
        return None
    inner = block_of(first)
    wrappers = (marks.get(uses[0].id) for uses in slot.wrappers)
    own = marks.get(first.id) or next(filter(None, wrappers), None)
    if not inner or (own and own.is_whole) or not is_closed:
        return own
    found = [marks.get(item.id) for item in depth_first([inner]) if item is not inner or own]
    if not any(found):
        return own
    if all(mark and mark.is_whole and mark == found[0] for mark in found):
        return found[0]
    told = found if inner is not first else [own]
    notes = dict.fromkeys(note for mark in told if mark for note in mark.notes)
    return Mark(Tone.CHANGED, tuple(notes)[:_MOST_NOTES])


def _make_gradient(item: Box | Frame) -> None:
    """Shapes and sizes are told once, on the way forward."""
    if isinstance(item, Box):
        if item.form not in (Form.BOX, Form.CLOSED, Form.PILL) or item.role == Role.ERROR:
            return
        item.shape = item.contents = ""
    item.title, item.lines = f"∇ {item.title}", ()
