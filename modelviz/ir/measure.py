"""Totals over a graph, and how to print them."""

from typing import NamedTuple

from modelviz.ir.facts import FROZEN
from modelviz.ir.graph import OP_KINDS, Graph, GraphKind, Node


class Flops(NamedTuple):
    known: int
    complete: bool
    """False if part of the work cannot be known: a while loop's trips, a custom kernel."""

    @property
    def is_zero(self) -> bool:
        return self.complete and not self.known


def weights_of(item: Node | Graph) -> dict[str, int]:
    """The distinct parameters in a node or graph: their elements, by name."""
    if isinstance(item, Node):
        return item.weights
    if not item.subgraphs:
        return item.own_weights()
    found: dict[str, int] = {}
    for graph in item.walk():
        found |= graph.own_weights()
    return found


def frozen_weights(traced: Graph) -> set[str]:
    """The names of the parameters that the trace marks as frozen."""
    return {name for node in traced.all_nodes() if FROZEN in node.facts for name in node.weights}


def params_of(item: Node | Graph) -> int:
    return sum(weights_of(item).values())


def flops_of(item: Node | Graph) -> Flops:
    """A scan counts every round, a cond its dearest branch, a while loop one trip."""
    if isinstance(item, Node):
        return Flops(item.flops or 0, item.flops is not None)
    parts = [flops_of(subgraph) for subgraph in item.subgraphs]
    own = [node.flops for node in item.nodes]
    counts = [*filter(None, own), *(part.known for part in parts)]
    transform = item.type if item.kind == GraphKind.TRANSFORM else ""
    known = max(counts, default=0) if transform == "cond" else sum(counts)
    complete = None not in own and all(part.complete for part in parts)
    return Flops(known * item.repeat, complete and not (transform == "while" and known))


def memory_of(item: Node | Graph) -> int:
    """Bytes of activations: what each innermost module and each op outside one returns."""
    if isinstance(item, Node):
        return sum(spec.nbytes for spec in item.outputs) if item.kind in OP_KINDS else 0
    if item.kind == GraphKind.MODULE and not item.subgraphs:
        return sum(spec.nbytes for spec in item.outputs) * item.repeat
    return sum(map(memory_of, item.items())) * item.repeat


def count_text(count: int) -> str:
    """850, 1.5k, 786k, 2.36M, 124.4M, 70.6B, 1.74T."""
    if count < 1000:
        return str(count)
    if count < 999_500:
        return f"{count / 1e3:.{int(count < 99_950)}f}".removesuffix(".0") + "k"
    scale, unit = (1e6, "M") if count < 999_950_000 else (1e9, "B")
    scale, unit = (scale, unit) if count < 999_950_000_000 else (1e12, "T")
    return f"{count / scale:.{2 if count < 10 * scale else 1}f}".rstrip("0").rstrip(".") + unit


def share_text(share: float) -> str:
    """0.14%, 6.2%, 64%, >99%: two digits, and never all or nothing unless it is."""
    if 0.99 < share < 1:
        return ">99%"
    return "<0.0001%" if 0 < share < 1e-6 else f"{float(f'{100 * share:.2g}'):g}%"


def _si_text(amount: float, unit: str) -> str:
    prefixes = ["", *"kMGTPE"]
    while amount >= 999.5 and len(prefixes) > 1:
        amount /= 1000
        del prefixes[0]
    return f"{amount:.3g} {prefixes[0]}{unit}"


def bytes_text(count: int) -> str:
    return _si_text(count, "B")


def flops_text(flops: Flops) -> str:
    if flops.complete:
        return _si_text(flops.known, "FLOPs")
    return f"≥ {_si_text(flops.known, 'FLOPs')}" if flops.known else "? FLOPs"
