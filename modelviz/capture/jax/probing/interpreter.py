"""Runs a plan's steps one by one, through jit, scan, while, cond and shard_map."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from modelviz.capture.jax import internals, versions
from modelviz.capture.jax.jaxpr.values import Leaf, Value
from modelviz.capture.jax.probing.held import Function, Held, Observer
from modelviz.capture.jax.probing.plan import CUSTOM_RULES, ON_DEVICES, Body, Step
from modelviz.capture.jax.probing.tape import Tape
from modelviz.errors import ModelvizError
from modelviz.ir.readings import Round

MOST_STEPS = 1_000_000
"""A step takes about a tenth of a millisecond however small its arrays are."""
_NO_DEVICES = (
    "A probe runs a shard_map on real devices, and this one has an abstract mesh.\n"
    "Make it with jax.make_mesh. A CPU serves, with "
    "XLA_FLAGS=--xla_force_host_platform_device_count={}."
)


def refuse_too_long(steps: int) -> None:
    if steps > MOST_STEPS:
        raise ModelvizError(
            f"A probe runs each round of a loop op by op, and this model takes over {MOST_STEPS:,} "
            "ops. Probe it on a shorter sequence, or with fewer rounds."
        )


def with_axes(function: Function, axes: Sequence[str]) -> Function:
    """Binds named axes of size 1, which the model expects a pmap or vmap around it to bind."""
    for axis in axes:
        function = functools.partial(_with_axis, function, axis)
    return function


def _with_axis(function: Function, axis: str, *args: Any) -> Any:
    mapped = jax.vmap(lambda: function(*args), axis_name=axis, axis_size=1)()
    return jax.tree.map(lambda array: array[0], mapped)


class Interpreter:
    def __init__(self, observer: Observer, tape: Tape | None, axes: Sequence[str]) -> None:
        self._observer, self._tape, self._axes = observer, tape, axes
        self._leaves: dict[Leaf, Held] = {}
        self._round: Round = ()
        self._count = 0
        self._compiled: dict[Step, Function] = {}
        self.stacked: set[Leaf | None] = set()
        """The leaves of which a scan takes one slice a round."""

    def leaf(self, array: Any, value: Value) -> Held:
        """A mutable array is copied, so that the user's stays as it is."""
        assert value.leaf
        if value.leaf not in self._leaves:
            array = jax.new_ref(array[...]) if versions.is_mutable(array) else array
            slot = self._tape and self._tape.watch(value.leaf, array)
            self._leaves[value.leaf] = Held(array, value, slot)
        return self._leaves[value.leaf]

    def run(self, body: Body, operands: Sequence[Held]) -> list[Held]:
        jaxpr = body.jaxpr
        constants = [self.leaf(*pair) for pair in body.constants]
        known = dict(zip((*jaxpr.constvars, *jaxpr.invars), (*constants, *operands), strict=True))

        def read(atom: Any) -> Held:
            return Held(atom.val) if isinstance(atom, core.Literal) else known[atom]

        self._count += len(body.steps) + 1
        refuse_too_long(self._count)
        for step in body.steps:
            given = [*map(read, step.equation.invars)]
            known.update(zip(step.equation.outvars, self._step(step, given), strict=True))
            for variable in step.dead:
                del known[variable]
        return [*map(read, jaxpr.outvars)]

    def _step(self, step: Step, given: list[Held]) -> list[Held]:
        if step.mark:
            self._observer.mark(step, given[0], self._round)
            return given
        if not step.bodies:
            return self._op(step, self._function(step), given)
        if step.name == "scan":
            return self._scan(step, given)
        if step.name == "while":
            return self._while(step, given)
        if step.name == "cond":
            return self._cond(step, given)
        run = functools.partial(self.run, step.bodies[0])
        if step.name in ON_DEVICES:
            run = functools.partial(self._on_devices, step)
        if self._tape is None or not (step.name in CUSTOM_RULES or step.name in ON_DEVICES):
            return run(given)
        tape, self._tape = self._tape, None  # Its gradient is not that of its ops.
        results = [replace(held, slot=None) for held in run(given)]
        self._tape = tape
        return self._taped(step, self._function(step), given, results)

    def _on_devices(self, step: Step, given: list[Held]) -> list[Held]:
        """Outside any jit, a shard_map runs each op of its function at once, on all devices."""
        params, inner = step.equation.params, list[Held]()

        def on_each(*parts: Any) -> tuple[Any, ...]:
            inner.extend(self.run(step.bodies[0], _with_arrays(given, parts)))
            return tuple(held.array for held in inner)

        mapped = jax.shard_map(
            on_each,
            axis_names=set(versions.manual_axes(params)),
            **{name: params[name] for name in ("mesh", "in_specs", "out_specs", "check_vma")},
        )
        try:
            arrays = mapped(*(held.array for held in given))
        except ValueError as error:
            if "AbstractMesh" not in str(error):
                raise
            raise ModelvizError(_NO_DEVICES.format(params["mesh"].size)) from error
        return _with_arrays(inner, arrays)

    def _cond(self, step: Step, given: list[Held]) -> list[Held]:
        index, *others = np.unique(_seen(given[0])).tolist()
        if others:  # The devices of a shard_map go different ways.
            return self._op(step, self._function(step), given)
        return self.run(step.bodies[min(max(index, 0), len(step.bodies) - 1)], given[1:])

    def _function(self, step: Step) -> Function:
        if step.name in ON_DEVICES:  # Bound as it is, it would be compiled at each run.
            return self._compiled.setdefault(step, jax.jit(internals.function_of(step.equation)))
        is_collective = step.bodies or step.equation.params.keys() & {"axes", "axis_name"}
        return with_axes(internals.function_of(step.equation), self._axes if is_collective else ())

    def _op(self, step: Step, function: Function, given: list[Held]) -> list[Held]:
        results = self._observer.op(step, function, given, self._round)
        return self._taped(step, function, given, results)

    def _taped(
        self, step: Step, function: Function, given: list[Held], results: list[Held]
    ) -> list[Held]:
        if self._tape and step.name != "stop_gradient" and not step.equation.effects:
            self._tape.record(step, self._round, function, given, results)
        return results

    def _in_round(self, body: Body, number: int, given: Sequence[Held]) -> list[Held]:
        outer = self._round
        self._round += (number,) * body.is_drawn
        results = self.run(body, given)
        self._round = outer
        return results

    def _scan(self, step: Step, given: list[Held]) -> list[Held]:
        fixed, count = internals.scan_counts(step.equation)
        length, [body] = step.equation.params["length"], step.bodies
        carry, stacks = given[fixed : fixed + count], given[fixed + count :]
        self.stacked.update(stack.value.leaf for stack in stacks if not stack.value.port)
        slots = [self._tape.slices(step, stack, length) if self._tape else [] for stack in stacks]
        rounds = {}
        for number in range(length)[:: -1 if step.equation.params["reverse"] else 1]:
            take = functools.partial(_slice, np.int32(number))
            slices = [
                self._observer.op(Step(step.equation), take, [s], self._round)[0] for s in stacks
            ]
            for part, own in zip(slices, slots, strict=True):
                part.slot = own[number] if own else None
            results = self._in_round(body, number, [*given[:fixed], *carry, *slices])
            carry, rounds[number] = results[:count], results[count:]
        stacked = []
        for place, variable in enumerate(step.equation.outvars[count:]):
            parts = [rounds[number][place] for number in range(length)]
            stack = functools.partial(_stack, variable.aval)
            stacked += self._op(Step(step.equation), stack, parts)
        return [*carry, *stacked]

    def _while(self, step: Step, given: list[Held]) -> list[Held]:
        tests, fixed = (step.equation.params[f"{part}_nconsts"] for part in ("cond", "body"))
        (test, body), carry = step.bodies, given[tests + fixed :]
        for number in range(MOST_STEPS):
            [going] = self._in_round(test, number, [*given[:tests], *carry])
            if not (votes := _seen(going)).any():
                break
            new = self._in_round(body, number, [*given[tests : tests + fixed], *carry])
            if not votes.all():  # Some examples of a vmap, or some devices, stop before others.
                pairs = zip(new, carry, strict=True)
                new = [self._op(Step(step.equation), _where, [going, *p])[0] for p in pairs]
            carry = new
        return carry


def _seen(held: Held) -> np.ndarray:
    return np.asarray(internals.on_all_devices(held.array))


def _with_arrays(helds: Sequence[Held], arrays: Sequence[Any]) -> list[Held]:
    """The same values, split over devices or put together again."""
    return [Held(a, held.value, taint=held.taint) for held, a in zip(helds, arrays, strict=True)]


def _slice(number: Any, stack: Any) -> list[Any]:
    return [jax.lax.dynamic_index_in_dim(stack, number, keepdims=False)]


def _stack(aval: Any, *parts: Any) -> list[Any]:
    return [jnp.stack(parts) if parts else jnp.zeros(aval.shape, aval.dtype)]


def _where(going: Any, new: Any, old: Any) -> list[Any]:
    return [jnp.where(going.reshape(going.shape + (1,) * (jnp.ndim(new) - going.ndim)), new, old)]
