"""What the explorer's boxes, tree, search and side panel know about each thing that was traced."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from modelviz.explorer.training import training_facts
from modelviz.ir.graph import OP_KINDS, NodeKind
from modelviz.ir.measure import flops_of, memory_of, params_of
from modelviz.ir.specs import Spec
from modelviz.passes.records import Block, Item, Role, Sharing, Step
from modelviz.passes.regroup import holding
from modelviz.passes.vocabulary import is_end, role_of
from modelviz.view.labels.phrases import contents_text, last_name, settings_text
from modelviz.view.labels.step_texts import op_text
from modelviz.view.model import Model
from modelviz.view.overlay import Tone
from modelviz.view.records import Form

OPS = (*OP_KINDS, NodeKind.CONST)
"""The kinds whose title says what they do. Other titles are names."""


class Facts:
    """Collects a record of facts for each item. A record has no name, so equal items share one."""

    def __init__(self, model: Model) -> None:
        self._model, self._marks = model, model.overlay.marks
        self._removed = {name for name, mark in self._marks.items() if mark.tone == Tone.REMOVED}
        layers = (block for block in model.regrouped.walk() if block.idiom and block.idiom.is_layer)
        self._roles = {block.id: block.idiom.role for block in layers if block.idiom}
        """The figure's colours. A class's name can mislead: GPT-2's Conv1D is a linear layer."""
        self.records: list[dict[str, Any]] = []
        self._indexes: dict[Hashable, int] = {}

    def of_tree(self, root: Block, known: Mapping[str, int] | None = None) -> dict[str, int]:
        """Returns each item's index in `records`, by id. Some blocks may be `known` already."""
        operands, found = Counter(edge.target for edge in root.edges), dict(known or {})
        for block in root.walk():
            if block.id not in found:
                found[block.id] = self._index_of(block, self._of_block(block))
            for step in block.nodes:
                found[step.id] = self._index_of(step, _of_step(step, operands[step.id]))
        return found

    def _index_of(self, item: Item, own: dict[str, Any]) -> int:
        mark, counted = self._marks.get(item.id), self._of_one_version(item)
        flops = flops_of(counted)
        record = own | {
            "kind": item.kind,
            "settings": tuple(item.settings.items()),
            "outputs": self._texts(item.outputs),
            "source": item.source,
            "params": params_of(item),
            "flops": flops.known,
            "isOpenEnded": not flops.complete,
            "memory": memory_of(counted),
            "sharing": _sharing_text(item),
            "isTied": item.sharing == Sharing.TIED,
            "change": (mark.tone, *mark.notes) if mark else (),
            "training": tuple(training_facts(item, self._model)),
        }
        index = self._indexes.setdefault(tuple(record.values()), len(self.records))
        if index == len(self.records):
            self.records.append({key: value for key, value in record.items() if value})
        return index

    def _of_block(self, block: Block) -> dict[str, Any]:
        role = self._roles.get(block.id) or role_of(block.type)
        is_layer = role and not block.subgraphs and len(block.nodes) == 1
        return {
            "form": Form.BOX if is_layer else Form.CLOSED,
            "role": role or Role.MODULE,
            "says": settings_text(block),
            "holds": "" if is_layer else contents_text(block, lambda _: False),
            "type": block.type,
            "method": block.method,
            "inputs": tuple(zip(block.inputs, self._texts(block.inputs.values()), strict=True)),
            "rounds": 0 if block.repeat == 1 else block.repeat,
        }

    def _texts(self, specs: Iterable[Spec]) -> tuple[str, ...]:
        is_named = self._model.traced.dimensions
        return tuple((spec.named_text for spec in specs) if is_named else specs)

    def _of_one_version(self, item: Item) -> Item:
        """Returns the item without what a diff has removed from it, which counts in no total."""
        if not self._removed or not isinstance(item, Block):
            return item
        kept = [inner for inner in item.items() if inner.id not in self._removed]
        return holding(item, map(self._of_one_version, kept)) if kept else item


def _of_step(step: Step, operands: int) -> dict[str, Any]:
    if step.kind == NodeKind.CONST:
        return {"form": Form.STUB, "role": Role.DATA, "op": last_name(step.title)}
    if step.kind == NodeKind.PARAM:
        return {"form": Form.PILL, "role": Role.EMBEDDING}
    if step.kind not in OPS:
        return {"form": Form.END if is_end(step) else Form.STUB, "role": Role.DATA}
    says, form = op_text(step, operands)
    role = Role.RANDOM if step.kind == NodeKind.RANDOM else role_of(step.title) or Role.OP
    role = Role.COLLECTIVE if step.collective else role
    return {"form": form, "role": role, "op": step.title, "says": says, "error": step.error}


def _sharing_text(item: Item) -> str:
    names_owner = item.sharing == Sharing.TIED and item.tied_to not in ("", item.title)
    return f"tied to {item.tied_to}" if names_owner else item.sharing or ""
