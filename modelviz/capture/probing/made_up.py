"""Seeded values for an input of which only the spec is given, the same in every framework."""

import zlib

import numpy as np

from modelviz.capture.request import Sizes
from modelviz.ir.graph import Graph, NodeKind
from modelviz.ir.specs import Spec
from modelviz.ir.traverse import predecessors, reach, successors

_LOOKUPS = ("embedding", "embedding_bag", "gather", "getitem", "index_select")


class Loaded(Spec):
    """An array from a file. It serves as its spec until a model needs its values."""

    values: np.ndarray

    @staticmethod
    def of(values: np.ndarray) -> "Loaded":
        loaded = str.__new__(Loaded, spec := Spec(values.shape, values.dtype))
        vars(loaded).update(vars(spec), values=values)
        return loaded


def made_up(name: str, spec: Spec, shapes: Graph) -> np.ndarray:
    """Values that nearly any model accepts, for the caller to cast to the spec's dtype.

    `shapes` is a trace of the model. Floats lie between 0 and 1, but a matrix of weights is scaled
    as an initializer would. Integers are 1, which is valid as a label or a length, unless they pick
    rows of a table. A mask hides nothing.
    """
    if isinstance(spec, Loaded):
        return spec.values
    if isinstance(spec, Sizes):
        return np.array(spec.rows)
    generator, shape = np.random.default_rng(zlib.crc32(name.encode())), spec.shape
    if shape[1:] and not spec.is_discrete and any(name in n.weights for n in shapes.all_nodes()):
        fan = max(shape[-2:]) if len(shape) < 4 else spec.size / max(shape[0], shape[-1], 1)
        return generator.standard_normal(shape, np.float32) / np.float32(max(fan, 1) ** 0.5)
    if not spec.is_discrete:
        return np.asarray(generator.uniform(0.001, 0.999, shape), np.float32)
    is_mask = spec.dtype == "bool" or "mask" in name.lower()
    # Row 0 is often padding, and the last rows special; a model may also add to its indices.
    stop = 2 if is_mask else max(2, _fewest_rows(name, shapes) // 2)
    return np.asarray(generator.integers(1, stop, shape))


def _fewest_rows(name: str, graph: Graph) -> int:
    """Of the tables of weights in which the input is looked up; 0 if there is none."""
    nodes, edges = {node.id: node for node in graph.all_nodes()}, list(graph.all_edges())
    starts = [n.id for n in nodes.values() if n.kind == NodeKind.INPUT and n.title == name]
    onward = successors(edge for edge in edges if nodes[edge.source].output(edge.port).is_discrete)
    sources = predecessors(edges)
    rows = [
        table.output().shape[0]
        for lookup in reach(starts, onward)
        if nodes[lookup].title in _LOOKUPS
        for table in (nodes[source] for source in sources[lookup])
        if len(table.output().shape) == 2 and not table.output().is_discrete
    ]
    return min(rows, default=0)
