"""The overlay of `--color-by`: each step's share of the parameters, FLOPs, memory or time."""

from collections.abc import Sequence

from msgspec.structs import replace

from modelviz.ir.graph import GraphKind, Transform
from modelviz.ir.measure import bytes_text, count_text, flops_of, flops_text, memory_of, params_of
from modelviz.passes.records import Block, Item
from modelviz.passes.vocabulary import is_end, is_transform
from modelviz.view.options import TIME
from modelviz.view.overlay import Overlay


def with_heat(overlay: Overlay, root: Block, measure: str) -> Overlay:
    """Adds the shares of `params`, `flops` or `memory`. A weight counts where it is first read."""
    if measure == TIME:
        return _with_time(overlay, root)
    amounts: dict[str, int] = {}
    unknown: set[str] = set()
    seen: set[str] = set()
    todo: list[tuple[Item, int, bool]] = [(root, 1, False)]
    while todo:
        item, rounds, is_endless = todo.pop()
        if not isinstance(item, Block):
            name = next(iter(item.covers), item.id)
            if measure == "params":
                amounts[name] = sum(size for key, size in item.weights.items() if key not in seen)
                seen.update(item.weights)
            else:
                amounts[name] = rounds * (
                    item.flops or 0 if measure == "flops" else memory_of(item)
                )
            if measure == "flops" and (item.flops is None or (is_endless and item.flops)):
                unknown.add(name)
        elif measure == "memory" and item.kind == GraphKind.MODULE and not item.subgraphs:
            covered = [name for step in item.nodes for name in step.covers]
            amounts |= dict.fromkeys(covered[-1:], rounds * memory_of(item))
        else:
            within = rounds * item.repeat, is_endless or is_transform(item, Transform.WHILE)
            todo += [(child, *within) for child in reversed(item.items())]
    total, caption = _total(root, measure)
    shares = {name: amount / total for name, amount in amounts.items() if amount and total}
    return replace(
        overlay, shares=shares, unknown=unknown, notes=(*overlay.notes, f"share of {caption}")
    )


def _with_time(overlay: Overlay, root: Block) -> Overlay:
    """The time of an op that `root` leaves out, such as a reshape, goes to the next that it has."""
    assert overlay.readings
    drawn = {name for step in root.all_nodes() if not is_end(step) for name in step.covers}
    amounts: dict[str, float] = {}
    waiting = 0.0
    for name, runs in overlay.readings.runs.items():
        waiting += sum(run.seconds for run in runs) * bool(amounts or name in drawn)
        if name in drawn:
            amounts[name], waiting = waiting, 0
    total = sum(amounts.values())
    shares = {name: amount / total for name, amount in amounts.items() if amount}
    from modelviz.view.reading_texts import seconds_text

    note = f"share of {seconds_text(total)}, measured {overlay.readings.timing}"
    return replace(overlay, shares=shares, notes=(*overlay.notes, note))


def _total(root: Block, measure: str) -> tuple[int, str]:
    if measure == "flops":
        flops = flops_of(root)
        return flops.known, flops_text(flops)
    if measure == "memory":
        return memory_of(root), f"{bytes_text(memory_of(root))} of activations"
    return params_of(root), f"{count_text(params_of(root))} parameters"


def share_of(covers: Sequence[str], overlay: Overlay) -> tuple[float, str]:
    """A box's share, and how it says so. It says nothing if it has none."""
    shares = overlay.shares or {}
    share = min(1, sum(shares.get(name, 0) for name in covers))
    text = percent(share) if share else ""
    if not overlay.unknown.isdisjoint(covers):
        text = f"≥ {text}" if text else "?"
    return share, text


def percent(share: float) -> str:
    if 0 < share < 0.0005:
        return "<0.1%"
    return f"{share:.1%}" if 0 < share < 0.095 else f"{share:.0%}"
