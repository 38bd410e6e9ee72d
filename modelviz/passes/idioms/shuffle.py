"""Keeping a random part of a sequence, as a masked autoencoder does, and undoing the shuffle."""

from modelviz.ir.graph import NodeKind
from modelviz.passes.matching.grouping import group_first
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import CUTS, LOOKUPS
from modelviz.passes.matching.search import private, upstream
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Fact, Idiom, Role


def find_shuffle(net: Net, unit: Unit) -> None:
    """Each example's tokens in the order of its own sorted noise. Sorting that order inverts it."""
    if unit.op not in LOOKUPS or unit.has_weights or len(unit.data) != 2:
        return
    rows, places = sorted(unit.data, key=lambda value: value.spec.is_discrete)
    given, kept = rows.spec.shape, unit.spec.shape
    if not rows.unit.is_learned or places.unit.is_learned or not len(given) == len(kept) == 3:
        return
    making = upstream([places.unit], lambda u: u.op in CUTS or u.op == "argsort" or _is_noise(u))
    sorts = [other for other in making if other.op == "argsort"]
    if [other.spec.shape for other in making if _is_noise(other)] != [given[:2]]:
        return
    if len(sorts) == 1 and kept[1] < given[1] and kept[::2] == given[::2]:
        share = Fact("kept", f"{kept[1]} of {given[1]}", "({} tokens kept)")
        idiom = Idiom("random masking", Role.RANDOM, (share,))
    elif len(sorts) == 2 and kept == given and sorts[1].readers[1:]:  # It has shuffled them too.
        idiom = Idiom("unshuffle", Role.OP)
    else:
        return
    group_first(net, [[unit, *private(making, [unit])], [unit]], idiom)


def _is_noise(unit: Unit) -> bool:
    return unit.step.kind == NodeKind.RANDOM and not unit.is_learned
