"""Dropout that is on, of single numbers or of whole examples."""

from modelviz.ir.graph import NodeKind
from modelviz.passes.matching.grouping import group
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import MASKING
from modelviz.passes.matching.search import following, history, private, word
from modelviz.passes.matching.units import ROUNDING, Unit
from modelviz.passes.records import Fact, Idiom, Role
from modelviz.passes.vocabulary import THRESHOLDS

_VARIANTS = {f"dropout{axes}d": f"Dropout{axes}d" for axes in "123"}
_VARIANTS |= {"alpha_dropout": "AlphaDropout", "feature_alpha_dropout": "FeatureAlphaDropout"}
_BOUNDS = ("other", "right", "p", "fill")
"""The facts that may hold the number which decides how many ones a mask has."""


def find_dropout(net: Net, unit: Unit) -> None:
    """One op, or random zeros and ones that keep or zero an array, and a division by their mean."""
    if unit.step.kind != NodeKind.RANDOM or not unit.op:
        return
    if "dropout" in unit.op:
        kept = unit.number("right")  # Where one function does it all, it divides by this.
        rate = unit.step.settings.get("rate", f"{1 - kept:.4g}" if kept else "")
        rate = f"{number:.4g}" if (number := unit.number("rate")) else rate
        name = _VARIANTS.get(unit.op, "Dropout")
        group(net, [unit], Idiom(name, Role.RANDOM, (Fact("rate", rate, is_quiet=not rate),)))
        return
    noise = [unit, *following(unit, lambda u: u.is_arithmetic and len(u.operands) == 1)]
    is_binary = any(u.op in ("bernoulli", "floor") or u.spec.dtype == "bool" for u in noise)
    keep = noise[-1].reader
    if not is_binary or not keep or not (keep.op in MASKING or keep.op == "mul"):
        return
    near = [*private((v.unit for v in keep.data), [keep]), *noise, *filter(None, [keep.reader])]
    for scale in (other for other in near if other.op == "div"):
        kept = scale.number("right") or 0
        is_computed = not scale.step.settings and len(scale.operands) == 1  # From constants alone.
        if kept and (share := _kept_share(net, noise, keep)) and abs(share - kept) > ROUNDING:
            return
        if 0 < kept < 1 or (is_computed and unit.op == "bernoulli"):
            is_whole = keep.spec.shape[1:] and keep.spec.shape[0] == unit.spec.size
            is_whole = is_whole and not keep.has_weights  # The rows of a table are no examples.
            rate_fact = Fact("rate", f"{1 - kept:.4g}" if kept else "", is_quiet=not kept)
            is_shared = not is_whole and noise[-1].spec.size < keep.spec.size
            facts = rate_fact, word("shared mask", is_shared)
            idiom = Idiom("DropPath" if is_whole else "Dropout", Role.RANDOM, facts)
            group(net, [*noise, keep, scale], idiom)
            return


def _kept_share(net: Net, noise: list[Unit], keep: Unit) -> float | None:
    """How much of the array the mask keeps, if a single number of the trace tells."""
    ops = [op for unit in noise for op in unit.ops]
    deciding = [op for op in ops if op.title in (*THRESHOLDS, "bernoulli")]
    deciding = deciding or [op for op in ops if op.title == "add" and noise[-1].op == "floor"][-1:]
    if len(deciding) != 1 or (ops[-1] not in deciding and noise[-1].op != "floor"):
        return None
    facts = deciding[0].facts
    if deciding[0].title == "bernoulli" and not facts:
        facts = next((op.facts for op in history(net, noise[0], 2) if op.facts), {})
    try:
        bound = next(float(facts[name]) for name in _BOUNDS if name in facts)
    except (StopIteration, ValueError):
        return None
    is_inverse = (deciding[0].title in ("gt", "ge")) != _keeps_where_false(net, keep)
    return 1 - bound if is_inverse else bound


def _keeps_where_false(net: Net, keep: Unit) -> bool:
    """JAX's `select_n` takes the value for false first, and `where` that for true."""
    op = keep.ops[-1]
    if op.title == "select_n":
        return any(edge.source in net.learned for edge in net.traced_into[op.id][1:2])
    if op.title == "where" and len(edges := net.traced_into[op.id]) == 3:
        return edges[2].source in net.learned
    return op.title == "masked_fill" or (op.title == "where" and "other" not in op.facts)
