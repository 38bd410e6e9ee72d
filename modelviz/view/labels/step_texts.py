"""The title and the lines of the box of one layer or op."""

import re

from modelviz.ir.graph import NodeKind
from modelviz.ir.specs import Spec
from modelviz.passes.records import Idiom, Role, Step, idiom_of
from modelviz.passes.vocabulary import (
    SIGNS,
    THRESHOLDS,
    is_call,
    role_of,
)
from modelviz.view.labels.constants import with_all_operands
from modelviz.view.labels.learning import stacked_rounds
from modelviz.view.labels.names import (
    class_of,
    name_of,
    says_the_same,
)
from modelviz.view.labels.own_names import name_by_weights
from modelviz.view.labels.phrases import (
    joined,
    last_name,
    settings_text,
)
from modelviz.view.labels.short_titles import LONG_END
from modelviz.view.labels.sizes import size_notes
from modelviz.view.labels.variation import ACTIVATION
from modelviz.view.outline import Outline
from modelviz.view.records import Box, Form
from modelviz.view.slots import Slot

_SIGNS = SIGNS | {"pow": "^", "power": "^"}
_SIGNS |= THRESHOLDS | {"eq": "=", "ne": "≠"}
_VERBS = {"sub": "subtract", "mul": "multiply", "div": "divide", "neg": "negate"}
_VERBS |= {"amax": "max", "amin": "min"}
_LONG_FACTS = 36
"""More characters than this go below the name of a layer, and not after it."""
_HEAVY_NORM = 0.02
"""A norm gives its count of parameters only above this share, as an adaptive one has."""


def layer_box(slot: Slot, idiom: Idiom, facts: list[str]) -> Box:
    name, (usual, *cases) = name_of(slot), facts
    name = "" if idiom.name == f"LoRA {name.upper()}" and not slot.touch.name else name
    has_count = idiom.role != Role.NORM or slot.share > _HEAVY_NORM
    is_large = idiom.role in (Role.ATTENTION, Role.MODULE)
    thens = (other.then for other in map(idiom_of, slot.uses) if other)
    then = (ACTIVATION if len({*words}) > 1 else words[0] for words in zip(*thens, strict=True))
    has_comma = usual and (is_large or (" " in idiom.name and re.match(r"\d+ [a-z]", usual)))
    what = joined(f"{idiom.name}{',' * bool(has_comma)} {usual}".strip(), *then)
    if slot.outline.is_small and idiom.role == Role.ACTIVATION and not _is_mixed(slot.outline):
        what = _as_written(slot, what)
    if slot.touch.name or (name and name.lower() != idiom.name.lower()):
        is_told = says_the_same(name, idiom.name) and not (idiom.then or _is_bare_size(usual))
        is_told &= not idiom.name.endswith("bias") or "bias" in name
        lines = box_lines(usual if is_told else what, cases, size_notes(slot, has_count))
        return Box(slot.id, name, lines, idiom.role, is_named=True)
    if is_large or (len(usual) > _LONG_FACTS and not idiom.then):
        lines = box_lines(usual, cases, size_notes(slot))
        return Box(slot.id, idiom.name, lines, idiom.role, is_named=True)
    if idiom.role == Role.EMBEDDING and len(what) > LONG_END and usual and not slot.first.weights:
        return Box(slot.id, idiom.name, (usual, *cases), idiom.role)
    is_small = idiom.role in (Role.ACTIVATION, Role.RANDOM, Role.COLLECTIVE, Role.OP)
    notes = size_notes(slot, has_count and idiom.role != Role.CONV)
    form = Form.PILL if is_small else Form.BOX
    return Box(slot.id, what, (joined(*notes), *cases), idiom.role, form)


def _is_bare_size(text: str) -> bool:
    """As "768" and "4C" are, which need the name of their layer."""
    return bool(re.fullmatch(r"[\d,.]*[A-Z]?(/\d+)?", text) and text)


def box_lines(what: str, cases: list[str], notes: list[str]) -> tuple[str, ...]:
    """What it is and its size, and then what differs between its copies."""
    return joined(what, *notes), *cases


def _is_mixed(outline: Outline) -> bool:
    """Whether some activation has the field's spelling anyway, as a module or in a chain."""
    layers = (step.layer for step in outline.steps if step.layer)
    return any(
        layer.idiom.then or (layer.idiom.role == Role.ACTIVATION and is_call(layer))
        for layer in layers
        if layer.idiom
    )


def _as_written(slot: Slot, name: str) -> str:
    """The function that the code calls, if it is only spelled otherwise than the field's name."""
    layer = slot.first.layer if isinstance(slot.first, Step) else None
    titles = [step.title for step in layer.all_nodes()] if layer else []
    return titles[0] if titles == [name.lower()] else name


def op_box(slot: Slot, step: Step, given: list[Spec]) -> Box:
    name, notes = name_of(slot), size_notes(slot)
    if step.kind in (NodeKind.CONST, NodeKind.STATE):
        return Box(slot.id, name or last_name(step.title), (), Role.DATA, Form.STUB)
    if step.kind == NodeKind.PARAM:
        title = name if slot.touch.name or (slot.wrappers and name) else last_name(step.title)
        title = name_by_weights([step.title]) or title if title == "weight" else title
        shape, rounds = [*step.output().shape], stacked_rounds(slot)
        if rounds in shape:  # A label speaks of one layer.
            shape.remove(rounds)
        size = "×".join(str(n) for n in shape if n > 1) * (not slot.outline.is_small)
        return Box(slot.id, title, (joined(size, *notes),), Role.EMBEDDING, Form.PILL)
    role = Role.RANDOM if step.kind == NodeKind.RANDOM else role_of(step.title) or Role.OP
    what, form = op_text(with_all_operands(slot, step), len(given))
    if not (slot.outline.wishes.is_literal or slot.outline.is_small):
        what = _VERBS.get(what, what)
    if slot.touch.name or slot.touch.note or (name and name.lower() != step.title.lower()):
        role = role_of(class_of(slot)) or role
        return Box(slot.id, name or step.title, (joined(what, *notes),), role, is_named=True)
    if step.weights:
        return Box(slot.id, what, (joined(", ".join(map(last_name, step.weights)), *notes),), role)
    return Box(slot.id, what, (), role if form == Form.PILL else Role.DATA, form)


def op_text(step: Step, operands: int) -> tuple[str, Form]:
    sign = _SIGNS.get(step.title)
    if step.title in ("add", "mul") and operands > 1 and not step.weights:
        return _SIGNS[step.title], Form.SUM if step.title == "add" else Form.PRODUCT
    if sign and "right" in step.settings:
        return f"{sign} {step.settings['right']}", Form.PILL
    if step.title in ("add", "mul") and "left" in step.settings:
        return f"{sign} {step.settings['left']}", Form.PILL
    if sign and "left" in step.settings:
        return f"{step.settings['left']} {sign} x", Form.PILL
    return f"{step.title} {settings_text(step)}".strip(), Form.PILL
