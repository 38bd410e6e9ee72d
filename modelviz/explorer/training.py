"""What the side panel says of a thing's weights, and of the whole model's memory."""

from collections.abc import Iterator

from modelviz.analysis.distribution import Distribution, device_bytes, placement_of
from modelviz.ir.graph import GraphKind
from modelviz.ir.measure import bytes_text, share_text
from modelviz.passes.records import Item, Step
from modelviz.view.labels.learning import counts_of
from modelviz.view.labels.sharding import weights_in
from modelviz.view.model import Model


def training_facts(item: Item, model: Model) -> Iterator[tuple[str, str]]:
    """Yields rows as (name, value): frozen weights, sharding and peak memory, where it has any."""
    if model.overlay.frozen and any(counts := counts_of([item], model.overlay.frozen)):
        share = f"{counts.trainable:,} trainable ({share_text(counts.share)})"
        yield "parameters", share if all(counts) else counts.word
    if distribution := model.overlay.distribution:
        yield from _of_devices(item, distribution)
    if item.kind == GraphKind.ROOT and (memory := model.peak_memory):
        yield "peak memory", memory.text
        yield from memory.parts()


def _of_devices(item: Item, distribution: Distribution) -> Iterator[tuple[str, str]]:
    if item.kind == GraphKind.ROOT and distribution.mesh:
        yield "mesh", distribution.mesh_text
    weights = weights_in([item], distribution)
    if isinstance(item, Step) and not weights and item.sharding and not item.collective:
        weights = [item]  # An input, or state.
    if weights:
        yield "sharding", "; ".join(dict.fromkeys(map(placement_of, weights)))
    if weights and distribution.mesh:
        yield "per device", bytes_text(sum(map(device_bytes, weights)))
