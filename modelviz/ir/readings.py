"""What a run on real values has shown, by the ids of its trace. No array is kept."""

import math
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from msgspec import Struct

from modelviz.ir.like_dataclass import LikeDataclass

Round = tuple[int, ...]
"""Which round of each loop around an op, outermost first. Empty outside loops."""
WEIGHTS = "(weights)"
"""In `Readings.made_up`, it says that the weights were built for the run, from a seed."""


class NonFinite(StrEnum):
    """A value that is not finite. One that is named earlier explains more."""

    NAN = "nan"
    HIGH = "inf"
    LOW = "-inf"

    @property
    def text(self) -> str:
        return "NaN" if self == NonFinite.NAN else self.value


class Stats(NamedTuple):
    """One array, reduced. The mean, std, min and max are of its finite values, or 0 if none is."""

    size: int
    mean: float = 0
    std: float = 0
    """Of the population: it divides by the count."""
    min: float = 0
    max: float = 0
    zeros: int = 0
    nans: int = 0
    highs: int = 0
    """How many are +inf."""
    lows: int = 0
    histogram: tuple[int, ...] = ()
    """Of a sample, in equal bins from min to max. Only a call's output has one."""

    @property
    def nonfinite(self) -> int:
        return self.nans + self.highs + self.lows

    @property
    def nonfinite_kinds(self) -> list[NonFinite]:
        counts = self.nans, self.highs, self.lows
        return [kind for kind, count in zip(NonFinite, counts, strict=True) if count]


def pooled(parts: Sequence[Stats]) -> Stats:
    """The statistics of several arrays taken as one."""
    names = "size", "zeros", "nans", "highs", "lows"
    counts: dict[str, Any] = {name: sum(getattr(part, name) for part in parts) for name in names}
    total = Stats(**counts)
    finite = total.size - total.nonfinite
    shares = [(p, (p.size - p.nonfinite) / finite) for p in parts if p.size > p.nonfinite]
    mean = sum(part.mean * share for part, share in shares)
    std = math.hypot(*(math.hypot(part.std, part.mean - mean) * s**0.5 for part, s in shares))
    low = min((part.min for part, _ in shares), default=0)
    high = max((part.max for part, _ in shares), default=0)
    return total._replace(mean=mean, std=std, min=low, max=high)


class Reading(NamedTuple):
    """One run of an op or of a call."""

    stats: Stats | None
    """Of its first floating-point result, or else of its first. None if it has no numbers."""
    seconds: float = 0
    """An op's own. A call's is the sum of its ops', and is not kept."""
    round: Round = ()


class Cause(NamedTuple):
    """Where the first value arose that is not finite and reaches a result."""

    node: str
    """The id of an op; or of the input, weight or state that was bad to begin with."""
    value: NonFinite
    operands: tuple[Stats, ...] = ()
    round: Round = ()
    is_backward: bool = False
    op: str = ""
    trail: tuple[str, ...] = ()
    """In an overlay: what to call it, and it with the nodes that it flows to, nearest first.
    A figure may leave its node out, and marks the first of these that it draws."""
    within: str = ""
    """A transform that ran as one op, if it arose somewhere in that. `node` is then its result."""


class Readings(Struct, LikeDataclass):
    runs: dict[str, list[Reading]] = {}
    """By the id of a node or of a call's subgraph, in the order they ran."""
    gradients: dict[str, list[float]] | None = None
    """By a weight's name, its gradient's norm: one, or one a round if a scan takes it in slices.
    A weight that got none is missing, or has no norms if it is known to have asked for one.
    None if the target has no loss and takes no gradient."""
    cause: Cause | None = None
    made_up: list[str] = []
    """The inputs whose values come from a seed; and `WEIGHTS`, if those do."""
    timing: str = "op by op"
    """How the seconds were measured, in words for the reader."""

    def gradient_norms(
        self, weights: Iterable[str], runs: Sequence[Reading] = ()
    ) -> list[float] | None:
        """The norm over those of the weights that got a gradient; None if none did.

        It has one for each of a call's `runs` if each round has weights of its own, else just one.
        """
        found = [own for name in weights if (own := (self.gradients or {}).get(name))]
        rounds = [run.round for run in runs]
        if found and all(sorted(rounds) == [(n,) for n in range(len(own))] for own in found):
            return [math.hypot(*(own[number] for own in found)) for (number,) in rounds]
        return [math.hypot(*(norm for own in found for norm in own))] if found else None
