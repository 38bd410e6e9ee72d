"""Follows a triangle through the ops that make a mask of it, to see if what it hid stays hidden.

A lower triangle hides by its zeros and an upper one by its other values, until an op swaps the two.

    tril & padding              hides more
    tril | prefix               shows some of what the triangle hid
    ~(triu | is_padding)        hides more
"""

from operator import attrgetter

from modelviz.ir.graph import Node
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import CUTS, JOINS, LAYOUT, LOOKUPS, MASKING, WRITES, names

TRIANGLES = ("tril", "triu")
ORS = names("or logical_or bitwise_or")
NEGATIONS = names("not logical_not bitwise_not invert eq")
_SWAPPING = NEGATIONS | names("sub rsub log lt le")
_RAISING = ORS | names("add max maximum")
_KEEPING = LAYOUT | CUTS | LOOKUPS
_KEEPING |= names("stack ne gt ge neg and logical_and bitwise_and mul min minimum")
_INTO_VIEWS = names("fill zero copy")
"""They write into a view, so the next op reads both them and the array that they have changed."""
_ZEROS = ("0", "False")
FILLS = ("fill", "other", "self", "operand 0", "operand 1", "operand 2")
"""The facts that may hold the one number which an op puts in."""


def is_reworked(net: Net, ops: list[Node], lengths: tuple[int, int]) -> bool:
    """Whether a triangle among these ops meets one that may show what it hid. `lengths` counts
    the queries and the keys. Columns may be joined to it for past keys."""
    queries, keys = lengths
    zero_hides: dict[str, bool] = {}
    for op in sorted(ops, key=attrgetter("order")):
        sources = [net.traced[edge.source] for edge in net.traced_into[op.id]]
        given = [zero_hides[source.id] for source in sources if source.id in zero_hides]
        if (name := op.call or op.title) in TRIANGLES:
            if 1 < max(op.output().shape[-2:], default=0) < queries:  # It is repeated in blocks.
                return True
            zero_hides[op.id] = name == "tril"
        elif given:
            others = [source for source in sources if source.id not in zero_hides]
            is_for_past = keys > queries and op.title in JOINS
            after = (
                given[0] if is_for_past else _zero_hides_after(net, op, sources, others, given[0])
            )
            if after is None:
                return True
            zero_hides[op.id] = after
    return False


def _zero_hides_after(
    net: Net, op: Node, sources: list[Node], others: list[Node], zero_hides: bool
) -> bool | None:
    """Whether zeros hide in the op's result; or None if it may show more. Of its `sources`, the
    `others` are not made of the triangle."""
    if others and all(other.title in _INTO_VIEWS for other in others):
        return None
    condition = sources[:2][-1] if op.title == "masked_fill" else sources[0]
    if op.title in MASKING and condition not in others:
        return False  # As the condition, it has chosen between 0 and a score that hides.
    if op.title in MASKING | WRITES | {"setitem"}:
        fill = _fill(net, op, others)
        return zero_hides if fill and (fill in _ZEROS) == zero_hides else None
    if op.title == "eq" and not {*op.facts.values()} & {*_ZEROS}:
        return zero_hides
    if op.title in _SWAPPING or (op.title == "add" and not sources[1:]):
        return not zero_hides
    if op.title in _RAISING:
        return None if zero_hides else False
    return zero_hides if op.title in _KEEPING else None


def _fill(net: Net, op: Node, others: list[Node]) -> str:
    """The one number that it puts in: its own argument, or that of a broadcast which it reads."""
    nodes = [other for other in others if other.title in LAYOUT]
    nodes += [net.traced[edge.source] for node in nodes for edge in net.traced_into[node.id]]
    facts = (node.facts for node in (op, *nodes) if node is op or node.title in LAYOUT)
    return next((own[name] for own in facts for name in FILLS if name in own), "")
