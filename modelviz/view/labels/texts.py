"""The title and the lines of a box or a frame."""

import re
import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence

from modelviz.ir.graph import Transform
from modelviz.ir.measure import weights_of
from modelviz.ir.specs import Spec
from modelviz.passes.idioms.lora import adapters_in
from modelviz.passes.records import Block, Group, Item, Role, Step, idiom_of
from modelviz.passes.vocabulary import (
    is_end,
    is_method,
    is_sum,
    is_transform,
    role_of,
    stem,
)
from modelviz.view.containers import held_blocks, joins_skips
from modelviz.view.kinds import FEW_LAYERS, is_loop_of_one_layer
from modelviz.view.labels.calls import Calls
from modelviz.view.labels.exits import exits_text
from modelviz.view.labels.facts import (
    channels_text,
    other_mixers,
    role_of_block,
    size_text,
    with_resampling,
)
from modelviz.view.labels.names import (
    class_of,
    is_entry,
    is_mere_place,
    is_name_of_whole,
    is_section_name,
    name_of,
    says_the_same,
)
from modelviz.view.labels.phrases import (
    LONGEST_TITLE,
    Phrase,
    contents_text,
    facts_lines,
    joined,
    series_phrase,
    settings_text,
)
from modelviz.view.labels.range_texts import LIGHT_RANGE, range_box
from modelviz.view.labels.short_titles import end_title
from modelviz.view.labels.sizes import size_notes, ties_within
from modelviz.view.labels.step_texts import box_lines, layer_box, op_box
from modelviz.view.labels.variation import DEPTH
from modelviz.view.records import Box, Calling, Form, Frame, FrameForm
from modelviz.view.slots import Slot

_ERROR_WIDTH, _ERROR_LINES = 52, 6
_LONG_CLASS = 16
"""A class with more characters than this would make the box of each stage wide."""
_OWN_LAYERS = 0.25
"""The share of a container at which its own layers are named beside its blocks."""
_OWN_BLOCK = 0.1
"""And the share at which an MLP or an attention is, such as a projector after a backbone."""


def box_of(slot: Slot, said: Mapping[str, Phrase], given: list[Spec], calls: Calls) -> Box:
    """`said` is what it says of each of its facts, and `given` is what flows into it."""
    first, facts = slot.first, facts_lines(said.values())
    if isinstance(first, Block):
        is_range = first.kind == Group.RANGE
        box = range_box(slot, first) if is_range else _block_box(slot, first, facts, calls)
    elif is_end(first):
        count = len(first.layer.nodes) if first.layer else 0
        lines = (f"{count} arrays",) * (count > 0)
        box = Box(slot.id, slot.touch.name or end_title(slot), lines, Role.DATA, Form.END)
    elif idiom := idiom_of(first):
        box = layer_box(slot, idiom, facts)
    else:
        box = op_box(slot, first, given)
    if slot.copies > 1 and not isinstance(first, Block):
        is_chain = not box.is_named and (idiom := idiom_of(first)) and idiom.then
        box.title = f"({box.title})" if is_chain else "add" if is_sum(first) else box.title
        box.title, box.form = f"{box.title} ×{slot.copies}", Form.BOX
    is_many = slot.is_parallel or "experts" in said
    box.is_parallel = is_many and box.form in (Form.BOX, Form.CLOSED)
    failed = _failed_step(slot) if slot.is_in(slot.outline.marked) else None
    return _error_box(slot, box, failed, given) if failed else box


def frame_of(slot: Slot) -> Frame:
    block, notes = slot.first, size_notes(slot)
    assert isinstance(block, Block)
    title, kind = _block_title(slot, block)
    is_copies = slot.copies > 1 or slot.has_weights_for_each_round
    form = FrameForm.COPIES if is_copies else FrameForm.FRAME
    if is_transform(block, Transform.SCAN, Transform.WHILE) and not is_copies:
        form = FrameForm.LOOP
    elif "shared" in notes:
        form = FrameForm.SHARED
    if slot.outline.wishes.is_literal:
        return Frame(slot.id, title, (joined(kind, settings_text(block)), joined(*notes)), form)
    has_tied = notes and slot.level > 0 and not is_copies and ties_within(block)
    line = joined(kind * (block.repeat != 1), *notes) + " incl. tied" * bool(has_tied)
    return Frame(slot.id, title, (line,), form)


def _failed_step(slot: Slot) -> Step | None:
    steps = (s for step in slot.steps for s in (step.layer.all_nodes() if step.layer else [step]))
    return next((step for step in steps if step.error), None)


def _error_box(slot: Slot, plain: Box, failed: Step, given: list[Spec]) -> Box:
    inputs = failed.settings.get("inputs") or ", ".join(given)
    message = textwrap.wrap(failed.error, _ERROR_WIDTH, max_lines=_ERROR_LINES)
    lines = class_of(slot), f"given {inputs}" * bool(inputs), *message, failed.source
    title = failed.title if plain.form in (Form.SUM, Form.PRODUCT) else plain.title
    return Box(slot.id, f"✗ {title}", lines, Role.ERROR, is_named=True)


def _block_box(slot: Slot, block: Block, facts: list[str], calls: Calls) -> Box:
    has_panel, is_listed = calls.say_all, calls.calling == Calling.HELD
    (title, kind), (usual, *cases) = _block_title(slot, block, has_panel), facts
    idiom = None if slot.outline.wishes.is_literal else idiom_of(slot.members[0])
    size = size_text(slot) if is_listed else ""  # It takes the place of the count of parameters.
    member, outline = slot.members[0], slot.outline
    is_layer = role_of(block.type) and not block.subgraphs and len(block.nodes) == 1
    contents = kind * (is_listed and is_entry(title))
    is_loop = is_loop_of_one_layer(slot)
    if isinstance(member, Block) and not (has_panel or idiom or is_layer or is_loop):
        contents = "" if outline.is_phase(block) else contents_text(member, outline.is_hidden)
        if (kind or not usual) and _is_few_layers(slot) and not outline.wishes.is_literal:
            kind, contents = contents, ""  # Where room is short, they say more than its class.
    if is_loop:
        cell = idiom_of(slot.children[0].first)
        assert cell
        what = joined(f"{cell.name} {facts_lines(series_phrase([f]) for f in cell.facts)[0]}", kind)
    elif idiom:
        kind = "" if says_the_same(title.rpartition(" ×")[0] or title, idiom.name) else idiom.name
        what = ", ".join(filter(None, (kind, usual)))
    else:
        is_undrawn = not any(call.letter for call in calls.calls)  # Else its letters give widths.
        is_undrawn |= slot.count == 1 and not is_listed  # It is the only use, or has none to give.
        what = usual or settings_text(block) or channels_text(slot) * is_undrawn
        widths = set() if calls.calls else {*map(channels_text, held_blocks(slot))} - {""}
        if len(widths) == 1:  # No panel gives it.
            what = ", ".join(dict.fromkeys(filter(None, [*widths, what])))
        if usual and has_panel and (mixers := other_mixers(slot)):
            what = joined(*mixers, f"attention, {what}")
        is_told = has_panel and (what or is_listed or slot.rounds > 1 or len(kind) > _LONG_CLASS)
        is_told = is_told and (is_listed or not is_mere_place(title))
        what = joined("" if is_told else kind, what)
        if is_listed:
            what = joined("concat" * joins_skips(slot), ", ".join(filter(None, [what, size])))
            what = with_resampling(what, slot)
    is_unstated = not (slot.is_exact or has_panel)
    unseen = ties_within(block) if is_listed or not has_panel else []
    unseen += [] if calls.calls else _own_norms(slot)
    unseen += adapters_in(block) if slot.count > 1 or not calls.calls else []
    notes = [*size_notes(slot, has_count=not size), *unseen]
    lines = box_lines(what, cases, [*notes, "not all equal" * is_unstated])
    if is_listed:
        lines += (own := _own_layers(slot), exits_text(slot))
        contents = contents or ("" if own else _with_layers(_stem(slot)))
    form = Form.BOX if is_layer else Form.CLOSED
    role = role_of_block(block, outline)
    return Box(slot.id, title, lines, role, form, is_named=True, contents=contents)


def _own_norms(slot: Slot) -> list[str]:
    """What an MLP or an attention must tell of a norm at either end of its module. Of several
    inputs, only the one that its residual takes counts."""
    if not ((idiom := idiom_of(slot.first)) and idiom.role in (Role.LINEAR, Role.ATTENTION)):
        return []
    outline, span = slot.outline, slot.outline.span(slot.first)
    idioms = ((n, idiom_of(outline.steps[n])) for n in span)
    norms = [n for n, idiom in idioms if idiom and idiom.name.endswith("Norm")]
    sources = {source for n in span for source, _ in outline.entering[n] if source not in span}
    later = (reader for reader, _ in outline.leaving[span[-1]] if is_sum(outline.steps[reader]))
    added = {source for n in later for source, _ in outline.entering[n]}
    main = sources if len(sources) == 1 else sources & added
    is_pre = any(source in main for n in norms for source, _ in outline.entering[n])
    return ["pre-norm"] * is_pre + ["post-norm"] * (span[-1] in norms)


def _is_few_layers(slot: Slot) -> bool:
    """Whether the field has a word for each of its few layers, of which it has several."""
    parts = [child for child in slot.children if child.children or idiom_of(child.first)]
    is_light = slot.count == 1 and slot.share < LIGHT_RANGE
    return is_light and 1 < len(parts) <= FEW_LAYERS and all(idiom_of(p.first) for p in parts)


def _own_layers(container: Slot) -> str:
    """As in "with 4 Conv", if much of a container lies outside the blocks that it refers to."""
    held, params = held_blocks(container), container.outline.params
    others = (c for c in container.children if c.children and idiom_of(c.first) and c not in held)
    large = (
        other for other in others if params(other.first) > _OWN_BLOCK * params(container.first)
    )
    if names := ", ".join(filter(None, map(name_of, large))):
        return f"with {names}"
    layers = (child for child in container.children if not child.children)
    heavy = [child for child in layers if idiom_of(child.first) and child.first.weights]
    if sum(child.share for child in heavy) < _OWN_LAYERS * container.share:
        return ""
    if len(heavy) == 1 == heavy[0].copies and (name := name_of(heavy[0])):
        return f"with {name}"
    return _with_layers([child.first for child in heavy for _ in range(child.copies)])


def _with_layers(layers: Sequence[Item]) -> str:
    idioms = filter(None, map(idiom_of, layers))
    counts = Counter(idiom.name for idiom in idioms if idiom.role != Role.NORM)
    text = ", ".join(f"{n} {name}".removeprefix("1 ") for name, n in counts.items())
    return "with " * bool(counts) + text


def _stem(tower: Slot) -> list[Step]:
    """The convolutions or the table by which it turns a model's input into what its blocks get."""
    outline, start = tower.outline, tower.outline.span(tower.first).start
    starts = (outline.span(held.first).start for held in held_blocks(tower))
    numbers = range(start, min(starts, default=start))
    layers = [
        number
        for number in numbers
        if (idiom := idiom_of(step := outline.steps[number])) and step.weights
        if idiom.role == Role.CONV or idiom.name == "Embedding"
    ]
    sources = (source for number in layers for source, _ in outline.entering[number])
    return [outline.steps[n] for n in layers] * any(is_end(outline.steps[s]) for s in sources)


def _is_unrolled(slot: Slot) -> bool:
    """Whether its copies are one cell, or one layer on sequences of length 1, time after time."""
    first, *later = slot.rows[0]
    if slot.is_parallel or not later or weights_of(first) != weights_of(later[0]):
        return False
    layers = ((step, idiom) for step in slot.steps if (idiom := idiom_of(step)))
    return any(
        idiom.role == Role.RECURRENT
        and (idiom.name.endswith("cell") or 1 in step.output().shape[:2])
        for step, idiom in layers
    )


def _block_title(slot: Slot, block: Block, has_panel: bool = False) -> tuple[str, str]:
    """A title, and what else names it. If it `has_panel`, the heading of that gives its class."""
    name, kind = name_of(slot), class_of(slot)
    if is_method(block) or (name and not slot.outline.wishes.prints.classes):
        kind = ""
    if block.repeat != 1:  # A loop is named after its body, if that is one module.
        inner = name_of(slot.children[0]) if len(slot.children) == 1 else ""
        name = name if name != block.title else inner
        is_over_time = any(i and i.role == Role.RECURRENT for i in map(idiom_of, slot.steps))
        is_as_written = slot.outline.wishes.is_literal or slot.outline.is_small
        loop = block.title if is_as_written or not is_over_time else ""
        title = f"{name or loop} ×{block.repeat}".lstrip() + " steps" * is_over_time
        is_untold = block.runs_backwards and not re.search(r"backward|bwd|reverse", name)
        kind = joined(loop * bool(name), "backwards" * (is_over_time and is_untold))
        return title + f", ×{slot.count}" * (slot.count > 1), kind
    title = name or kind or (block.idiom.name if block.idiom else block.type)
    title = title or "block" * (slot.count > 1 and len(slot.steps) > 2 * len(slot.members))
    if slot.touch.name:  # It may be that of the module around the stack.
        is_list = len(slot.touched_uses) < len(slot.members)
    else:
        is_list = is_entry(name) or is_section_name(slot, name)
    if slot.count > 1 and name and kind and is_list and name != kind:
        title = f"{name}: {kind} ×{slot.count}"
        is_long = len(title) > LONGEST_TITLE or (has_panel and len(kind) > _LONG_CLASS)
        return f"{name}: {slot.count} blocks" if is_long else title, ""
    if slot.count > 1 and not kind and is_name_of_whole(slot, name):
        return f"{name}: {slot.count} blocks", ""
    if slot.count > 1 or slot.depths:
        title = f"{title} ×{DEPTH if slot.depths else slot.count}".strip()
        title += " steps" * _is_unrolled(slot)
    own, general = (stem(text).lower().replace("_", "") for text in (name, kind))
    is_in_name = own == general or (len(general) > _LONG_CLASS and general in own)
    return title, kind if name and not is_in_name else ""
