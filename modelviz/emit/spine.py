"""Splits a picture into chains, the main path first, so that each can be drawn straight."""

import math

from modelviz.ir.graph import Edge, Graph, Node
from modelviz.ir.measure import params_of
from modelviz.ir.traverse import around, homes, predecessors, ranks
from modelviz.passes.vocabulary import is_backward

_MOST_CHAINS = 24
_ASIDE = ("stub", "const", "state", "param")


def chains(picture: Graph) -> list[list[str]]:
    rank, home = ranks(picture), homes(picture)
    kinds = {node.id: node.kind for node in picture.all_nodes()}
    edges = [e for e in picture.edges if not e.loop and rank[e.source] < rank[e.target]]
    feeders = predecessors(e for e in edges if kinds[e.source] not in _ASIDE)

    def enters_sideways(edge: Edge) -> bool:
        """Into the middle of a frame that has a path of its own, as an encoder's result does."""
        outside = {frame.id for frame in around(edge.source, home)}
        entered = [frame for frame in around(edge.target, home) if frame.id not in outside]
        return (
            bool(entered)
            and not is_backward(entered[-1])
            and any(
                frame is entered[-1]
                for other in feeders[edge.target]
                for frame in around(other, home)
            )
        )

    before = predecessors(edge for edge in edges if not enters_sideways(edge))
    worth = {
        node.id: _worth(node)
        for node in sorted(picture.all_nodes(), key=lambda node: (rank[node.id], node.order))
        if node.kind not in _ASIDE
    }
    found: list[list[str]] = []
    while worth and len(found) < _MOST_CHAINS:
        best: dict[str, tuple[float, str]] = {}
        for node, value in worth.items():
            options = [(best[source][0], source) for source in before[node] if source in best]
            length, source = max(options, key=lambda option: option[0], default=(0, ""))
            best[node] = length + value, source
        chain = [max(best, key=lambda node: best[node][0])]
        while best[chain[-1]][1]:
            chain.append(best[chain[-1]][1])
        for node in chain:
            del worth[node]
        found.append(chain[::-1])
    return found


def _worth(node: Node) -> float:
    """The main path runs from the largest input, through layers, and not along masks or indices."""
    if node.kind == "input":
        return 3 + math.log2(1 + sum(spec.size for spec in node.outputs)) / 2
    if node.inner and params_of(node):
        return 2
    return 0.1 if node.outputs and node.outputs[0].short_dtype.startswith(("i", "u", "bool")) else 1
