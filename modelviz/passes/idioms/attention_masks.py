"""Whether an attention is causal, and its window.

Capture names a square mask whose values are a triangle or a band. Any other is read from its ops.
"""

from typing import NamedTuple

from modelviz.ir.facts import CAUSAL, LOOKS_AHEAD, MASK
from modelviz.ir.graph import Node
from modelviz.passes.idioms.attention_operands import Operands
from modelviz.passes.idioms.triangles import FILLS, NEGATIONS, ORS, TRIANGLES, is_reworked
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import LAYOUT, MASKING
from modelviz.passes.matching.search import history, numbers, setting, upstream
from modelviz.passes.matching.units import Unit, Value

_LOW_SCORE = -50
"""A higher score surely hides no key. Capture names only masks that surely do, at -1e4 or less."""
_HIDING = ("masked_fill", "multi_head_attention_forward")


class Mask(NamedTuple):
    is_causal: bool
    window: int | str
    """Or 0."""
    is_custom: bool
    """Whether it is made of a triangle, but is none itself, as where all see a prefix."""


def mask_of(net: Net, units: list[Unit], found: Operands, is_cross: bool) -> Mask:
    idle = _idle(units)
    steps = [unit.step for unit in units if unit not in idle]
    hiding = {value.key for unit in units if unit not in idle for value in unit.operands}
    masks = (mask for mask in found.masks if mask.key in hiding)
    found = found._replace(masks=[mask for mask in masks if not _is_added_as_is(net, mask, units)])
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
        cuts = {cut for cut in cuts if cut[0] in TRIANGLES and not found.has_keys_first}
        is_widened = is_reworked(net, ops, found.lengths)
        is_causal |= not is_widened and cuts in ({("tril", "0")}, {("triu", "1")})
        is_custom = is_widened and bool(cuts) and not is_causal
        window = 0 if is_widened or any(op.title in ORS for op in ops) else _band(ops, units)
    own = setting(net, units[0], "window")
    return Mask(is_causal, window or (int(own) if own.isdigit() and is_causal else 0), is_custom)


def _idle(units: list[Unit]) -> list[Unit]:
    """The steps of an attention that may apply a mask and yet hide nothing: those after its
    softmax, a product with its scores, and one that puts in a score which is not low."""
    if not (softmax := next((u for u in units if "softmax" in (u.op, u.name.lower())), None)):
        return []

    def fills_high(unit: Unit) -> bool:
        fills = [op.facts[name] for op in unit.ops for name in FILLS if name in op.facts]
        return unit.op in MASKING and bool(fills) and not any(map(_is_low, fills))

    return [u for u in units if u.rank > softmax.rank or u.op == "mul" or fills_high(u)]


def _is_added_as_is(net: Net, mask: Value, units: list[Unit]) -> bool:
    """Whether it is a triangle of ones that is added to the scores."""
    readers = (unit for unit in units if mask in unit.operands)
    if mask.spec.is_discrete or any(u.op in MASKING or "alpha" in u.step.facts for u in readers):
        return False
    ops = [*history(net, mask.unit, 30)]
    is_plain = all(op.title in LAYOUT or (op.call or op.title) in TRIANGLES for op in ops)
    return is_plain and not any(_is_low(text) for op in ops for text in op.facts.values())


def _is_low(text: str) -> bool:
    try:
        return float(text) <= _LOW_SCORE
    except ValueError:
        return False


def _telling(mask: Unit, attention: list[Unit]) -> list[Unit]:
    """The steps that make a mask, as far as the name of a constant in them holds of the whole.

    That of an "or" takes True for hidden, and that of picked rows for seen.
    """
    hides = any(unit.op in _HIDING for unit in attention)
    if mask.op in ORS:
        return [mask] * hides
    if mask.op == "index" and MASK in mask.step.facts:
        return [mask] * (attention[0].op == "attention")
    making = upstream([mask], lambda unit: not (unit.idiom or unit.op in ORS), 6)
    return [unit for unit in making if unit.op != "index"]


def _band(ops: list[Node], units: list[Unit]) -> str | int:
    """As in "±4095", if two triangles leave so many keys at either side of each query, and the
    `units` of the attention keep those. JAX gives an upper triangle by the diagonal before it."""
    cuts = (
        op for op in ops if op.title in TRIANGLES or (op.title == "add" and op.call in TRIANGLES)
    )
    found = {
        (op.call or op.title, diagonal + (op.title == "add" and op.call == "triu"))
        for op in cuts
        for diagonal in numbers(_diagonal(op))
    }
    reach = max((diagonal for _, diagonal in found), default=0)
    flips = sum(op.title in NEGATIONS for op in ops) + any(u.op == "masked_fill" for u in units)
    is_band = reach > 0 and found == {("tril", reach), ("triu", -reach)}
    return f"±{reach}" if is_band and flips % 2 == 0 else 0


def _diagonal(op: Node) -> str:
    """At which a triangle is cut. JAX adds that to the numbers of the rows."""
    return op.settings.get("right" if op.title == "add" else "shift", "0")
