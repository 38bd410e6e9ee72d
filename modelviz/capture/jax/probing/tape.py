"""Takes the gradient of a run op by op, so that each part of it has a known place in the trace."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from modelviz.capture.jax.jaxpr.values import Leaf
from modelviz.capture.jax.probing.held import Function, Held, Observer, Pull
from modelviz.capture.jax.probing.plan import Step
from modelviz.capture.jax.probing.reduction import is_float
from modelviz.ir.graph import NodeKind


class NoGradient(Exception):
    """The loss depends on an op that JAX cannot differentiate. The argument is its name."""


class _Entry(NamedTuple):
    pull: Pull
    inputs: list[object]
    outputs: list[tuple[object, Callable[[], Any]]]
    """Each slot, with a maker of zeros for it."""


class Tape:
    def __init__(self) -> None:
        self._entries: list[_Entry] = []
        self._weights: list[Leaf] = []

    def watch(self, leaf: Leaf, array: Any) -> object:
        """Returns a weight's slot, or None for any other leaf."""
        if leaf.kind != NodeKind.PARAM or not is_float(array):
            return None
        self._weights.append(leaf)
        return leaf

    def record(
        self, step: Step, round: Any, function: Function, given: list[Held], results: list[Held]
    ) -> None:
        """Gives slots to the results of an op that has run, if they depend on a weight."""
        live = [place for place, held in enumerate(given) if held.slot]
        floats = [place for place, held in enumerate(results) if is_float(held.array)]
        if not (live and floats):
            return

        def of_live(*arrays: Any) -> list[Any]:
            others = dict(zip(live, arrays, strict=True))
            made = function(*(others.get(place, held.array) for place, held in enumerate(given)))
            return [made[place] for place in floats]

        try:
            pullback = jax.vjp(of_live, *(given[place].array for place in live))[1]
        except (NotImplementedError, TypeError, ValueError):  # The loss may not depend on it.
            pullback = None
        outputs = []
        for held in (results[place] for place in floats):
            held.slot = object()
            outputs.append((held.slot, _zeros(held.array)))
        without = [[replace(held, array=None) for held in some] for some in (given, results)]
        pull = Pull(step, round, pullback, *without)
        self._entries.append(_Entry(pull, [given[place].slot for place in live], outputs))

    def slices(self, step: Step, stack: Held, length: int) -> list[object]:
        """A slot for each round's slice. One entry serves all, or each would fill a whole stack."""
        if not stack.slot:
            return []
        zeros = functools.partial(jnp.zeros, stack.array.shape[1:], stack.array.dtype)
        outputs: Any = [(object(), zeros) for _ in range(length)]
        pull = Pull(step, (), jax.tree_util.Partial(lambda parts: [jnp.stack(parts)]), [], [])
        self._entries.append(_Entry(pull, [stack.slot], outputs))
        return [slot for slot, _ in outputs]

    def gradients(self, loss: Held, observer: Observer) -> dict[Leaf, Held]:
        """A weight that the loss does not depend on has none."""
        found = {loss.slot: Held(jnp.ones_like(loss.array), taint={})}
        while self._entries:
            pull, inputs, outputs = self._entries.pop()
            if not any(slot in found for slot, _ in outputs):
                continue
            if pull.pullback is None:
                raise NoGradient(pull.step.name)
            given = [
                found.pop(s) if s in found else Held(zeros(), taint={}) for s, zeros in outputs
            ]
            arrays: Sequence[Any] = pull.pullback([held.array for held in given])
            for slot, held in zip(inputs, observer.pulled(pull, given, arrays), strict=True):
                if earlier := found.get(slot):
                    adding = pull._replace(pullback=None, operands=[], results=[])
                    [held] = observer.pulled(adding, [earlier, held], [earlier.array + held.array])
                found[slot] = held
        return {leaf: found[leaf] for leaf in self._weights if leaf in found}


def _zeros(array: Any) -> Callable[[], Any]:
    return functools.partial(jnp.zeros, jnp.shape(array), jnp.result_type(array))
