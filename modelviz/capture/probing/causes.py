"""Follows values that are not finite through a run, to find the one that spoils a result.

Each array has a `Taint`: for NaN, +inf and -inf, where the ones in it arose. An op's result
inherits from its operands what they can explain, and the rest arises at that op. A finite result
has no taint, so what is masked or selected away is forgotten. Some such values are *meant*, as the
-inf of an attention mask is, and explain nothing worse than themselves:

    where(mask, scores, -inf)    -inf: meant
    exp(...) overflows           +inf: arises here
    ... / sum(...)               NaN: from the exp, which is the cause
"""

import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from modelviz.ir.readings import Cause, NonFinite, Round, Stats

_KEEPS_SIGN = re.compile("exp|add|convert|copy|cast|max|min|select|where|fill|softplus|cat")
"""Finds the names of ops that never turn one infinity into the other."""
_OPPOSITE = {NonFinite.HIGH: NonFinite.LOW, NonFinite.LOW: NonFinite.HIGH}


class Site(NamedTuple):
    """One run of an op, or an array from outside."""

    place: Any
    """Whatever the caller can later turn into a node's id."""
    name: str = ""
    round: Round = ()
    is_backward: bool = False
    is_fixed: bool = False
    """Whether it is a literal, a constant or a buffer, or follows from those alone."""


class Origin(NamedTuple):
    is_meant: bool
    time: int
    site: Site
    value: NonFinite
    operands: tuple[Stats, ...] = ()

    def as_cause(self, node: str) -> Cause:
        return Cause(node, self.value, self.operands, self.site.round, self.site.is_backward)


Taint = Mapping[NonFinite, Origin]


class Operand(NamedTuple):
    stats: Stats
    taint: Taint
    """Leave it empty if the op has selected none of the operand's bad values."""


class CauseFinder:
    """It need only be told of arrays that are not finite."""

    def __init__(self) -> None:
        self._clock = itertools.count()

    def given(self, site: Site, stats: Stats) -> Taint:
        """The taint of an input, a weight, a buffer or a constant. Ask when an op first needs it.

        Its -inf is meant if it is fixed, or has only one other value, as a mask does.
        """
        is_mask = site.is_fixed or (stats.min == stats.max and stats.size > 1)
        return {
            kind: Origin(is_mask and kind == NonFinite.LOW, -1, site, kind, (stats,))
            for kind in stats.nonfinite_kinds
        }

    def literal(self, site: Site, stats: Stats) -> Taint:
        """The taint of a number that is written in the code. `site` is the op that reads it."""
        return {
            t: Origin(True, next(self._clock), site, t, (stats,)) for t in stats.nonfinite_kinds
        }

    def computed(self, site: Site, operands: Sequence[Operand], result: Stats) -> Taint:
        """The taint of an op's result."""
        taint = {}
        for kind in result.nonfinite_kinds:
            if kind == NonFinite.NAN:
                explaining = list(NonFinite)
            else:
                explaining = [kind] + [_OPPOSITE[kind]] * (not _KEEPS_SIGN.search(site.name))
            heirs = (
                (origin.is_meant, rank, origin.time, origin)
                for rank, earlier in enumerate(explaining)
                for operand in operands
                if earlier in operand.stats.nonfinite_kinds
                and (origin := operand.taint.get(earlier))
                if not (origin.is_meant and kind == NonFinite.NAN != earlier)
            )
            if best := min(heirs, key=lambda heir: heir[:3], default=None):
                taint[kind] = best[-1]
            else:
                is_meant = site.is_fixed and kind == NonFinite.LOW
                seen = tuple(operand.stats for operand in operands)
                taint[kind] = Origin(is_meant, next(self._clock), site, kind, seen)
        return taint


def first_cause(outputs: Iterable[Operand], gradients: Iterable[Operand] = ()) -> Origin | None:
    """The earliest origin of what is wrong with the results, or None if they are healthy.

    An array that is returned may have infinities that are meant, as masked logits do. A loss may
    not, and nor may `gradients`, among which belong the weights and state that the run has written.
    """
    results = [*((o, o.stats.size == 1) for o in outputs), *((g, True) for g in gradients)]
    origins = (
        origin
        for result, must_be_finite in results
        for kind, origin in result.taint.items()
        if kind in result.stats.nonfinite_kinds
        if must_be_finite or kind == NonFinite.NAN or not _is_of_mask(origin)
    )
    return min(origins, key=lambda origin: (origin.is_meant, origin.time), default=None)


def _is_of_mask(origin: Origin) -> bool:
    """`logits + log(allowed)` masks too. That -inf is not called meant, since a saturated softmax
    also has only zeros and ones, and the NaN that follows from its log is the log's."""
    if origin.site.name != "log" or origin.value != NonFinite.LOW or len(origin.operands) != 1:
        return origin.is_meant
    [given] = origin.operands
    is_binary = given.max == 1 and math.isclose(
        given.mean, 1 - given.zeros / given.size, rel_tol=1e-5
    )
    return origin.is_meant or is_binary
