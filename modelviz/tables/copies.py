"""Which traced calls a row stands for, when the rows around it are folded."""

from collections import Counter
from collections.abc import Hashable, Sequence

from modelviz.ir.graph import Graph


class Copies:
    """Remembers which traced calls have been folded into each call that has a row."""

    def __init__(self, graph: Graph) -> None:
        self._places = {part.id: place for place, part in enumerate(graph.walk())}
        self._stands_for: dict[str, list[str]] = {}

    def ids(self, calls: Sequence[Graph]) -> tuple[str, ...]:
        """Returns the ids of the calls and of all folded into them, in the order they ran."""
        found = (name for call in calls for name in self._stands_for.get(call.id, [call.id]))
        return tuple(sorted(found, key=self._places.__getitem__))

    def fold(self, copies: Sequence[Sequence[Graph]]) -> None:
        """Lets each call in the first copy, at any depth, stand for its like in the others.

        Outer folds must come first. A copy may have a call more or less, if that draws nothing.
        """
        todo = [copies]
        while todo:
            keyed = [*map(_by_class, todo.pop())]
            for key, call in keyed[0].items():
                likes = [copy[key] for copy in keyed if key in copy]
                self._stands_for[call.id] = [*self.ids(likes)]
                todo.append([like.subgraphs for like in likes])


def _by_class(calls: Sequence[Graph]) -> dict[Hashable, Graph]:
    """Returns the calls by keys such as "the second Linear", since names differ between copies."""
    seen: Counter[Hashable] = Counter()
    found: dict[Hashable, Graph] = {}
    for call in calls:
        seen[key := (call.kind, call.type, call.method)] += 1
        found[key, seen[key]] = call
    return found
