"""An array during a run, and the protocol of what watches it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from modelviz.capture.jax.jaxpr.values import Value
from modelviz.capture.jax.probing.plan import Step
from modelviz.capture.jax.probing.reduction import has_numbers, stats_of
from modelviz.capture.probing.causes import Taint
from modelviz.ir.readings import Round, Stats

Function = Callable[..., Sequence[Any]]


@dataclass(eq=False, slots=True)
class Held:
    """An array, and what has been learned of it."""

    array: Any
    value: Value = field(default_factory=Value)
    """Where it comes from. A literal has neither a port nor a leaf."""
    slot: object = None
    """The key of its gradient on the tape, if it has one."""
    stats: Stats | None = None
    taint: Taint | None = None

    def measured(self) -> Stats | None:
        if self.stats is None and has_numbers(self.array):
            self.stats = stats_of(self.array)
        return self.stats


class Pull(NamedTuple):
    """The way back through one op."""

    step: Step
    round: Round
    pullback: Any
    """What `jax.vjp` returned. Its leaves are the arrays that it has saved."""
    operands: list[Held]
    results: list[Held]
    """These and the operands no longer have their arrays."""


class Observer(Protocol):
    def op(self, step: Step, function: Function, operands: list[Held], round: Round) -> list[Held]:
        """Calls the function on the operands' arrays."""

    def mark(self, step: Step, held: Held, round: Round) -> None:
        """Sees the value that a marking step passes on."""

    def pulled(self, pull: Pull, cotangents: list[Held], arrays: Sequence[Any]) -> list[Held]:
        """Sees the gradients that the tape has computed from some cotangents."""
        return [*map(Held, arrays)]
