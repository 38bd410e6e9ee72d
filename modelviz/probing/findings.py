"""The sentences that tell what a probe has found, and the overlay that carries them."""

import textwrap
from collections import deque
from dataclasses import replace
from functools import cached_property
from typing import Any

from modelviz.ir.facts import FROZEN
from modelviz.ir.graph import Graph, GraphKind, Node, NodeKind
from modelviz.ir.readings import WEIGHTS, NonFinite, Readings
from modelviz.ir.traverse import ancestors, parent_map, successors
from modelviz.passes.vocabulary import is_backward
from modelviz.view.overlay import Overlay
from modelviz.view.reading_texts import contents_text
from modelviz.wording import listed

_LEAVES = {NodeKind.INPUT: "input", NodeKind.PARAM: "weight", NodeKind.STATE: "buffer"}
_LEAVES |= {NodeKind.CONST: "constant"}
_MOST_NAMES = _MOST_OPERANDS = 3
"""More would not keep a note within two lines."""
_HEADING_WIDTH = 100
"""The characters of a note that fit across a paper's page."""
_LONGEST_TRAIL = 500
"""Nodes. No figure leaves out so many in a row."""


class Findings:
    """Puts a probe's readings of a trace into words: the cause of a NaN, and other notes."""

    def __init__(self, graph: Graph, readings: Readings) -> None:
        self.graph, self.readings = graph, readings

    @cached_property
    def cause(self) -> dict[str, Any] | None:
        """The cause of a NaN or inf with the fields of docs/probe.md, or None if there is none."""
        if not (cause := self.readings.cause):
            return None
        node = next(node for node in self.graph.all_nodes() if node.id == cause.node)
        is_leaf = node.kind in _LEAVES
        found = {
            "path": "" if node.kind == NodeKind.INPUT else self._path(node),
            "op": _LEAVES[node.kind] if is_leaf else cause.within or node.call or node.title,
            "name": node.title if is_leaf else None,
            "source": node.source if is_leaf else node.source or self._line_around(node),
            "value": "nan" if cause.value == NonFinite.NAN else "inf",
            "pass": "backward" if cause.is_backward else "forward",
            "round": list(cause.round),
            "operands": [
                {"min": stats.min, "max": stats.max, "nonfinite": stats.nonfinite / stats.size}
                for stats in cause.operands
                if stats.size
            ],
        }
        return found | {"text": self._sentence(found, node)}

    @cached_property
    def _parents(self) -> dict[str, Graph]:
        return parent_map(self.graph)

    def _path(self, node: Node) -> str:
        around = (g for g in ancestors(node.id, self._parents) if g.kind != GraphKind.TRANSFORM)
        return next((part.path for part in around if part.type), "")

    def _line_around(self, op: Node) -> str:
        """Returns the nearest source line around an op that has none.

        JAX keeps no line for a library's function that is itself a branch or a loop's body. Under
        `vmap`, all that is left of a cond is the select that reads its branches.
        """
        selects = [reader for reader in self._readers(op) if reader.title == "select_n"]
        around: list[Node | Graph] = [*selects, *ancestors(op.id, self._parents)]
        return next((item.source for item in around if item.source), "")

    def _first_read(self, leaf: Node) -> str:
        ops = sorted(self._readers(leaf), key=lambda op: op.order)
        return next((op.source for op in ops if op.source), "")

    def _readers(self, node: Node) -> list[Node]:
        names = set(successors(self.graph.all_edges())[node.id])
        return [other for other in self.graph.all_nodes() if other.id in names]

    def _is_of_gradient(self, node: Node) -> bool:
        return any(map(is_backward, ancestors(node.id, self._parents)))

    def _which_call(self, node: Node) -> str:
        """Returns "call 3 of 12" if a Python loop repeats the op at one path and line."""
        expressions: dict[str, tuple[str, str, bool]] = {}
        beside = (
            n for n in self.graph.all_nodes() if n.source == node.source and n.kind == node.kind
        )
        for op in sorted(beside, key=lambda op: op.order):
            what = op.call or op.title, self._path(op), self._is_of_gradient(op)
            expressions.setdefault(op.call_id or op.id, what)
        own = node.call_id or node.id
        alike = [name for name, what in expressions.items() if what == expressions[own]]
        return f"call {alike.index(own) + 1} of {len(alike)}" * bool(alike[1:] and node.source)

    def _sentence(self, found: dict[str, Any], node: Node) -> str:
        cause = self.readings.cause
        assert cause
        value, ranges = cause.value.text, [contents_text(s) for s in cause.operands if s.size]
        if found["name"]:
            holds = f"It holds {ranges[0]}." if ranges and ranges[0] != value else ""
            what = f"The {found['op']} {found['name']} has {value} to begin with."
            if node.kind == NodeKind.CONST and found["name"] == found["op"]:
                what = f"A constant, or an array made by NumPy, has {value} when it is read"
                what += f" at {source}." if (source := self._first_read(node)) else "."
            return f"{what} {holds}".strip()
        rounds = ", ".join(map(str, cause.round))
        op = f"within a {cause.within}" if cause.within else found["op"]
        parts = [
            f"{value} {'in the gradient ' * cause.is_backward}comes from {op}"
            + f" in {found['path']}" * bool(found["path"]),
            f"round {rounds}" * bool(rounds),
            self._which_call(node),
            f"{'which ends ' * bool(cause.within)}at {found['source']}" * bool(found["source"]),
        ]
        shown = [f"({text})" for text in ranges[:_MOST_OPERANDS]]
        whose = "its gradient's" if self._is_of_gradient(node) else "its"
        given = (
            f"operands hold {', '.join(shown)}" if shown[1:] else f"operand holds {''.join(ranges)}"
        )
        given = f"; {whose} {given}"
        return f"The {', '.join(filter(None, parts))}{given * bool(shown)}."

    @cached_property
    def notes(self) -> list[str]:
        """What was made up, which weights got no gradient, and the cause."""
        inputs = [name for name in self.readings.made_up if name != WEIGHTS]
        made = [f"made-up {_first_few(inputs)}"] * bool(inputs)
        made += ["newly built weights"] * (WEIGHTS in self.readings.made_up)
        values = f"Run with {' and '.join(made)}, from a fixed seed." if made else ""
        cause = self.cause["text"] if self.cause else "No NaN or inf reaches a result."
        return [*filter(None, (values, self._without_gradient(), cause))]

    @cached_property
    def gradients(self) -> dict[str, list[float]]:
        """The gradient norms of each weight that should get one, by name.

        In a train step, a weight that is cut off from the loss by mistake looks frozen, so it
        counts if its gradient was asked for.
        """
        nodes = (node for node in self.graph.all_nodes() if FROZEN not in node.facts)
        free: dict[str, list[float]] = {name: [] for node in nodes for name in node.weights}
        return {} if self.readings.gradients is None else free | self.readings.gradients

    def _without_gradient(self) -> str:
        idle = [name for name, norms in self.gradients.items() if not any(norms)]
        count = f"{len(idle)} of {len(self.gradients)} weights"
        only_zeros = ", only zeros" * all(self.gradients[name] for name in idle)
        return f"No gradient reaches {count}{only_zeros}: {_first_few(idle)}." * bool(idle)

    def overlay(self) -> Overlay:
        readings = self.readings
        if readings.gradients is not None:
            readings = replace(readings, gradients=self.gradients)
        if readings.cause and self.cause:
            shown = readings.cause._replace(op=self.cause["op"], trail=self._trail())
            readings = replace(readings, cause=shown)
        lines = (line for note in self.notes for line in _wrapped(note))
        return Overlay(notes=tuple(lines), readings=readings)

    def _trail(self) -> tuple[str, ...]:
        """Returns the ids of the cause and of the nodes that it flows to, nearest first."""
        assert self.readings.cause
        onward, todo = successors(self.graph.all_edges()), deque([self.readings.cause.node])
        seen: dict[str, None] = {}
        while todo and len(seen) < _LONGEST_TRAIL:
            if (name := todo.popleft()) not in seen:
                seen[name] = None
                todo += onward[name]
        return tuple(seen)


def _first_few(names: list[str]) -> str:
    """Lists a few names, or only one if they are long, as PEFT's are."""
    most = _MOST_NAMES if sum(map(len, names[:_MOST_NAMES])) < _HEADING_WIDTH else 1
    return listed(names, most)


def _wrapped(note: str) -> list[str]:
    """Breaks a note into lines for the heading. A long one breaks before its operands."""
    clauses = note.replace("; ", ";\n").splitlines() if len(note) > _HEADING_WIDTH else [note]
    return [line for clause in clauses for line in textwrap.wrap(clause, _HEADING_WIDTH)]
