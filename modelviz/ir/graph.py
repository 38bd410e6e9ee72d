"""The records that every part of modelviz shares. Plain data: no arrays, tracers or modules."""

from __future__ import annotations

from collections.abc import Iterator
from enum import StrEnum
from itertools import chain
from operator import attrgetter
from typing import Annotated, Any, Self

from msgspec import Meta, Struct

from modelviz.ir.like_dataclass import LikeDataclass
from modelviz.ir.specs import NO_SPEC, Spec

Count = Annotated[int, Meta(ge=0)]
"""A file with a negative one is refused."""
_ORDER = attrgetter("order")


class NodeKind(StrEnum):
    INPUT = "input"
    OUTPUT = "output"
    OP = "op"
    PARAM = "param"
    STATE = "state"
    CONST = "const"
    RANDOM = "random"
    """An op that draws random numbers."""


OP_KINDS = (NodeKind.OP, NodeKind.RANDOM)
"""The kinds of node that compute something."""
END_KINDS = (NodeKind.INPUT, NodeKind.OUTPUT)


class GraphKind(StrEnum):
    ROOT = "root"
    MODULE = "module"
    FUNCTION = "function"
    """A named scope, a plain function, or a method that a module calls on itself."""
    TRANSFORM = "transform"


class Transform(StrEnum):
    """The `type` of a subgraph whose kind is transform."""

    SCAN = "scan"
    WHILE = "while"
    COND = "cond"
    BRANCH = "branch"
    BACKWARD = "backward"
    # The other phases of a train step. No trace has them: `mark_phases` finds them.
    FORWARD = "forward"
    LOSS = "loss"
    UPDATE = "update"


class Collective(StrEnum):
    """An op by which devices exchange values."""

    ALL_REDUCE = "all-reduce"
    ALL_GATHER = "all-gather"
    REDUCE_SCATTER = "reduce-scatter"
    ALL_TO_ALL = "all-to-all"
    PERMUTE = "permute"
    BROADCAST = "broadcast"
    REDUCE = "reduce"
    GATHER = "gather"
    SCATTER = "scatter"


class Sharding(Struct, LikeDataclass, frozen=True):
    """Where an input, a weight or state lies; or on which devices an op runs."""

    mesh: dict[str, int] = {}
    """The size of each axis. A group of devices that has no name is the axis ""."""
    placement: str = ""
    """In the framework's terms, such as `P(None, 'model')`. Empty if each device has all of it."""
    shard: Spec = NO_SPEC
    """The largest part that one device holds."""


class Node(Struct, LikeDataclass):
    """A value or an operation."""

    id: str
    title: str
    kind: NodeKind = NodeKind.OP
    outputs: tuple[Spec, ...] = ()
    order: int = 0
    """When it ran, among the nodes and subgraphs beside it."""
    source: str = ""
    call: str = ""
    """The library function that this op is part of, such as softmax."""
    call_id: str = ""
    """Equal among the ops that one expression of the model produced."""
    settings: dict[str, str] = {}
    part: str = ""
    """What a slice takes, such as `[:,0]`. No setting: it moves from step to step of a loop."""
    weights: dict[str, int] = {}
    """Elements by parameter name. A parameter has a node in each subgraph that reads it."""
    flops: int | None = 0
    """For one run of the op. None where it cannot be known."""
    error: str = ""
    facts: dict[str, str] = {}
    """What decides its result besides its operands and settings, such as the mask it is given."""
    sharding: Sharding | None = None
    collective: Collective | None = None

    def output(self, port: int = 0) -> Spec:
        """The spec of one output, or `NO_SPEC` if the node has no such output."""
        try:
            return self.outputs[port]
        except IndexError:
            return NO_SPEC


class Edge(Struct, LikeDataclass, frozen=True):
    """Output number `port` of `source` flows into `target`."""

    source: str
    target: str
    port: Count = 0
    loop: str = ""
    """The id of the subgraph into whose next round the value goes, if it does."""
    operand: Count = 0
    """Sorts the edges into one node as its operands are. Passes keep them in that order instead."""


class Graph(Struct, LikeDataclass):
    """A model, or one call within it."""

    title: str
    nodes: list[Node] = []
    edges: list[Edge] = []
    subgraphs: list[Graph] = []
    id: str = "root"
    kind: GraphKind = GraphKind.ROOT
    path: str = ""
    type: str = ""
    """A module's class; for a transform, scan, while, cond, branch or backward."""
    params: int = 0
    """Distinct parameter elements used in one round of it."""
    method: str = ""
    """The method that was called, unless it is the main one (`__call__`, `forward`)."""
    order: int = 0
    source: str = ""
    settings: dict[str, str] = {}
    inputs: dict[str, Spec] = {}
    """The specs of the call's array arguments, by name."""
    outputs: tuple[Spec, ...] = ()
    repeat: int = 1
    """How many times its content runs: a scan's length."""
    remark: str = ""
    """On the root: what a reader must know about how the model was traced."""
    unused_state: dict[str, Spec] = {}
    """On the root: the buffers that this call does not read, and that so have no node."""
    made_with: str = ""
    """On the root: the framework and its release. Empty in a trace that is too old for facts."""
    dimensions: dict[str, int] = {}
    """On the root: the size of each dimension that the user has named."""
    gradient_rules: dict[str, list[str]] = {}
    """On the root, by node: those to which a rule of the model's own may pass its gradient.
    A node that names itself may pass it to all that it follows from."""

    def walk(self) -> Iterator[Self]:
        """This graph and all within it, parents first."""
        todo: list[Any] = [self]
        while todo:
            graph = todo.pop()
            yield graph
            if graph.subgraphs:
                todo += graph.subgraphs[::-1]

    def all_nodes(self) -> Iterator[Node]:
        return chain.from_iterable(map(attrgetter("nodes"), self.walk()))

    def all_edges(self) -> Iterator[Edge]:
        return chain.from_iterable(map(attrgetter("edges"), self.walk()))

    def own_weights(self) -> dict[str, int]:
        """Elements by parameter name, without those of its subgraphs."""
        return {k: size for node in self.nodes if node.weights for k, size in node.weights.items()}

    def items(self) -> list[Node | Graph]:
        """Its own nodes and subgraphs, in the order they ran."""
        return sorted([*self.nodes, *self.subgraphs], key=_ORDER)
