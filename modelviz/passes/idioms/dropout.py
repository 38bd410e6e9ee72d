"""Dropout that is on, of single numbers or of whole examples."""

from modelviz.ir.graph import NodeKind
from modelviz.passes.matching.grouping import group
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import MASKING
from modelviz.passes.matching.search import following, private
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Fact, Idiom, Role


def find_dropout(net: Net, unit: Unit) -> None:
    """One op, or random zeros and ones that keep or zero an array, and a division by their mean."""
    if unit.step.kind != NodeKind.RANDOM or not unit.op:
        return
    if "dropout" in unit.op:
        kept = unit.number("right")  # Where one function does it all, it divides by this.
        rate = unit.step.settings.get("rate", f"{1 - kept:.4g}" if kept else "")
        rate = f"{number:.4g}" if (number := unit.number("rate")) else rate
        group(net, [unit], Idiom("Dropout", Role.RANDOM, (Fact("rate", rate, is_quiet=not rate),)))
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
        if 0 < kept < 1 or (is_computed and unit.op == "bernoulli"):
            is_whole = keep.spec.shape[1:] and keep.spec.shape[0] == unit.spec.size
            is_whole = is_whole and not keep.has_weights  # The rows of a table are no examples.
            rate_fact = Fact("rate", f"{1 - kept:.4g}" if kept else "", is_quiet=not kept)
            idiom = Idiom("DropPath" if is_whole else "Dropout", Role.RANDOM, (rate_fact,))
            group(net, [*noise, keep, scale], idiom)
            return
