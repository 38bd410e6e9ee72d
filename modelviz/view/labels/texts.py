"""The title, the lines and the role of a box or a frame."""

import textwrap
from collections import Counter
from collections.abc import Mapping

from modelviz.ir.graph import GraphKind, NodeKind, Transform
from modelviz.ir.measure import count_text, weights_of
from modelviz.ir.specs import Spec
from modelviz.passes.records import Block, Fact, Group, Idiom, Role, Sharing, Step, idiom_of
from modelviz.passes.vocabulary import is_end, is_transform, role_of, span_text, stem
from modelviz.view.labels.names import class_of, name_of
from modelviz.view.labels.phrases import contents_text, joined, last_name, settings_text
from modelviz.view.records import Box, Form, Frame, FrameForm
from modelviz.view.slots import Slot

Said = Mapping[str, str]
"""The text of each of a box's facts, by name."""

_SIGNS = {"add": "+", "mul": "×", "sub": "−", "div": "÷", "pow": "^", "power": "^"}
_SIGNS |= {"gt": ">", "lt": "<", "ge": "≥", "le": "≤", "eq": "=", "ne": "≠"}
_ERROR_WIDTH, _ERROR_LINES = 52, 6


def own_facts(slot: Slot) -> dict[str, list[Fact]]:
    """The facts of each member's idiom. A block around one attention has that one's facts."""
    idioms = [idiom_of(member) or _attention_in(slot, member) for member in slot.members]
    found: dict[str, list[Fact]] = {}
    for idiom in idioms:
        for fact in idiom.facts if idiom else ():
            found.setdefault(fact.name, []).append(fact)
    return {name: facts for name, facts in found.items() if len(facts) == len(idioms)}


def _attention_in(slot: Slot, member: Block | Step) -> Idiom | None:
    span = slot.outline.span(member)
    idioms = map(idiom_of, slot.outline.steps[span.start : span.stop])
    found = [idiom for idiom in idioms if idiom and idiom.role == Role.ATTENTION]
    return found[0] if len(found) == 1 else None


def box_of(slot: Slot, said: Said, given: list[Spec], has_panel: bool) -> Box:
    """`given` is what flows into it."""
    first = slot.first
    if isinstance(first, Block):
        box = _block_box(slot, first, said, has_panel)
    elif is_end(first):
        count = len(first.layer.nodes) if first.layer else 0
        box = Box(slot.id, first.title, (f"{count} arrays",) * (count > 0), Role.DATA, Form.END)
    elif idiom := idiom_of(first):
        box = _layer_box(slot, idiom, said)
    else:
        box = _op_box(slot, first, given)
    if slot.copies > 1 and not isinstance(first, Block):
        box.title += f" ×{slot.copies}"
        box.form = Form.BOX
    if slot.is_in(slot.outline.marked) and (failed := _failed_step(slot)):
        inputs = failed.settings.get("inputs") or ", ".join(given)
        message = textwrap.wrap(failed.error, _ERROR_WIDTH, max_lines=_ERROR_LINES)
        lines = class_of(slot), f"given {inputs}" * bool(inputs), *message, failed.source
        title = failed.title if box.form in (Form.SUM, Form.PRODUCT) else box.title
        return Box(slot.id, f"✗ {title}", lines, Role.ERROR, is_named=True)
    return box


def _failed_step(slot: Slot) -> Step | None:
    steps = (s for step in slot.steps for s in (step.layer.all_nodes() if step.layer else [step]))
    return next((step for step in steps if step.error), None)


def _layer_box(slot: Slot, idiom: Idiom, said: Said) -> Box:
    name, facts = name_of(slot), ", ".join(filter(None, said.values()))
    what = joined(f"{idiom.name} {facts}".strip(), *idiom.then)
    if not name or stem(name).lower() == idiom.name.lower() == name.lower():
        if idiom.role in (Role.ATTENTION, Role.MODULE):
            lines = (joined(facts, *_notes(slot)),)
            return Box(slot.id, idiom.name, lines, idiom.role, is_named=True)
        is_small = idiom.role in (Role.ACTIVATION, Role.RANDOM, Role.OP)
        notes = _notes(slot, has_size=idiom.role not in (Role.NORM, Role.CONV))
        return Box(
            slot.id, what, (joined(*notes),), idiom.role, Form.PILL if is_small else Form.BOX
        )
    if idiom.role == Role.ATTENTION:
        what = facts if idiom.name in name.lower() else joined(idiom.name, facts)
    notes = _notes(slot, has_size=idiom.role != Role.NORM)
    return Box(slot.id, name, (joined(what, *notes),), idiom.role, is_named=True)


def _op_box(slot: Slot, step: Step, given: list[Spec]) -> Box:
    if step.kind in (NodeKind.CONST, NodeKind.STATE):
        return Box(slot.id, name_of(slot) or last_name(step.title), (), Role.DATA, Form.STUB)
    if step.kind == NodeKind.PARAM:
        title = name_of(slot) if slot.wrappers else ""
        title = title or last_name(step.title)
        return Box(slot.id, title, (joined(*_notes(slot)),), Role.EMBEDDING, Form.PILL)
    role = Role.RANDOM if step.kind == NodeKind.RANDOM else role_of(step.title) or Role.OP
    what, form = f"{step.title} {settings_text(step)}".strip(), Form.PILL
    sign = _SIGNS.get(step.title)
    if step.title in ("add", "mul") and len(given) > 1 and not step.weights:
        what, form = _SIGNS[step.title], Form.SUM if step.title == "add" else Form.PRODUCT
    elif sign and "right" in step.settings:
        what = f"{sign} {step.settings['right']}"
    elif sign and "left" in step.settings:
        what = f"{step.settings['left']} {sign}"
    name = name_of(slot)
    if name and name.lower() != step.title.lower():
        role = role_of(class_of(slot)) or role
        return Box(slot.id, name, (joined(what, *_notes(slot)),), role, is_named=True)
    if step.weights:
        names = ", ".join(map(last_name, step.weights))
        return Box(slot.id, what, (joined(names, *_notes(slot)),), role)
    return Box(slot.id, what, (), role if form == Form.PILL else Role.DATA, form)


def _block_box(slot: Slot, block: Block, said: Said, has_panel: bool) -> Box:
    facts = ", ".join(filter(None, said.values()))
    if block.kind == Group.RANGE:
        return _range_box(slot, block)
    title, kind = _block_title(slot, block)
    is_unstated = not slot.is_exact and not has_panel
    lines = [joined(kind, settings_text(block) * (not facts)), facts]
    if block.idiom and block.idiom.name != title and not slot.outline.wishes.is_literal:
        lines = ["", ", ".join(filter(None, (block.idiom.name, facts)))]
    elif has_panel and facts and slot.count == 1:
        lines[0] = ""
    lines = [line for line in lines if line] or [""]
    lines[-1] = joined(lines[-1], *_notes(slot), "not all equal" * is_unstated)
    role = _role(slot, block)
    is_layer = role_of(block.type) and not block.subgraphs and len(block.nodes) == 1
    if not (has_panel or facts or is_layer or slot.outline.is_phase(block)):
        member = slot.members[0]
        lines.append(contents_text(member) if isinstance(member, Block) else "")
    return Box(slot.id, title, tuple(lines), role, Form.BOX if is_layer else Form.CLOSED, True)


def _range_box(slot: Slot, block: Block) -> Box:
    items = slot.outline.items(block)
    if all(map(is_end, items)):
        names = ", ".join(item.title for item in items)
        return Box(slot.id, f"{len(items)} more {items[0].kind}s", (names,), Role.DATA, Form.END)
    named = [item for item in items if item.title and (idiom_of(item) or item.weights)]
    named = [item for item in items if isinstance(item, Block) and item.title] or named or items
    first, last = (
        item.title or (idiom_of(item) or Idiom("…", Role.OP)).name for item in (named[0], named[-1])
    )
    lines = joined(*_notes(slot)), contents_text(block)
    title = span_text(first, last) if named[1:] else f"{first} …"
    return Box(slot.id, title, lines, Role.MODULE, Form.CLOSED, True)


def _block_title(slot: Slot, block: Block) -> tuple[str, str]:
    """A title, and the class if that adds anything."""
    name, kind = name_of(slot), class_of(slot)
    if block.kind == GraphKind.FUNCTION and block.method:
        kind = ""
    title = name or kind or (block.idiom.name if block.idiom else block.type)
    if block.repeat != 1:
        title = f"{block.title} ×{block.repeat}"
        title, kind = (title, name) if name != block.title else (title, "")
    if slot.count > 1:
        title = f"{title}, ×{slot.count}" if block.repeat != 1 else f"{title} ×{slot.count}".strip()
    is_idle = stem(kind).lower() in (stem(name).lower().replace("_", ""), "sequential")
    return title, "" if is_idle or kind == name or not name else kind


def _role(slot: Slot, block: Block) -> Role:
    """That of the layers that make up most of it."""
    if block.idiom:
        return block.idiom.role
    weights: Counter[Role] = Counter()
    span = slot.outline.span(block)
    for step in slot.outline.steps[span.start : span.stop]:
        if idiom := idiom_of(step):
            weights[idiom.role] += 1 + sum(step.weights.values())
    if weights[Role.ATTENTION]:
        return Role.MODULE if slot.outline.has_residual(block) else Role.ATTENTION
    main = max(weights, key=weights.__getitem__, default=None)
    if main in (Role.CONV, Role.RECURRENT, Role.EMBEDDING):
        return main
    return role_of(block.type) or Role.MODULE


def _notes(slot: Slot, has_size: bool = True) -> list[str]:
    """Its parameters, and whether it shares them."""
    outline, first = slot.outline, slot.first
    chain = [uses[0] for uses in (*slot.wrappers, slot.uses)]
    sharing = next((item for item in chain if item.sharing), None)
    parallel = ["in parallel"] * slot.is_parallel
    if sharing and sharing.sharing == Sharing.TIED:
        return [f"tied to {sharing.tied_to}" if sharing.tied_to else "tied", *parallel]
    notes = ["shared"] * bool(sharing) + parallel
    if not has_size or outline.is_phase(first):
        return notes
    rows = [slot.uses[i : i + slot.copies] for i in range(0, len(slot.uses), slot.copies)]
    sizes = {tuple(map(outline.params, row)) for row in rows}
    if len(sizes) > 1 or not any(each := sizes.pop()):
        return notes
    if slot.copies == 1:
        return [count_text(each[0]), *notes]
    total = sum({k: v for use in rows[0] for k, v in weights_of(use).items()}.values())
    if total == sum(each) and len(set(each)) == 1:
        return [f"{count_text(each[0])} each", *notes]
    if total == each[0]:
        return [count_text(total), *dict.fromkeys(["shared", *notes])]
    return [f"{count_text(total)} in all", *["partly shared"] * (total < sum(each)), *notes]


def frame_of(slot: Slot) -> Frame:
    block = slot.first
    assert isinstance(block, Block)
    title, kind = _block_title(slot, block)
    notes = _notes(slot)
    form = FrameForm.COPIES if slot.copies > 1 else FrameForm.FRAME
    if is_transform(block, Transform.SCAN, Transform.WHILE):
        form = FrameForm.LOOP
    elif "shared" in notes:
        form = FrameForm.SHARED
    return Frame(slot.id, title, (joined(kind, settings_text(block)), joined(*notes)), form)


def panel_heading(slot: Slot) -> tuple[str, str]:
    """A title, and a line under it."""
    block = slot.first
    assert isinstance(block, Block)
    names = [name_of(slot), class_of(slot), block.idiom.name if block.idiom else ""]
    if slot.outline.has_residual(block):  # A list of such blocks is called `layers` or `blocks`.
        names = names[1:] + names[:1]
    title, *others = [*dict.fromkeys(filter(None, names)), "block"]
    return title, others[0] if others[1:] and not slot.outline.has_residual(block) else ""
