"""Keeping a random part of a sequence, as a masked autoencoder does, and undoing the shuffle."""

from modelviz.ir.graph import NodeKind
from modelviz.passes.matching.grouping import group_first
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import CUTS, LOOKUPS, names
from modelviz.passes.matching.search import private, upstream
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Fact, Idiom, Role

_SORTS = names("argsort sort")
_SHUFFLES = names("randperm permutation")


def find_shuffle(net: Net, unit: Unit) -> None:
    """Rows that are taken in the order of sorted noise. Sorting that order again inverts it."""
    if unit.op not in LOOKUPS or unit.has_weights or len(unit.data) != 2:
        return
    rows, places = sorted(unit.data, key=lambda value: value.spec.is_discrete)
    if not rows.unit.is_learned or places.unit.is_learned or not places.spec.is_discrete:
        return
    making = upstream([places.unit], lambda u: u.op in CUTS | _SORTS or _is_noise(u))
    orders = sum(other.op in _SORTS | _SHUFFLES for other in making)
    given, kept = rows.spec.shape, unit.spec.shape
    if not any(map(_is_noise, making)) or len(given) != len(kept) or len(given) < 2:
        return
    if orders == 1 and kept[-2] < given[-2] and kept[-1] == given[-1]:
        share = Fact("kept", f"{kept[-2]} of {given[-2]}", "({} tokens kept)")
        idiom = Idiom("random masking", Role.RANDOM, (share,))
    elif orders == 2 and kept == given:
        idiom = Idiom("unshuffle", Role.OP)
    else:
        return
    group_first(net, [[unit, *private(making, [unit])], [unit]], idiom)


def _is_noise(unit: Unit) -> bool:
    return unit.step.kind == NodeKind.RANDOM and not unit.is_learned
