"""What the explorer's tree, search and side panel know about each thing that was traced."""

from collections.abc import Hashable, Mapping
from typing import Any

from modelviz.explorer.parts import OPS
from modelviz.ir.graph import Graph
from modelviz.ir.measure import bytes_text, flops_of, flops_text, memory_of, params_of
from modelviz.ir.overlay import Mark
from modelviz.passes.records import Item


class Facts:
    """Records without names, so that equal blocks share them."""

    def __init__(self, marks: Mapping[str, Mark]) -> None:
        self._marks = marks
        self.records: list[dict[str, Any]] = []
        self._places: dict[Hashable, int] = {}

    def add(self, item: Item) -> int:
        flops, memory, mark = flops_of(item), memory_of(item), self._marks.get(item.id)
        record: dict[str, Any] = {
            "kind": item.kind,
            "settings": tuple(item.settings.items()),
            "outputs": item.outputs,
            "source": item.source,
            "params": params_of(item),
            "change": (mark.tone, *mark.notes) if mark else (),
            "flops": "" if flops.is_zero else flops_text(flops),
            "memory": bytes_text(memory) if memory else "",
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
