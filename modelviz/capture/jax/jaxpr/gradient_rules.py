"""Collects where the model's own gradient rules may pass a gradient, from their marks."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from modelviz.capture.jax.jaxpr.values import Value, is_stopped
from modelviz.capture.jax.recording.recorder import Mark, MarkRole


class GradientRules:
    def __init__(self, marks: Iterable[Mark]) -> None:
        self._counts = Counter(m.name for m in marks if m.role == MarkRole.RULE_OPERAND)
        self._operands: defaultdict[str, list[Value]] = defaultdict(list)
        self._results: list[tuple[str, str]] = []

    def note(self, mark: Mark, value: Value) -> None:
        if mark.role == MarkRole.RULE_OPERAND:
            self._operands[mark.name].append(value)
        elif value.port:
            self._results.append((value.port.node.id, mark.name))

    def by_result(self) -> dict[str, list[str]]:
        """As `Graph.gradient_rules`. The leaves must have their nodes."""
        found: defaultdict[str, list[str]] = defaultdict(list)
        for result, rule in self._results:
            # A transform may drop the mark of an operand that only the gradient goes back to.
            found[result] += [result] * (len(self._operands[rule]) < self._counts[rule])
            for value in self._operands[rule]:
                if value.port:
                    found[result] += [value.port.node.id] * (value.port.node.id != result)
                elif value.leaf and value.leaf.node and not is_stopped(value.cast):
                    found[result].append(value.leaf.node.id)
        return dict(found)
