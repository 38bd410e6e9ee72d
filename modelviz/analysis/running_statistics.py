"""Finds the running statistics of norms in JAX, where they are values that go in and come out.

Other frameworks write those in place, where they have no line. The figure gives them none here
either, or every batch norm would have one to its next call and to the output. A module has such
statistics if it stores a moving mean or variance of moments by which it also computes its result.
"""

import re
from collections import Counter
from itertools import islice

from modelviz.ir.graph import Edge, Graph, NodeKind
from modelviz.ir.traverse import parent_map, predecessors, reach, successors

_IN_HAIKU_OR_FLAX = r"(mean|var)(_ema)?([\W_](average|hidden|counter))?"
_IN_EQUINOX = r"(batch|ema)_(counter|first_time_index|state_index\.[01])"
_is_named = re.compile(rf"(.*[\W_])?({_IN_HAIKU_OR_FLAX}|{_IN_EQUINOX})").fullmatch
is_haikus_statistic = re.compile(r".*/(mean|var)_ema\.(average|hidden|counter)").fullmatch
"""Haiku reads only some of them in each mode, and the others are then mere inputs."""
_LONGEST_UPDATE = 24
"""In ops, from a moment to its stored average."""


class _Statistics:
    def __init__(self, graph: Graph) -> None:
        self.nodes = nodes = {node.id: node for node in graph.all_nodes()}
        states = (n for n in nodes.values() if n.kind == NodeKind.STATE and _is_named(n.title))
        named = {state.id for state in states}
        self.edges = list(graph.all_edges()) if named else []
        self._before, after = predecessors(self.edges), successors(self.edges)
        self.written = {name for name in named if self._before[name]}
        outputs = {name for name, node in nodes.items() if node.kind == NodeKind.OUTPUT}
        stacking = {  # A pmap gives each result an axis for its devices.
            reader
            for name in self.written
            for reader in after[name]
            if nodes[reader].title == "broadcast_in_dim" and outputs.issuperset(after[reader])
        }
        self.ends = outputs | stacking
        results = [o for o in outputs if (self.written | stacking).isdisjoint(self._before[o])]
        work = (name for name, node in nodes.items() if node.flops)
        self.needed = reach([*results, *work], self._before) if self.written else set()
        """The nodes that more than stored statistics depend on. Most models store none."""
        parents = parent_map(graph) if self.written else {}
        norms = {parents[n].id for n in self.written if results and self._stores_a_moment(n)}
        self.written = {name for name in self.written if parents[name].id in norms}

    def _stores_a_moment(self, state: str) -> bool:
        todo = [state]
        for name in islice(todo, _LONGEST_UPDATE):
            if self.nodes[name].title == "reduce_sum":
                return name in self.needed
            todo += (source for source in self._before[name] if source not in todo)
        return False


def returned_statistics(graph: Graph) -> frozenset[Edge]:
    """The edges from the stored statistics to the outputs, unless there is no other result."""
    found = _Statistics(graph)
    first = {e for e in found.edges if e.source in found.written and e.target in found.ends}
    stacked = {edge.target for edge in first}
    return frozenset(first | {edge for edge in found.edges if edge.source in stacked})


def handed_on_statistics(graph: Graph) -> frozenset[Edge]:
    """The edges from a statistic that several calls write to the ops that only make its next
    value. Without them, the first call is like the others."""
    found = _Statistics(graph)
    writes = Counter(found.nodes[name].title for name in found.written)
    return frozenset(
        edge
        for edge in found.edges
        if (source := found.nodes[edge.source]).kind == NodeKind.STATE and writes[source.title] > 1
        if not (edge.loop or edge.target in found.needed or edge.target in found.ends)
    )
