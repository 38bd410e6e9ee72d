"""The first run: statistics, times, and the gradients that the model takes itself."""

import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from modelviz.capture.jax import internals
from modelviz.capture.jax.jaxpr.values import Leaf
from modelviz.capture.jax.probing.held import Function, Held, Observer
from modelviz.capture.jax.probing.overwriting import overwriting, spent_operands
from modelviz.capture.jax.probing.plan import ON_DEVICES, Plan, Step
from modelviz.capture.jax.probing.reduction import histogram_added, is_float
from modelviz.capture.jax.recording.recorder import MarkRole
from modelviz.ir.readings import Reading, Round, Stats

_KEEPS_VALUES = frozenset({"reshape", "transpose", "squeeze", "copy", "stop_gradient", "rev"})
_warm: set[int] = set()
"""The hashes of the ops that this process has compiled and run."""


class Measuring(Observer):
    def __init__(self, plan: Plan, is_taped: bool) -> None:
        self._plan = plan
        self._spent = {} if is_taped else spent_operands(plan.body)
        self.runs: defaultdict[str, list[Reading]] = defaultdict(list)
        self.gradients: dict[Leaf, Any] = {}
        """Summed, if the model takes several, as it does over microbatches."""
        self.has_bad_result = False
        self._differentiated: dict[str, Leaf | None] = {}

    def op(self, step: Step, function: Function, operands: list[Held], round: Round) -> list[Held]:
        arrays, node = [held.array for held in operands], step.node
        spent = self._spent.get(step)
        if spent is not None and len(arrays[spent].devices()) == 1:
            function = overwriting(step, spent)
        if node and not step.equation.effects and (key := _key(step, spent)) not in _warm:
            _finished(function(*(a.copy() if n == spent else a for n, a in enumerate(arrays))))
            _warm.add(key)
        _finished([held.array for held in operands if not held.value.port])
        start = time.perf_counter()
        made = _finished(function(*arrays))
        seconds = time.perf_counter() - start
        results = [Held(array, step.value) for array in made]
        if step.name in _KEEPS_VALUES:
            results[0].stats = operands[0].stats
        if node:
            main = next((held for held in results if is_float(held.array)), results[0])
            for call in self._plan.calls_ending_at.get(node.id, ()):
                self._note(call, _with_histogram(main), 0, round)
            is_measured = node.id in self._plan.worth_measuring
            self._note(node.id, main.measured() if is_measured else None, seconds, round)
        return results

    def mark(self, step: Step, held: Held, round: Round) -> None:
        assert step.mark
        role, name = step.mark
        if step.call:
            self._note(step.call, _with_histogram(held), 0, round)
        elif role == MarkRole.DIFFERENTIATED:
            self._differentiated[name] = step.value.leaf if step.value.moved else None
        elif role == MarkRole.GRADIENT and (leaf := self._differentiated.get(name)):
            earlier, new = self.gradients.get(leaf), internals.on_all_devices(held.array)
            if new is not held.array:  # The first axis may be that of a scan's rounds.
                new = np.moveaxis(np.asarray(new), 0, -1)
            is_alike = earlier is not None and earlier.shape == new.shape
            self.gradients[leaf] = earlier + new if is_alike else new
        elif role in (MarkRole.NEW_STATE, MarkRole.LOSS):
            self.result(held)

    def result(self, held: Held) -> Stats | None:
        stats = held.measured()
        self.has_bad_result |= bool(stats and stats.nonfinite)
        return stats

    def _note(self, name: str, stats: Stats | None, seconds: float, round: Round) -> None:
        """An op in a loop of a library's runs many times in one round."""
        runs = self.runs[name]
        if runs and runs[-1].round == round:
            seconds += runs.pop().seconds
        runs.append(Reading(stats, seconds, round))


def _with_histogram(held: Held) -> Stats | None:
    if (stats := held.measured()) and not stats.histogram:
        held.stats = histogram_added(stats, held.array)
    return held.stats


def _finished(arrays: Sequence[Any]) -> Sequence[Any]:
    """`jax.block_until_ready` would take as long as a small op does."""
    for array in arrays:
        if hasattr(whole := internals.on_all_devices(array), "block_until_ready"):
            whole.block_until_ready()
    return arrays


def _key(step: Step, spent: int | None) -> int:
    if step.name in ON_DEVICES:  # Each is compiled for itself, and its specs may be dicts.
        return hash(step)
    equation = step.equation
    avals = (atom.aval for atom in equation.invars)
    return hash((equation.primitive, spent, *equation.params.items(), *avals))
