"""Each box's share of a model's parameters, FLOPs or activation memory."""

from typing import NamedTuple

from modelviz.ir.graph import Graph, Node
from modelviz.ir.measure import bytes_text, count_text, flops_of, flops_text, memory_of, params_of
from modelviz.passes.vocabulary import is_transform


class Heat(NamedTuple):
    shares: dict[str, float]
    """By node id. A box in a ×N frame has the share of all N."""
    unknown: set[str]
    """The boxes whose amount is only a lower bound."""
    caption: str


def heat(picture: Graph, measure: str) -> Heat:
    """`measure` is params, flops or memory."""

    def amount(item: Node | Graph) -> int:
        if measure == "flops":
            return flops_of(item).known
        return params_of(item) if measure == "params" else memory_of(item)

    total = amount(picture)
    shares, unknown = {}, set()
    todo = [(picture, 1.0, False)]
    while todo:
        frame, times, is_endless = todo.pop()
        if measure != "params":
            times *= frame.repeat
        elif frame.copies and frame.params:
            times *= params_of(frame) / frame.params
        is_endless = is_endless or is_transform(frame, "while")
        todo += [(part, times, is_endless) for part in frame.subgraphs]
        for node in frame.nodes:
            shares[node.id] = min(1, times * amount(node) / total) if total else 0
            if measure == "flops" and (
                not flops_of(node).complete or (is_endless and amount(node))
            ):
                unknown.add(node.id)
    captions = {
        "params": f"{count_text(total)} parameters",
        "flops": flops_text(flops_of(picture)),
        "memory": f"{bytes_text(total)} of activations",
    }
    return Heat(shares, unknown, f"share of {captions[measure]}")
