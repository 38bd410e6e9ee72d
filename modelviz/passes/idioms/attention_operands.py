"""What an attention reads, and which layers give it its queries, keys and values."""

from itertools import islice
from typing import NamedTuple

from modelviz.ir.graph import Edge, Node
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import TRANSPOSES
from modelviz.passes.matching.units import Unit, Value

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
    givers = [_nearest_layers(net, [edge.source for edge in edges]) for edges in arrays[:3]]
    return dict(zip("qkv", givers, strict=True)) if fits and all(givers) else {}


def written_givers(net: Net, way: list[Unit], found: Operands) -> dict[str, frozenset[str]]:
    """The ids by q, k and v for an attention that is written out, from its scores on the `way` to
    its weighted sum. Queries are told from keys by their place in a `matmul`, or by size."""
    scores, *later = way
    given = [value for unit in later for value in unit.operands if value.unit in way]
    values = [value for value in way[-1].operands if value.unit not in way]
    is_turned = any(step.title in TRANSPOSES for value in given for step in value.via)
    is_turned |= any(value.spec.shape[-2:] != scores.spec.shape[-2:] for value in given)
    if len(values) != 1 or not scores.spec.shape[1:]:
        return {}
    if scores.op == way[-1].op == "matmul" and way[-1].operands[0].unit in way and not is_turned:
        query, key = scores.operands[-2:]
    elif found.query.spec.size == way[-1].spec.size != found.key.spec.size == values[0].spec.size:
        query, key = found.query, found.key
    else:
        return {}
    givers = (_nearest_layers(net, [value.origin.step.id]) for value in (query, key, *values))
    return dict(zip("qkv", givers, strict=True))


def _nearest_layers(net: Net, starts: list[str]) -> frozenset[str]:
    """Those, and the ops on the way from them, of which some may get no box."""
    todo, found = [*starts], set()
    for name in islice(todo, _FARTHEST):
        if unit := net.units.get(name):
            found.add(name)
        if not (unit and (unit.outermost.block or unit.has_weights)):
            todo += (edge.source for edge in net.traced_into[name] if edge.source not in todo)
    return frozenset(found)
