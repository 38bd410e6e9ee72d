"""Dropout that is on."""

from modelviz.ir.graph import NodeKind
from modelviz.passes.matching.grouping import group
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import MASKING
from modelviz.passes.matching.search import private, setting
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Fact, Idiom, Role


def find_dropout(net: Net, unit: Unit) -> None:
    """One op in PyTorch. In JAX, random truth values that keep or zero an array, and a division."""
    if unit.step.kind != NodeKind.RANDOM or not unit.op:
        return
    if "dropout" in unit.op:
        kept = unit.number("right")  # Where one function does it all, it divides by this.
        rate = unit.step.settings.get("rate", f"{1 - kept:.4g}" if kept else "")
        group(net, [unit], _dropout(rate))
        return
    keep = unit.reader
    if unit.op != "bernoulli" or not keep or not (keep.op in MASKING or keep.op == "mul"):
        return
    near = [*private((v.unit for v in keep.data), [keep]), *filter(None, [keep.reader])]
    scale = next((u for u in near if u.op == "div" and 0 < (u.number("right") or 0) < 1), None)
    if scale:
        rate = setting(net, unit, "rate") or f"{1 - (scale.number('right') or 0):.4g}"
        group(net, [unit, keep, scale], _dropout(rate))


def _dropout(rate: str) -> Idiom:
    return Idiom("Dropout", Role.RANDOM, (Fact("rate", rate, is_quiet=not rate),))
