"""The words for what a train step does with its gradients, as in "clip by norm · AdamW"."""

import math
import operator
from collections.abc import Callable
from contextlib import suppress

from modelviz.ir.facts import CLIPS, OPTIMIZER, STORED
from modelviz.ir.graph import OP_KINDS, Node, NodeKind
from modelviz.ir.traverse import reach, successors
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import LAYOUT, names
from modelviz.passes.records import Block, Idiom, Role
from modelviz.passes.vocabulary import backward_nodes

_UNNAMED = "optimizer"
_GREATER, _LESSER = names("max maximum"), names("min minimum")
_ADAPTIVE = names("sqrt rsqrt sign")
"""With one of these in front of it, a plain step along the result is no SGD."""
_ARITHMETIC: dict[str, Callable[[float, float], float]]
_ARITHMETIC = {name: getattr(operator, name) for name in ("add", "sub", "mul")}
_ARITHMETIC["div"] = operator.truediv
_RATE = 0.01
"""Stands for a number that the trace does not know, such as a learning rate that is an input."""


class Updates:
    """Reads the traced ops, since most of an optimizer's are no steps."""

    def __init__(self, net: Net) -> None:
        whole = {op.id for op in net.traced.values() if op.title == "backward"}
        inside = (name for name in backward_nodes(net.trace) if net.traced[name].kind in OP_KINDS)
        self.net, self.gradients = net, whole.union(inside)
        """The traced ops of all backward passes. In an older trace, one op is a `whole` pass."""
        self.orders = [net.traced[name].order for name in self.gradients]
        self.after = successors(edge for edges in net.traced_into.values() for edge in edges)
        self.late = reach(self.gradients, self.after)
        params = (node.id for node in net.traced.values() if node.kind == NodeKind.PARAM)
        readers = (net.traced[reader] for name in params for reader in self.after[name])
        returns_weights = any(reader.kind == NodeKind.OUTPUT for reader in readers)
        is_torch = net.trace.made_with.startswith("torch")
        self.tells_stores = not whole and (is_torch or returns_weights)
        """Neither an older trace tells what is stored, nor one of an NNX model that is changed."""

    def idiom(self, block: Block) -> Idiom:
        ops = self._ops(block)
        before = {name: [edge.source for edge in self.net.traced_into[name]] for name in ops}
        given = {source for sources in before.values() for source in sources} - ops.keys()
        weights = set(filter(self._is_weight, given))
        within = {name: [r for r in self.after[name] if r in ops] for name in (*ops, *weights)}
        kept = reach((name for name in ops if self._is_kept(name, ops)), before)
        changed = reach(weights, within) & self.late & kept & ops.keys()
        if not (results := [name for name in changed if changed.isdisjoint(within[name])]):
            return Idiom("the gradient changes no weight", Role.OP)
        making = [ops[name] for name in reach(results, before) if name in ops]
        making.sort(key=operator.attrgetter("order"))
        clips = {op.id: word for op in making if (word := self._clipping(op, changed))}
        others = [op for op in making if op.id not in clips]
        name = _library_names(others) or self._own_rule(making, weights, results, clips)
        main = [op for op in others if OPTIMIZER in op.facts]
        first = next(op.order for op in main or making if main or op.id in changed)
        early = [word for op, word in clips.items() if ops[op].order < first]
        name, *then = dict.fromkeys([*early, name, *clips.values()])
        return Idiom(name, Role.OP, then=tuple(then))

    def _ops(self, block: Block) -> dict[str, Node]:
        """Each lasts from the gradient before it to its last step; the last one, to the end."""
        net = self.net
        last = max(op.order for step in net.tree.steps([block]) for op in net.ops_of(step))
        start = max((order for order in self.orders if order < last), default=0)
        end = math.inf if start == max(self.orders, default=0) else last
        span = (node for node in net.traced.values() if start < node.order <= end)
        return {op.id: op for op in span if op.kind in OP_KINDS}

    def _is_weight(self, name: str) -> bool:
        """An earlier update may have made it."""
        is_updated = name in self.late and name not in self.gradients
        return is_updated or self.net.traced[name].kind == NodeKind.PARAM

    def _is_kept(self, name: str, ops: dict[str, Node]) -> bool:
        is_stored = STORED in ops[name].facts or ops[name].title == "set" or not self.tells_stores
        return is_stored or any(reader not in ops for reader in self.after[name])

    def _clipping(self, op: Node, changed: set[str]) -> str:
        """A tiny lower bound, or one on an array other than a weight, only guards a division."""
        if OPTIMIZER in op.facts or op.id not in self.late:
            return op.facts.get(CLIPS, "")
        has_floor, has_ceiling = self._bounds(op)
        if op.id in changed:
            return "clip weights" * (has_floor or has_ceiling)
        if op.output().shape:
            return "clip by value" * has_ceiling
        floors = (op.facts.get(name, "") for name in ("min", "left", "right"))
        is_limit = has_ceiling or (has_floor and any(text and "e-" not in text for text in floors))
        given = (self.net.traced[edge.source].facts for edge in self.net.traced_into[op.id])
        is_idle = any("inf" in facts.values() for facts in given)  # It only measures the norm.
        return "clip by norm" * (is_limit and not is_idle)

    def _bounds(self, op: Node) -> tuple[bool, bool]:
        """Whether it holds values above a number, and whether below one. The greater of two arrays
        does neither, nor does the greatest entry of one."""
        if op.title in ("clamp", "clip"):
            return "min" in op.facts, "max" in op.facts
        is_by_number = sum(bool(spec.shape) for spec in self.net.given(op)) == bool(
            op.output().shape
        )
        has_floor = op.title.endswith("clamp_min") or (is_by_number and op.title in _GREATER)
        return has_floor, op.title.endswith("clamp_max") or (is_by_number and op.title in _LESSER)

    def _own_rule(
        self, making: list[Node], weights: set[str], results: list[str], clips: dict[str, str]
    ) -> str:
        """Runs it on numbers. SGD keeps a weight, but for decay, and takes off some gradient."""

        def run(weight: float, gradient: float) -> list[float]:
            values = dict.fromkeys(self.gradients, gradient) | dict.fromkeys(weights, weight)
            for op in making:
                given = [self._read(values, edge.source) for edge in self.net.traced_into[op.id]]
                is_clip = clips and op.output().shape and (op.id in clips or op.call == "clip")
                value = given[0] if is_clip else _value(op, given)
                is_rate = not op.output().shape and (clips or op.id not in self.late)
                values[op.id] = _RATE if is_rate and math.isnan(value) else value
            return [values[name] for name in results]

        with suppress(ValueError, ArithmeticError):
            moved, kept = run(0, 1), run(1, 0)
            sums = zip(map(operator.add, moved, kept), run(1, 1), strict=True)
            if all(math.isclose(*pair) for pair in sums) and all(0 < k <= 1 for k in kept):
                return "SGD" if min(moved) < 0 else "gradient ascent"
        return _UNNAMED

    def _read(self, values: dict[str, float], name: str) -> float:
        """An array that is neither a weight nor a gradient, such as a momentum, has no value."""
        return values.get(name, math.nan if self.net.traced[name].output().shape else _RATE)


def _library_names(ops: list[Node]) -> str:
    """A library's optimizer is named in the trace."""
    found = [*dict.fromkeys(op.facts[OPTIMIZER] for op in ops if OPTIMIZER in op.facts)]
    if found == ["SGD"] and any(op.facts.get("momentum", "0") != "0" for op in ops):
        return "SGD with momentum"
    own = (op.title for op in ops if OPTIMIZER not in op.facts and op.output().shape)
    return _UNNAMED if found == ["SGD"] and not _ADAPTIVE.isdisjoint(own) else " and ".join(found)


def _value(op: Node, given: list[float]) -> float:
    """The result of plain arithmetic, and NaN for anything else."""
    if op.title in LAYOUT | {"set_data", "neg"} and given:
        return -given[0] if op.title == "neg" else given[-1]
    numbers = op.settings | op.facts
    sides = [[float(numbers[side])] if side in numbers else [] for side in ("left", "right")]
    operands = given if given[1:] else [*sides[0], *given, *sides[1]]
    if op.title not in _ARITHMETIC or len(operands) != 2:
        return math.nan
    factor = op.facts.get("alpha") or (given[1:] and op.facts.get("right"))  # `w.add_(-lr, g)`
    return _ARITHMETIC[op.title](operands[0], operands[1] * float(factor or 1))
