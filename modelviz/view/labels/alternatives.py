"""The box of a panel that holds one kind of block in some uses, and another in others.

mlp
mixture of experts, top 8 of 256 · 1.82B
in layers.0: gated MLP, width 9216, SiLU · 63.7M
"""

from modelviz.passes.records import Block, Role, idiom_of
from modelviz.view.labels.facts import own_facts, role_of_block
from modelviz.view.labels.names import class_of, name_of, noun_for
from modelviz.view.labels.optional import odd_uses_note
from modelviz.view.labels.phrases import facts_lines, joined, ordinal, series_phrase
from modelviz.view.labels.sizes import size_notes
from modelviz.view.labels.variation import ByUse, with_given
from modelviz.view.labels.where import where_of
from modelviz.view.records import Box, Form
from modelviz.view.slots import Slot


def alternatives_box(slot: Slot, given: ByUse, common: ByUse) -> Box:
    """`given` and `common` have the facts of the panels that it refers to."""
    lines, roles = [], set()
    for kind in slot.alternatives:
        assert isinstance(kind.first, Block)
        facts = with_given(own_facts(kind), kind.uses, 1, given, common)
        usual, *cases = facts_lines(series_phrase(s, noun_for(slot)) for s in facts.values())
        what = ", ".join(filter(None, (kind_name(kind), usual)))
        where = "" if kind is slot.alternatives[0] else f"{_where(kind, slot)}: "
        lines += [where + joined(what, *size_notes(kind)), *(f"of those, {c}" for c in cases)]
        lines += [f"of those, it {note}"] if (note := odd_uses_note(kind)) and not cases else []
        roles.add(role_of_block(kind.first, slot.outline))
    role = Role.MODULE if len(roles) > 1 else roles.pop()
    return Box(slot.id, name_of(slot), tuple(lines), role, Form.CLOSED, is_named=True)


def kind_name(kind: Slot) -> str:
    idiom = idiom_of(kind.first)
    return idiom.name if idiom else class_of(kind)


def _where(kind: Slot, slot: Slot) -> str:
    ids = {use.id for use in kind.uses}
    where = where_of([n for n, use in enumerate(slot.uses) if use.id in ids], slot.uses, slot)
    if where.period and slot.alternatives[2:]:  # Another kind may come as often.
        return f"{where.text} from the {ordinal(where.start + 1)}"
    return where.text if where.is_exact else f"in {len(ids)} of {len(slot.uses)} {noun_for(slot)}s"
