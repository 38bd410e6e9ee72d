"""What the explorer's tree, search and side panel know about each thing that was traced."""

from collections.abc import Hashable
from typing import Any

from modelviz.explorer.parts import OPS
from modelviz.explorer.training import training_facts
from modelviz.ir.graph import Graph
from modelviz.ir.measure import bytes_text, flops_of, flops_text, memory_of, params_of
from modelviz.ir.overlay import Tone
from modelviz.passes.records import Block, Item
from modelviz.passes.regroup import holding
from modelviz.view.model import Model


class Facts:
    """Records without names, so that equal blocks share them."""

    def __init__(self, model: Model) -> None:
        marks = model.overlay.marks
        self._model, self._marks = model, marks
        self._removed = {name for name, mark in marks.items() if mark.tone == Tone.REMOVED}
        self.records: list[dict[str, Any]] = []
        self._places: dict[Hashable, int] = {}

    def add(self, item: Item) -> int:
        mark, counted = self._marks.get(item.id), self._of_one_version(item)
        flops, memory = flops_of(counted), memory_of(counted)
        record: dict[str, Any] = {
            "kind": item.kind,
            "settings": tuple(item.settings.items()),
            "outputs": item.outputs,
            "source": item.source,
            "params": params_of(item),
            "change": (mark.tone, *mark.notes) if mark else (),
            "flops": "" if flops.is_zero else flops_text(flops),
            "memory": bytes_text(memory) if memory else "",
            "training": tuple(training_facts(item, self._model)),
        }
        if isinstance(item, Graph):
            record |= {"type": item.type, "method": item.method}
            record |= {"inputs": tuple(item.inputs.items()), "rounds": item.repeat - 1}
        elif item.kind in OPS:
            record |= {"op": item.title, "error": item.error}
        record = {key: value for key, value in record.items() if value}
        place = self._places.setdefault(tuple(record.items()), len(self.records))
        if place == len(self.records):
            self.records.append(record)
        return place

    def _of_one_version(self, item: Item) -> Item:
        """What was removed from a block is drawn in it, but is no part of its totals."""
        if not self._removed or not isinstance(item, Block):
            return item
        kept = [inner for inner in item.items() if inner.id not in self._removed]
        return holding(item, map(self._of_one_version, kept)) if kept else item
