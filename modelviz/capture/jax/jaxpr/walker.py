"""Turns a jaxpr into nodes and edges, equation by equation, through every sub-jaxpr."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax.extend import core

from modelviz.capture.builder import Builder, Port
from modelviz.capture.error_texts import error_source, error_text
from modelviz.capture.jax import internals, versions
from modelviz.capture.jax.arrays import spec_of
from modelviz.capture.jax.call_sites import optax_step, site_of
from modelviz.capture.jax.jaxpr import control_flow, ops
from modelviz.capture.jax.jaxpr.expressions import Expression, Expressions
from modelviz.capture.jax.jaxpr.facts import op_facts
from modelviz.capture.jax.jaxpr.flops import op_flops
from modelviz.capture.jax.jaxpr.gradient_rules import GradientRules
from modelviz.capture.jax.jaxpr.masks import contents_of, mask_name
from modelviz.capture.jax.jaxpr.optimizers import mark_optimizer
from modelviz.capture.jax.jaxpr.subgraphs import Place, Subgraphs
from modelviz.capture.jax.jaxpr.values import Cast, Leaf, Leaves, Value, value_of
from modelviz.capture.jax.jaxpr.wiring import Wiring
from modelviz.capture.jax.recording.failure import Failure
from modelviz.capture.jax.recording.recorder import FOR_PROBES, UNSEEN, JaxRecorder, Mark, MarkRole
from modelviz.capture.jax.shardings import device_fields
from modelviz.ir.facts import MASK
from modelviz.ir.graph import Graph, Node, NodeKind


class Walker:
    def __init__(self, title: str, recorder: JaxRecorder, leaves: list[Leaf]) -> None:
        self.builder = Builder(title)
        self._subgraphs = Subgraphs(self.builder, recorder)
        self._wiring = Wiring(self.builder)
        self._recorder = recorder
        self._given = [value_of(leaf) for leaf in leaves]
        self.leaves = Leaves(self.builder, leaves)
        self._failed: dict[str, list[Value]] = {}
        self._expressions = Expressions(self._subgraphs)
        self._mesh: dict[Any, int] = {}
        """The axes of the shard_maps around the equation at hand."""
        self._rules = GradientRules(recorder.marks.values())
        self._updates: list[tuple[Node, str]] = []

    def walk(
        self, jaxpr: Any, outputs: list[tuple[str, dict[str, str]]], failure: Failure | None
    ) -> Graph:
        root = Place(self.builder.root)
        results = self.jaxpr(jaxpr, self._given, root)
        for (name, facts), value, aval in zip(outputs, results, jaxpr.out_avals, strict=True):
            self._wiring.node(
                root.graph,
                name,
                [value],
                kind=NodeKind.OUTPUT,
                outputs=(spec_of(aval),),
                facts=facts,
            )
        if failure:
            self._add_failure(failure, root)
        self.leaves.add_nodes()
        root.graph.gradient_rules = self._rules.by_result()
        graph = self.builder.finish()
        mark_optimizer(self._updates, graph)
        return graph

    def jaxpr(
        self, closed: Any, operands: Sequence[Value], place: Place, within: Expression | None = None
    ) -> list[Value]:
        """Adds a jaxpr's ops. `within` is the library function that they are all part of."""
        jaxpr, constant = getattr(closed, "jaxpr", closed), self.leaves.constant
        known = dict(zip(jaxpr.invars, operands, strict=True))
        for variable, array in zip(jaxpr.constvars, getattr(closed, "consts", ()), strict=True):
            known[variable] = constant(array, variable.aval)

        def read(atom: Any) -> Value:
            if not isinstance(atom, core.Literal):
                return known[atom]
            if atom.aval.shape:
                return constant(atom.val, atom.aval)
            number = np.asarray(atom.val, atom.aval.dtype)
            return Value(number=number, contents=lambda: number, is_zero=not any(number.tobytes()))

        for equation in jaxpr.eqns:
            results = self.equation(equation, [read(a) for a in equation.invars], place, within)
            known.update(zip(equation.outvars, results, strict=True))
        return [read(atom) for atom in jaxpr.outvars]

    def equation(
        self, equation: Any, operands: list[Value], place: Place, within: Expression | None
    ) -> list[Value]:
        name = equation.primitive.name
        if mark := self._recorder.marks.get(internals.checkpoint_name_of(equation)):
            return [self._mark(mark, equation, operands[0], place)]
        if versions.only_varies(equation):
            return operands
        self.leaves.place(operands, equation)
        body = ops.called_jaxpr(equation)
        if within and any(s.name in self._recorder.calls for s in internals.scopes_of(equation)):
            within = None  # The library function has called back into the model.
        expression = within
        if expression is None:
            site = site_of(equation)
            # Drawn, Haiku's chain of key splits would join each random layer to the one before.
            if site.splits_key and len(keys := [v for v in operands if not v.is_literal]) == 1:
                return keys * len(equation.outvars)
            if any(scope.name == UNSEEN for scope in internals.scopes_of(equation)):
                return [Value()] * len(equation.outvars)
            place, expression = self._expressions.locate(equation, site, body, place)
            within = expression if expression.site.call else None
        if name in control_flow.FORMS:
            return control_flow.FORMS[name](
                control_flow.Flow(self._wiring, self.jaxpr, equation, place, within), operands
            )
        if body is not None:
            if not within:
                place = self._subgraphs.of_jitted(place, equation, expression.site.source)
            outer, self._mesh = self._mesh, self._mesh | internals.manual_axes(equation)
            results = self.jaxpr(body, operands, place.afresh(), within)
            self._mesh = outer
            return results
        if name in ops.PAIRWISE and len(operands) == len(equation.outvars):
            pairs = zip(operands, equation.outvars, strict=True)
            return [self._op(equation, [a], [b], place.graph, expression)[0] for a, b in pairs]
        return self._op(equation, operands, equation.outvars, place.graph, expression)

    def _op(
        self, equation: Any, operands: list[Value], results: Any, graph: Graph, at: Expression
    ) -> list[Value]:
        name = equation.primitive.name
        fields: dict[str, Any] = {"source": at.site.source, "call": at.site.call}
        fields |= {"outputs": tuple(spec_of(v.aval) for v in results), "call_id": at.call_id}
        if name in ops.CASTS and len(operands) == 1 and operands[0].leaf and not operands[0].port:
            return [operands[0]._replace(cast=Cast(graph, name, fields, operands[0].cast))]
        flops = None if at.site.is_custom else op_flops(equation)
        devices = math.prod(self._mesh.values())
        part, contents = ops.part_taken(equation, at.site.call), [v.contents for v in operands]
        node = self._wiring.node(
            graph,
            name,
            operands,
            kind=NodeKind.RANDOM if name in ops.DRAWS else NodeKind.OP,
            facts=op_facts(equation, part),
            settings=ops.op_settings(equation) | at.settings,
            part=part,
            flops=flops and (None if at.rounds is None else flops * at.rounds * devices),
            **fields,
            **device_fields(equation, self._mesh, flops != 0),
        )
        if mask := mask_name(equation, contents):
            node.facts[MASK] = mask
        if (at.site.call, name) == ("dropout", "lt") and "right" in node.facts:
            node.facts["rate"] = f"{1 - float(node.facts['right']):.6g}"  # It keeps the rest.
        if at.site.in_optax and (step := optax_step(equation)):
            self._note_update(node, step, operands)
        for ref in ops.refs_written(equation, operands):
            self._wiring.written[id(ref)] = ref, Value(Port(node))
        data = operands[name == "select_n" :]
        sources = [value for value in map(self._wiring.latest, data) if not value.is_literal]
        leaves = {value.leaf for value in sources if not value.fixed}
        fixed = not equation.effects and all(v.is_literal or v.fixed for v in operands)
        leaf = leaves.pop() if len(leaves) == 1 else None
        moved = name in ops.MOVES and all(value.moved or value.fixed for value in sources)
        made = Value(None, leaf, None, moved, fixed, contents=contents_of(equation, contents))
        is_zero = ops.gives_zeros(name, [value.is_zero for value in data])
        return [made._replace(port=Port(node, i), is_zero=is_zero) for i in range(len(results))]

    def _note_update(self, node: Node, step: str, operands: list[Value]) -> None:
        """A parameter is frozen if its update does not depend on its gradient."""
        self._updates.append((node, step))
        if (step, node.title) == ("apply_updates", "add") and (weight := operands[0].leaf):
            update = operands[1]
            weight.is_trained = not (update.fixed or update.is_literal or update.is_zero)

    def _mark(self, mark: Mark, equation: Any, value: Value, place: Place) -> Value:
        aval = equation.outvars[0].aval
        if mark.role in FOR_PROBES:
            return value
        if mark.role in (MarkRole.RULE_OPERAND, MarkRole.RULE_RESULT):
            self._rules.note(mark, value)
            return value
        if mark.role == MarkRole.FAILED:
            self._failed.setdefault(mark.name, []).append(value)
            return value
        if mark.role == MarkRole.NEW:
            return self.leaves.new(mark.name, NodeKind.PARAM, aval)
        if mark.role in (MarkRole.PARAM, MarkRole.STATE):
            return self.leaves.claim(value, mark.name, NodeKind(mark.role), aval)
        graph = self._subgraphs.find(place, internals.scopes_of(equation), equation).graph
        title, kind = (mark.name, NodeKind.STATE) if mark.name else ("identity", NodeKind.OP)
        fields = {"kind": kind, "outputs": (spec_of(aval),), "source": site_of(equation).source}
        port = Port(self._wiring.node(graph, title, [value], **fields))
        return Value(port) if mark.name else value._replace(port=port, cast=None)

    def _add_failure(self, failure: Failure, place: Place) -> None:
        for scope in self._recorder.calls_around(failure):
            place = self._subgraphs.of_call(place, scope)
        operands = next((self._failed[s] for s in failure.scopes if s in self._failed), [])
        self._wiring.node(
            place.graph,
            failure.title,
            operands,
            source=error_source(failure.error),
            error=error_text(failure.error),
            settings={"inputs": ", ".join(map(spec_of, failure.operands))},
        )
