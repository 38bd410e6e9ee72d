"""Fills in the readings of a model whose jaxpr has been traced and planned."""

import math
from collections.abc import Sequence
from typing import Any

import jax

from modelviz.capture.jax.jaxpr.values import Leaf, Value
from modelviz.capture.jax.probing.checking import Checking
from modelviz.capture.jax.probing.held import Held, Observer
from modelviz.capture.jax.probing.interpreter import Interpreter, refuse_too_long
from modelviz.capture.jax.probing.measuring import Measuring
from modelviz.capture.jax.probing.plan import Plan
from modelviz.capture.jax.probing.reduction import stats_of
from modelviz.capture.jax.probing.tape import NoGradient, Tape
from modelviz.capture.jax.recording.recorder import MarkRole
from modelviz.capture.probing.reduction import norm_of
from modelviz.capture.request import add_remark
from modelviz.ir.graph import NodeKind
from modelviz.ir.readings import Reading, Readings


class Run:
    """`arrays` has one for each of the plan's given leaves."""

    def __init__(self, plan: Plan, arrays: Sequence[Any], axes: Sequence[str]) -> None:
        refuse_too_long(plan.body.length())
        self._plan, self._arrays, self._axes = plan, arrays, axes
        self._ends = [node for node in plan.graph.nodes if node.kind == NodeKind.OUTPUT]
        self._takes_gradient = any(
            step.mark and step.mark.role == MarkRole.DIFFERENTIATED and step.value.moved
            for step in plan.body.walk()
            if step.value.leaf and step.value.leaf.kind == NodeKind.PARAM
        )
        self._loss = None if self._takes_gradient else self._loss_place()
        self._stacked: set[Leaf | None] = set()

    def fill(self, readings: Readings) -> None:
        with jax.debug_nans(False), jax.debug_infs(False):
            readings.cause, readings.timing = None, "op by op, without the fusion that jit brings"
            if self._measure(readings):
                checking = Checking(self._plan)
                outputs, gradients = self._once(checking)
                readings.cause = checking.cause(outputs, [*gradients.values()])
        for name in self._plan.unopened:
            add_remark(self._plan.graph, f"A {name} runs as one op, so nothing in it is measured.")

    def _measure(self, readings: Readings) -> bool:
        """Returns whether a result is not finite."""
        measuring = Measuring(self._plan, is_taped=self._loss is not None)
        outputs, taped = self._once(measuring)
        for end, held in zip(self._ends, outputs, strict=True):
            measuring.runs[end.id].append(Reading(measuring.result(held)))
        for array, leaf in zip(self._arrays, self._plan.given, strict=True):
            if leaf.kind == NodeKind.INPUT and (node := self._plan.node_of(Value(leaf=leaf))):
                measuring.runs[node.id].append(Reading(Held(array).measured()))
        arrays = measuring.gradients | {leaf: held.array for leaf, held in taped.items()}
        norms = {
            name: [norm_of(stats_of(a)) for a in (array if leaf in self._stacked else [array])]
            for leaf, array in arrays.items()
            if (name := self._plan.weight_name(leaf))
        }
        readings.runs = dict(measuring.runs)
        readings.gradients = norms if self._takes_gradient or self._loss is not None else None
        return measuring.has_bad_result or not math.isfinite(sum(map(sum, norms.values())))

    def _once(self, observer: Observer) -> tuple[list[Held], dict[Leaf, Held]]:
        """The outputs, and the gradients of the loss among them."""
        tape = None if self._loss is None else Tape()
        machine = Interpreter(observer, tape, self._axes)
        pairs = zip(self._arrays, self._plan.given, strict=True)
        outputs = machine.run(self._plan.body, [machine.leaf(a, Value(leaf=x)) for a, x in pairs])
        self._stacked = machine.stacked
        if tape is None or self._loss is None:
            return outputs, {}
        try:
            return outputs, tape.gradients(outputs[self._loss], observer)
        except NoGradient as error:
            add_remark(self._plan.graph, f"JAX has no gradient for {error}, so none is shown.")
            self._loss = None
            return outputs, {}

    def _loss_place(self) -> int | None:
        """The float scalar among the outputs that is called a loss, or else the first."""
        scalars = [
            ("loss" not in end.title.lower(), place)
            for place, end in enumerate(self._ends)
            if not end.output().shape and "float" in end.output().dtype
        ]
        return min(scalars)[1] if scalars and self._plan.graph.params else None
