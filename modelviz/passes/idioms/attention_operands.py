"""What an attention reads, and which layers give a fused one its queries, keys and values."""

from itertools import islice
from typing import NamedTuple

from modelviz.ir.graph import Edge, Node
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.units import Value

_FARTHEST = 40
"""So many reshapes and joins may lie between the layers that make a key and its attention."""


class Operands(NamedTuple):
    query: Value
    key: Value
    masks: list[Value]
    """Masks and biases."""
    lengths: tuple[int, int]
    """How many queries and keys there are."""
    heads: int
    """As the shapes suggest, or 0."""
    width: int
    """Of one head's values, or 0."""
    has_keys_first: bool = False
    """Whether the scores have a row for each key, so that a mask lies the other way round."""


def qkv_givers(net: Net, op: Node) -> dict[str, frozenset[str]]:
    """The ids of the traced ops, by q, k and v. Nothing unless all three are certain.

    An array that was written part by part has an edge for itself and then one for each write.
    """
    arrays: list[list[Edge]] = []
    for edge in net.traced_into[op.id]:
        if arrays and net.traced[edge.source].title == "copy":
            arrays[-1].append(edge)
        else:
            arrays.append([edge])
    if len(arrays) < 3:
        return {}
    q, k, v = (net.traced[first.source].output(first.port).shape for first, *_ in arrays[:3])
    result = op.output().shape
    fits = q[:-1] == result[:-1] and q[-1:] == k[-1:] and k[:-1] == v[:-1] and v[-1:] == result[-1:]
    givers = [_nearest_layers(net, edges) for edges in arrays[:3]]
    return dict(zip("qkv", givers, strict=True)) if fits and all(givers) else {}


def _nearest_layers(net: Net, edges: list[Edge]) -> frozenset[str]:
    """Those, and the ops on the way from them, of which some may get no box."""
    todo, found = [edge.source for edge in edges], set()
    for name in islice(todo, _FARTHEST):
        if unit := net.units.get(name):
            found.add(name)
        if not (unit and (unit.outermost.block or unit.has_weights)):
            todo += (edge.source for edge in net.traced_into[name] if edge.source not in todo)
    return frozenset(found)
