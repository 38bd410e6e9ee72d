"""What the figure says of how weights lie on devices. On one device, it says nothing."""

from collections.abc import Iterable

from modelviz.analysis.distribution import (
    REPLICATED,
    Distribution,
    device_bytes,
    group_text,
    placement_of,
)
from modelviz.ir.graph import Node, NodeKind
from modelviz.ir.measure import bytes_text, weights_of
from modelviz.passes.records import Block, Item, Role, idiom_of
from modelviz.view.labels.learning import reuses_weights, stacked_rounds
from modelviz.view.labels.phrases import joined
from modelviz.view.outline import Outline
from modelviz.view.slots import Slot


def weights_in(items: Iterable[Item], spread: Distribution) -> list[Node]:
    names = dict.fromkeys(name for item in items if spread.weights for name in weights_of(item))
    return [spread.weights[name] for name in names if name in spread.weights]


def mesh_line(outline: Outline) -> str:
    """For the heading of the figure."""
    spread = outline.overlay.distribution
    if not spread or not spread.has_devices:
        return ""
    weights = weights_in([outline.root], spread)
    held, whole = sum(map(device_bytes, weights)), sum(w.output().nbytes for w in weights)
    return joined(
        f"mesh {spread.mesh_text}" * bool(spread.mesh),
        f"all weights {common}" if (common := _common(weights)) else "",
        f"{bytes_text(held)} per device, of {bytes_text(whole)}" * (held < whole),
    )


def sharding_note(slot: Slot, around: Slot, is_closed: bool) -> str:
    """What a box or a frame adds to what the frame or heading `around` it has said."""
    spread = slot.outline.overlay.distribution
    if not spread or not spread.has_devices:
        return ""
    if slot.first.kind == NodeKind.INPUT:
        return _of_inputs(slot)
    is_told = reuses_weights(slot) or _common(weights_in(around.uses, spread))
    placements = "" if is_told else _of_weights(slot, spread)
    return joined(placements, _hidden_collectives(slot, spread) * is_closed)


def _of_inputs(slot: Slot) -> str:
    """One box may stand for all the arrays that came in one container."""
    arrays = (a for step in slot.steps for a in (step.layer.nodes if step.layer else [step]))
    common = _common(list(arrays))
    return common * (common != REPLICATED)


def _common(weights: list[Node]) -> str:
    found = set(map(placement_of, weights))
    return found.pop() if len(found) == 1 else ""


def _of_weights(slot: Slot, spread: Distribution) -> str:
    """A layer gives the placement of its matrices. A block that has several gives its bytes."""
    each = [weights_in([use], spread) for use in slot.uses]
    if not any(each):
        return ""
    rounds = stacked_rounds(slot)
    if isinstance(slot.first, Block) and not _common(each[0]):
        sizes = {sum(map(device_bytes, weights)) // rounds for weights in each}
        return f"{bytes_text(sizes.pop())} per device" if len(sizes) == 1 else ""
    texts = set()
    for weights in each:
        rank = max((len(weight.output().shape) for weight in weights), default=0)
        main = (weight for weight in weights if len(weight.output().shape) == rank)
        text = "; ".join(dict.fromkeys(map(placement_of, main)))
        is_usual = text == REPLICATED and rank - (rounds > 1) < 2  # As a norm's scale is.
        texts.add("" if is_usual else text)
    return texts.pop() if len(texts) == 1 else "sharding varies"


def _hidden_collectives(slot: Slot, spread: Distribution) -> str:
    idiom = idiom_of(slot.first)
    if not spread.collectives or (idiom and idiom.role == Role.COLLECTIVE):
        return ""
    ops = [*filter(None, map(spread.collectives.get, slot.covers))]
    if not ops or not (isinstance(slot.first, Block) or slot.first.layer):
        return ""
    kinds, groups = dict.fromkeys(str(op.collective) for op in ops), set(map(group_text, ops))
    return f"with {', '.join(kinds)} {groups.pop() if len(groups) == 1 else ''}".strip()
