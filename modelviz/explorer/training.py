"""What the side panel says of training a thing."""

from collections.abc import Iterator

from modelviz.ir.measure import share_text
from modelviz.passes.records import Item
from modelviz.view.labels.learning import counts_of
from modelviz.view.model import Model


def training_facts(item: Item, model: Model) -> Iterator[tuple[str, str]]:
    """Names and values. There are none for what goes without saying."""
    if model.overlay.frozen and any(counts := counts_of([item], model.overlay.frozen)):
        share = f"{counts.trainable:,} trainable ({share_text(counts.share)})"
        yield "weights", share if all(counts) else counts.word
