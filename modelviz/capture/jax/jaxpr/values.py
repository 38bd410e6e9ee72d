"""Where a jaxpr's values come from, and nodes for those that no op makes."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import jax
import numpy as np

from modelviz.capture.builder import Builder, Port
from modelviz.capture.jax import internals, versions
from modelviz.capture.jax.arrays import spec_of
from modelviz.capture.jax.call_sites import mapped_by_pmap
from modelviz.capture.jax.jaxpr.facts import value_text
from modelviz.capture.jax.jaxpr.masks import Contents
from modelviz.capture.jax.shardings import annotated, named_sharding, sharding_of
from modelviz.capture.names import distinct
from modelviz.ir.facts import DONATED, FROZEN, HELD, MAPPED, VALUE
from modelviz.ir.graph import Graph, Node, NodeKind, Sharding


@dataclass(eq=False)
class Cast:
    """A cast of a leaf. Its node goes where it is used, so that weights stay in their layers."""

    graph: Graph
    title: str
    fields: dict[str, Any]
    before: "Cast | None"


@dataclass(eq=False)
class Leaf:
    """An array from outside: an input, a variable or a constant.

    Its kind is settled late, since an input or a constant may turn out to be a parameter.
    """

    name: str
    kind: NodeKind
    aval: Any
    settled: bool = False
    array: Any = None
    """Its contents, if it is a constant or may be a fixed buffer."""
    is_trained: bool | None = None
    """Whether an optimizer's update of it follows from a gradient. None if it gets no update."""
    is_frozen: bool = False
    is_held: bool = False
    is_donated: bool = False
    is_mapped: bool = False
    sharding: Sharding | None = None
    """Where it was when it was given, or else where it is first put."""
    partition_spec: Any = None
    """What its framework has noted for it, which counts if it is put nowhere."""
    uses: list[tuple[Graph, Cast | None, Node, int]] = field(default_factory=list)
    """For each use: where, through which casts, by which node, and as which of its operands."""
    node: Node | None = None
    """One of those that it has got in the end."""


class Value(NamedTuple):
    """What the walker knows of a variable. With no port and no leaf, it is a literal."""

    port: Port | None = None
    leaf: Leaf | None = None
    """Beside a port: the only leaf that the value was computed from."""
    cast: Cast | None = None
    moved: bool = True
    """Whether it is just its leaf's elements, or some of them, in another arrangement."""
    fixed: bool = False
    """Beside a port: whether it was computed from literals alone."""
    number: Any = None
    """What a literal is."""
    contents: Contents | None = None
    is_zero: bool = False
    """Whether it is all zeros, whatever the inputs are."""

    @property
    def is_literal(self) -> bool:
        return self.port is None and self.leaf is None


def value_of(leaf: Leaf) -> Value:
    is_known = leaf.kind != NodeKind.PARAM and isinstance(leaf.array, np.ndarray | jax.Array)
    is_known = is_known and not isinstance(leaf.array, jax.core.Tracer)
    is_known = is_known and isinstance(leaf.aval.dtype, np.dtype)
    return Value(leaf=leaf, contents=partial(np.asarray, leaf.array) if is_known else None)


def _has_gradient(use: tuple[Graph, Cast | None, Node, int]) -> bool:
    """Equinox has no buffers. A float array is one in effect if no use of it has a gradient."""
    _, cast, reader, _ = use
    return not (is_stopped(cast) or reader.output().is_discrete)


def is_stopped(cast: Cast | None) -> bool:
    while cast and cast.title != "stop_gradient":
        cast = cast.before
    return cast is not None


def _identity(array: Any) -> Hashable:
    if isinstance(array, np.ndarray):  # JAX makes a new view of it for each use.
        return array.ctypes.data, array.shape, array.strides, array.dtype
    return id(array)


class Leaves:
    def __init__(self, builder: Builder, given: list[Leaf]) -> None:
        self._builder, self._leaves = builder, list(given)
        self._constants: dict[Any, tuple[Any, Value]] = {}
        self._made: dict[tuple[str, str], Value] = {}
        self._named: dict[Hashable, tuple[str, NodeKind]] = {}

    def name_constants(self, arrays: Iterable[tuple[str, Any]], kind: NodeKind) -> None:
        """Gives these arrays a name and a kind, wherever the jaxpr has them as constants."""
        self._named |= {_identity(array): (name, kind) for name, array in arrays}

    def new(self, name: str, kind: NodeKind, aval: Any) -> Value:
        self._leaves.append(Leaf(name, kind, aval, settled=True))
        return Value(leaf=self._leaves[-1])

    def constant(self, array: Any, aval: Any) -> Value:
        """The value of an array that the jaxpr closes over. One array has one leaf."""
        key = _identity(array)
        if key not in self._constants:
            name, kind = self._named.get(key, ("constant", NodeKind.CONST))
            if internals.is_ref(aval):
                name, kind = "ref", NodeKind.STATE
            leaf = Leaf(name, kind, aval, array=array if kind == NodeKind.CONST else None)
            leaf.is_held = kind == NodeKind.INPUT
            leaf.sharding = sharding_of(named_sharding(array), spec_of(aval))
            self._leaves.append(leaf)
            self._constants[key] = array, value_of(leaf)
        return self._constants[key][1]

    def claim(self, value: Value, name: str, kind: NodeKind, aval: Any) -> Value:
        """Takes note that the model uses a value as a parameter or as state."""
        if value.is_literal or value.fixed:
            key = name, value.port.node.id if value.port else ""
            if key not in self._made:
                self._made[key] = self.new(name, kind, aval)
            return self._made[key]
        leaf = value.leaf
        if leaf is None or leaf.settled:
            return value
        if value.port is None:
            leaf.name, leaf.kind, leaf.settled, leaf.array = name, kind, True, None
        # A slice of stacked weights, say. But a hypernetwork computes weights from a true input.
        elif value.moved or (leaf.kind == NodeKind.CONST and leaf.aval.size >= aval.size):
            leaf.name, leaf.kind = name if leaf.kind == NodeKind.CONST else leaf.name, kind
            leaf.array = None
        return value

    def place(self, operands: list[Value], equation: Any) -> None:
        """Takes note of where an equation, such as a jit or a constraint, puts its operands."""
        for value in compress(operands, internals.donated(equation)):
            if value.leaf and not (value.port or value.cast):
                value.leaf.is_donated = True
        for value in compress(operands, mapped_by_pmap(equation)):
            if value.leaf and not (value.port or value.cast):
                value.leaf.is_mapped = True
        wanted = internals.operand_shardings(equation)
        for value, atom, named in zip(operands, equation.invars, wanted, strict=False):
            if named and (leaf := value.leaf) and not (value.port or leaf.sharding):
                leaf.sharding = sharding_of(named, spec_of(leaf.aval), atom.aval.ndim)

    def add_nodes(self) -> None:
        """An input gets one node, in the root; any other leaf one in each graph that reads it."""
        names: Counter[str] = Counter()
        empty = {graph.id for graph in self._builder.root.walk() if not graph.items()}
        empty -= {graph.id for leaf in self._leaves for graph, *_ in leaf.uses}
        written = {n.title for n in self._builder.root.all_nodes() if n.kind == NodeKind.STATE}
        is_training = any(leaf.is_trained is not None for leaf in self._leaves)
        meshes = [leaf.sharding.mesh for leaf in self._leaves if leaf.sharding]
        meshes.insert(0, versions.current_mesh())
        for leaf in self._leaves:
            if leaf.partition_spec and not leaf.sharding:
                leaf.sharding = annotated(leaf.partition_spec, meshes, spec_of(leaf.aval))
            fields: dict[str, Any] = {"kind": leaf.kind, "outputs": (spec_of(leaf.aval),)}
            fields["sharding"] = leaf.sharding
            if leaf.kind == NodeKind.PARAM:
                fields["weights"] = {distinct(leaf.name, names): math.prod(leaf.aval.shape)}
                is_frozen = leaf.is_frozen or (is_training and not leaf.is_trained)
                fields["facts"] = {FROZEN: "yes"} if is_frozen else {}
                if leaf.array is not None and leaf.uses and not any(map(_has_gradient, leaf.uses)):
                    fields["facts"][VALUE] = value_text(leaf.array)
            elif leaf.is_held:
                fields["facts"] = {HELD: "yes"}
            elif leaf.array is not None and leaf.uses and leaf.name not in written:
                fields["facts"] = {VALUE: text} if (text := value_text(leaf.array)) else {}
            if leaf.is_donated:
                fields["facts"] = fields.get("facts", {}) | {DONATED: "yes"}
            if leaf.is_mapped:
                fields["facts"] = fields.get("facts", {}) | {MAPPED: "yes"}
            self._add_uses(leaf, fields, empty)
            if not leaf.uses and leaf.kind != NodeKind.CONST:
                self._builder.node(self._builder.root, leaf.name, **fields).order = 0

    def _add_uses(self, leaf: Leaf, fields: dict[str, Any], empty: set[str]) -> None:
        ports: dict[tuple[str, Cast | None], Port] = {}
        stays = leaf.kind in (NodeKind.INPUT, NodeKind.CONST)

        def port(graph: Graph, cast: Cast | None, order: int) -> Port:
            if cast is None and leaf.kind == NodeKind.INPUT:
                graph, order = self._builder.root, 0
            elif cast and cast.graph is not graph and (stays or cast.graph.id in empty):
                graph, order = cast.graph, cast.graph.order
            if (graph.id, cast) not in ports:
                if cast:
                    source = port(graph, cast.before, order)
                    node = self._builder.node(graph, cast.title, [source], **cast.fields)
                else:
                    node = leaf.node = self._builder.node(graph, leaf.name, **fields)
                node.order, ports[graph.id, cast] = order, Port(node)
            return ports[graph.id, cast]

        for graph, cast, target, operand in leaf.uses:
            self._builder.link(port(graph, cast, target.order - 1), target, operand)
