"""What the side panel says of a thing's weights, and of the whole model's memory."""

from collections.abc import Iterator

from modelviz.ir.graph import GraphKind
from modelviz.ir.measure import share_text
from modelviz.passes.records import Item
from modelviz.view.labels.learning import counts_of
from modelviz.view.model import Model


def training_facts(item: Item, model: Model) -> Iterator[tuple[str, str]]:
    """Names and values. There are none for what goes without saying."""
    if model.overlay.frozen and any(counts := counts_of([item], model.overlay.frozen)):
        share = f"{counts.trainable:,} trainable ({share_text(counts.share)})"
        yield "weights", share if all(counts) else counts.word
    if item.kind == GraphKind.ROOT and (memory := model.peak_memory):
        yield "peak memory", memory.text
        yield from ((f"memory of {name}", size) for name, size in memory.parts())
