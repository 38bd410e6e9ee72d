"""What a run on real values has shown, by the ids of its trace. No array is kept."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

Round = tuple[int, ...]
"""Which round of each loop around an op, outermost first. Empty outside loops."""


class Trouble(StrEnum):
    """A value that is not finite. One that is named earlier explains more."""

    NAN = "nan"
    HIGH = "inf"
    LOW = "-inf"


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
    def troubles(self) -> list[Trouble]:
        counts = self.nans, self.highs, self.lows
        return [trouble for trouble, count in zip(Trouble, counts, strict=True) if count]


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
    value: Trouble
    operands: tuple[Stats, ...] = ()
    round: Round = ()
    is_backward: bool = False


@dataclass
class Readings:
    runs: dict[str, list[Reading]] = field(default_factory=dict)
    """By the id of a node or of a call's subgraph, in the order of its rounds."""
    gradients: dict[str, list[float]] | None = None
    """By a weight's name, its gradient's norm: one, or one a round if a scan takes it in slices.
    A weight that got none is missing. None if the target has no loss and takes no gradient."""
    cause: Cause | None = None
    made_up: list[str] = field(default_factory=list)
    """The inputs whose values come from a seed; and "weights", if those do."""
