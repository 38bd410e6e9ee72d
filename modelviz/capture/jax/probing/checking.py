"""The second run, made only if a result is bad: it looks at every value, to find the cause."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from modelviz.capture.jax.jaxpr.ops import MOVES
from modelviz.capture.jax.probing.held import Function, Held, Observer, Pull
from modelviz.capture.jax.probing.plan import ON_DEVICES, Plan, Step
from modelviz.capture.jax.probing.reduction import stats_of
from modelviz.capture.jax.recording.recorder import MarkRole
from modelviz.capture.probing.causes import CauseFinder, Operand, Site, first_cause
from modelviz.ir.graph import Node, NodeKind
from modelviz.ir.readings import Cause, Round, Stats


class Checking(Observer):
    def __init__(self, plan: Plan) -> None:
        self._plan, self._finder = plan, CauseFinder()
        self._written: list[Operand] = []
        self._losses: list[Operand] = []
        self._gradients: list[Operand] = []
        self._firsts: dict[tuple[str, Round], tuple[str, tuple[Stats, ...]]] = {}
        """The first op of each expression, with its operands."""
        self._arguments: defaultdict[tuple[str, str, Round], dict[Stats, None]] = defaultdict(dict)
        """What each call of a library's function was given, as against what it made on the way."""

    def op(self, step: Step, function: Function, operands: list[Held], round: Round) -> list[Held]:
        if step.equation.effects and not step.equation.outvars:
            return []  # It has printed once.
        site = self._site(step, round)
        seen = [self._operand(held, site) for held in operands]
        results = [Held(array, step.value) for array in function(*(h.array for h in operands))]
        if (node := step.node) and step.name not in MOVES and not step.value.fixed:
            first = node.id, tuple(operand.stats for operand in seen)
            self._firsts.setdefault((node.call_id, round), first)
        if node and node.call:
            given = (o.stats for h, o in zip(operands, seen, strict=True) if _enters(h, node))
            self._arguments[node.call_id, node.call, round] |= dict.fromkeys(given)
        if step.name == "select_n" and any(operand.taint for operand in seen):
            seen[1:] = _as_selected(operands, seen)
        return self._tainted(site, seen, results)

    def mark(self, step: Step, held: Held, round: Round) -> None:
        kept = {MarkRole.NEW_STATE: self._written, MarkRole.LOSS: self._losses}
        kept[MarkRole.GRADIENT] = self._gradients
        if step.mark and step.mark.role in kept:
            kept[step.mark.role].append(self._operand(held, self._site(step, round)))

    def pulled(self, pull: Pull, cotangents: list[Held], arrays: Sequence[Any]) -> list[Held]:
        site = self._site(pull.step, pull.round)._replace(is_backward=True)
        seen = [self._operand(held, site) for held in (*pull.operands, *pull.results)]
        if any(operand.taint for operand in seen) and not _has_saved_bad_value(pull):
            seen = [operand._replace(taint={}) for operand in seen]
        own, results = seen[: len(pull.operands)], seen[len(pull.operands) :]
        seen = [*own, *(result for result in results if result.taint)]
        seen += (self._operand(held, site) for held in cotangents if held.taint)
        return self._tainted(site, seen, [*map(Held, arrays)])

    def cause(self, outputs: list[Held], gradients: list[Held]) -> Cause | None:
        """It is of the backward pass unless it spoils the loss, or what is returned beside that."""
        returned = [self._operand(held, Site(held.value)) for held in outputs]
        taped = [self._operand(held, Site(held.value)) for held in gradients]
        origin = first_cause([*returned, *self._written, *self._losses], [*self._gradients, *taped])
        node = origin and self._plan.node_of(origin.site.place)
        if not (origin and node):
            return None
        forward = self._losses + returned * (not self._gradients)
        is_backward = any(origin in result.taint.values() for result in self._gradients + taped)
        is_backward &= not any(origin in result.taint.values() for result in forward)
        cause = origin.as_cause(node.id)._replace(is_backward=is_backward)
        if within := ON_DEVICES.get(origin.site.name):
            return cause._replace(within=within)
        if is_backward and node.kind == NodeKind.OP:
            # JAX computes a derivative beside its op, as 0.5 / sqrt(x). The user wrote only the op.
            name, operands = self._firsts.get((node.call_id, cause.round), (node.id, ()))
            cause = cause._replace(node=name, operands=operands or cause.operands)
        arguments = self._arguments.get((node.call_id, node.call, cause.round), ())
        return cause._replace(operands=(*arguments,) or cause.operands)

    def _site(self, step: Step, round: Round) -> Site:
        return Site(step.value, step.name, round, is_fixed=step.value.fixed)

    def _operand(self, held: Held, reader: Site) -> Operand:
        stats = held.measured() or Stats(0)
        if held.taint is None and (leaf := held.value.leaf):
            is_fixed = leaf.kind in (NodeKind.CONST, NodeKind.STATE)
            held.taint = self._finder.given(Site(held.value, is_fixed=is_fixed), stats)
        elif held.taint is None:
            held.taint = self._finder.literal(reader, stats)
        return Operand(stats, held.taint)

    def _tainted(self, site: Site, operands: list[Operand], results: list[Held]) -> list[Held]:
        for held in results:
            held.taint = self._finder.computed(site, operands, held.measured() or Stats(0))
        return results


def _enters(held: Held, reader: Node) -> bool:
    """Whether it comes from outside the reader's expression. A number may be the library's own."""
    if port := held.value.port:
        return port.node.call_id != reader.call_id
    return bool(held.value.leaf or np.ndim(held.array))


def _as_selected(operands: list[Held], seen: list[Operand]) -> list[Operand]:
    """The cases of a select, each with the taint of the part of it that is taken."""
    found = []
    for number, (held, operand) in enumerate(zip(operands[1:], seen[1:], strict=True)):
        kinds = stats_of(jnp.where(operands[0].array == number, held.array, 0)).nonfinite_kinds
        found.append(operand._replace(taint={t: o for t, o in operand.taint.items() if t in kinds}))
    return found


def _has_saved_bad_value(pull: Pull) -> bool:
    saved = (Held(array).measured() for array in jax.tree.leaves(pull.pullback))
    return any(stats and stats.nonfinite for stats in saved)
