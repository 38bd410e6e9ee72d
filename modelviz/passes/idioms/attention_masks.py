"""Whether an attention is causal, and its window.

Capture names a square mask whose values are a triangle or a band. Any other is read from its ops.
"""

from operator import attrgetter
from typing import NamedTuple

from modelviz.ir.facts import CAUSAL, HIDING_SCORE, LOOKS_AHEAD, MASK
from modelviz.ir.graph import Node
from modelviz.passes.idioms.attention_operands import Operands
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import CUTS, JOINS, LAYOUT, LOOKUPS, MASKING, names
from modelviz.passes.matching.search import history, numbers, setting, upstream
from modelviz.passes.matching.units import Unit

_TRIANGLES = ("tril", "triu")
_ORS = ("or", "logical_or", "bitwise_or")
_HIDING = ("masked_fill", "multi_head_attention_forward")
_NEGATIONS = ("not", "logical_not", "bitwise_not", "invert", "eq")
_FILLS = names("fill zero copy")
"""They write into a view, and so have no edge from the array that they change."""
_COMPARISONS = names("eq ne gt ge lt le")
_KEEPING = LAYOUT | CUTS | LOOKUPS | {*_NEGATIONS}
_KEEPING |= names("and logical_and bitwise_and mul add sub rsub neg log min minimum")


class Mask(NamedTuple):
    is_causal: bool
    window: int | str
    """Or 0."""
    is_custom: bool
    """Whether it is made of a triangle, but is none itself, as where all see a prefix."""


def mask_of(net: Net, units: list[Unit], found: Operands, is_cross: bool) -> Mask:
    steps = [unit.step for unit in units]
    making = [unit.step for mask in found.masks for unit in _telling(mask.unit, units)]
    told = " ".join(step.facts.get(MASK, "") for step in steps + making)
    wanted, opposite = (LOOKS_AHEAD, CAUSAL) if found.has_keys_first else (CAUSAL, LOOKS_AHEAD)
    window: int | str = 0 if opposite in told else next(iter(numbers(told)), 0)
    is_causal = wanted in told or any("causal" in step.settings for step in steps)
    if found.masks and not is_cross and opposite not in told:
        is_causal |= bool(setting(net, units[0], "causal"))
    is_custom = False
    if not told.strip():
        ops = [op for mask in found.masks for op in history(net, mask.unit, 30)]
        cuts = {(op.call or op.title, _diagonal(op)) for op in ops + units[0].ops}
        cuts = {cut for cut in cuts if cut[0] in _TRIANGLES and not found.has_keys_first}
        is_widened = any(op.title in _ORS for op in ops) or _is_reworked(net, ops, found.lengths)
        is_causal |= not is_widened and cuts in ({("tril", "0")}, {("triu", "1")})
        is_custom = is_widened and bool(cuts) and not is_causal
        window = 0 if is_widened else _band(ops, units)
    own = int(text) if (text := setting(net, units[0], "window")).isdigit() else 0
    is_sliding = is_causal or (own >= found.lengths[1] and found.masks and not is_cross)
    return Mask(is_causal, window or own * bool(is_sliding), is_custom)


def _is_reworked(net: Net, ops: list[Node], lengths: tuple[int, int]) -> bool:
    """Whether a triangle among these ops meets one that may show what it hid, as a write does.
    Where there are more keys than queries, columns for the past ones may be joined to it."""
    (queries, keys), made = lengths, set[str]()
    for op in sorted(ops, key=attrgetter("order")):
        given = [edge.source in made for edge in net.traced_into[op.id]]
        if (op.call or op.title) in _TRIANGLES:
            if 1 < max(op.output().shape[-2:], default=0) < queries:  # It is repeated in blocks.
                return True
            made.add(op.id)
        elif made and op.title in _FILLS:
            return True
        elif any(given):
            if not (_only_hides(net, op, given) or (keys > queries and op.title in JOINS)):
                return True
            made.add(op.id)
    return False


def _only_hides(net: Net, op: Node, given: list[bool]) -> bool:
    """`given` says which of its operands are made of a triangle."""
    sources = [net.traced[edge.source] for edge in net.traced_into[op.id]]
    if op.title in MASKING:
        texts = [text for node in (op, *sources[1:]) for text in node.facts.values()]
        is_condition = given[op.title == "masked_fill" and given[1:] != []]
        return is_condition or any(map(_is_hiding_score, texts))
    if op.title in _COMPARISONS:  # Of a sum, it may be an "or".
        return not any(source.title == "add" for source in sources)
    return op.title in _KEEPING


def _is_hiding_score(text: str) -> bool:
    try:
        return float(text) <= HIDING_SCORE
    except ValueError:
        return False


def _telling(mask: Unit, attention: list[Unit]) -> list[Unit]:
    """The steps that make a mask, as far as the name of a constant in them holds of the whole.

    That of an "or" takes True for hidden, and that of picked rows for seen.
    """
    hides = any(unit.op in _HIDING for unit in attention)
    if mask.op in _ORS:
        return [mask] * hides
    if mask.op == "index" and MASK in mask.step.facts:
        return [mask] * (attention[0].op == "attention")
    making = upstream([mask], lambda unit: not (unit.idiom or unit.op in _ORS), 6)
    return [unit for unit in making if unit.op != "index"]


def _band(ops: list[Node], units: list[Unit]) -> str | int:
    """As in "±4095", if two triangles leave so many keys at either side of each query, and the
    `units` of the attention keep those. JAX gives an upper triangle by the diagonal before it."""
    cuts = (
        op for op in ops if op.title in _TRIANGLES or (op.title == "add" and op.call in _TRIANGLES)
    )
    found = {
        (op.call or op.title, diagonal + (op.title == "add" and op.call == "triu"))
        for op in cuts
        for diagonal in numbers(_diagonal(op))
    }
    reach = max((diagonal for _, diagonal in found), default=0)
    flips = sum(op.title in _NEGATIONS for op in ops) + any(u.op == "masked_fill" for u in units)
    is_band = reach > 0 and found == {("tril", reach), ("triu", -reach)}
    return f"±{reach}" if is_band and flips % 2 == 0 else 0


def _diagonal(op: Node) -> str:
    """At which a triangle is cut. JAX adds that to the numbers of the rows."""
    return op.settings.get("right" if op.title == "add" else "shift", "0")
