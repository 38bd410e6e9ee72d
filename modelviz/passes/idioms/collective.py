"""An exchange between devices, by the name that the field has for it."""

from modelviz.analysis.distribution import group_text
from modelviz.passes.matching.grouping import group
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import names
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Fact, Idiom, Role

_REDUCTIONS = {"pmax": "max", "pmin": "min", "avg": "mean"}


def find_collective(net: Net, unit: Unit) -> None:
    """A reduction says how it reduces, unless it sums. `pmean` sums and divides."""
    if unit.idiom or not (op := next((op for op in unit.ops if op.collective), None)):
        return
    how = op.facts.get("op", "mean" if unit.has(names("div")) else "sum")
    how = _REDUCTIONS.get(op.title) or _REDUCTIONS.get(how, how)
    facts = Fact("devices", group_text(op)), Fact("how", how, is_quiet=how == "sum")
    group(net, [unit], Idiom(str(op.collective), Role.COLLECTIVE, facts))
