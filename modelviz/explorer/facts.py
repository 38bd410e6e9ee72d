"""What the explorer's tree, search and side panel know about each thing that was traced."""

from collections.abc import Hashable
from typing import Any

from modelviz.ir.graph import Graph
from modelviz.ir.measure import bytes_text, flops_of, flops_text, memory_of, params_of
from modelviz.passes.records import Item


class Facts:
    """Records without names, so that equal blocks share them."""

    def __init__(self) -> None:
        self.records: list[dict[str, Any]] = []
        self._places: dict[Hashable, int] = {}

    def add(self, item: Item) -> int:
        flops, memory = flops_of(item), memory_of(item)
        record: dict[str, Any] = {
            "kind": item.kind,
            "settings": tuple(item.settings.items()),
            "outputs": item.outputs,
            "source": item.source,
            "params": params_of(item),
            "change": (item.change, *item.notes) if item.change else (),
            "flops": "" if flops.is_zero else flops_text(flops),
            "memory": bytes_text(memory) if memory else "",
        }
        if isinstance(item, Graph):
            record |= {"type": item.type, "method": item.method}
            record |= {"inputs": tuple(item.inputs.items()), "rounds": item.repeat - 1}
        elif item.kind in ("op", "random", "const"):
            record |= {"op": item.title, "error": item.error}
        record = {key: value for key, value in record.items() if value}
        place = self._places.setdefault(tuple(record.items()), len(self.records))
        if place == len(self.records):
            self.records.append(record)
        return place
