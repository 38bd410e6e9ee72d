"""A trace as the passes leave it: the same tree, regrouped, with what they have recognised."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct, field
from msgspec.structs import astuple, replace

from modelviz.ir.graph import Edge, Graph, GraphKind, Node
from modelviz.ir.specs import Spec


class Group(StrEnum):
    """The kind of a block that a pass has put around neighbours."""

    IDIOM = "idiom"
    REPEAT = "repeat"
    """One copy of neighbours that repeat."""
    STAGE = "stage"
    """Calls of one class in a row, which are not all equal."""
    RANGE = "range"
    LEVEL = "level"
    """The neighbours at one resolution in one arm of a U."""
    ENDS = "ends"
    """Inputs or outputs that came in one container."""
    NAMED = "group"
    """Neighbours that the user's edits take together."""


class Role(StrEnum):
    """What a box is, as far as its colour says. Each is a key of a theme."""

    DATA = "data"
    MODULE = "module"
    OP = "op"
    LINEAR = "linear"
    CONV = "conv"
    ATTENTION = "attention"
    NORM = "norm"
    EMBEDDING = "embedding"
    RECURRENT = "recurrent"
    ACTIVATION = "activation"
    POOL = "pool"
    RANDOM = "random"
    COLLECTIVE = "collective"
    ERROR = "error"


class Fact(NamedTuple):
    """One thing that a figure says of an idiom, such as `Fact("heads", 32, "{} heads")`."""

    name: str
    """Uses of one block are compared fact by fact, under this name."""
    value: int | str
    form: str = "{}"
    """How it is written. With no place for the value, it is a mere word, such as "causal"."""
    is_quiet: bool = False
    """Whether it goes without saying, as stride 1 does, unless another use differs in it."""


class Idiom(NamedTuple):
    """What the field calls some ops, as in "Conv 3×3, 64, stride 2 · BN · ReLU"."""

    name: str
    role: Role
    facts: tuple[Fact, ...] = ()
    then: tuple[str, ...] = ()
    """The layers that follow within the same box."""
    is_layer: bool = True
    """False if it is made of layers that a reader would like to see, as a gated MLP is."""


class Number(Struct, frozen=True, order=True):
    """A single number that an op computes with, such as `Number("gt", 0.3)`."""

    op: str
    value: float


class Sharing(StrEnum):
    SHARED = "shared"
    """A module that is called more than once."""
    TIED = "tied"
    """A layer that uses a weight of another."""


class Step(Node):
    """One thing that a reader counts as an op: one traced node, or several."""

    covers: tuple[str, ...] = ()
    """The ids of the traced nodes that it stands for."""
    sharing: Sharing | None = None
    tied_to: str = ""
    """The name of the layer that owns a tied weight."""
    layer: Block | None = None
    """The block that `close_layers` has made into this one step."""
    numbers: tuple[Number, ...] = ()
    """The scales and thresholds in its formula. Unlike its digest, they do not take in sizes."""
    routes: str = ""
    """A digest of the side work on the way to its operands, which its own digest takes in."""
    turns: tuple[str, ...] = ()
    """The order of axes after each transpose, if it only moves data. They do not take in sizes."""
    cuts: tuple[tuple[str, str], ...] = ()
    """If it reads a part that a hidden split has cut: each operand's source, and which part."""


class Block(Graph):
    """A call, or neighbours that a pass has taken together. The root holds every edge."""

    nodes: list[Step] = field(default_factory=list)  # type: ignore[assignment]
    subgraphs: list[Block] = field(default_factory=list)  # type: ignore[assignment]
    kind: GraphKind | Group = GraphKind.ROOT  # type: ignore[assignment]
    weights: dict[str, int] = field(default_factory=dict)
    """Its parameters that no step reads."""
    sharing: Sharing | None = None
    tied_to: str = ""
    idiom: Idiom | None = None
    is_stack: bool = False
    """Whether it is a scan over layers, with other weights in each round."""
    runs_backwards: bool = False
    """Whether it is a scan from the last step to the first."""
    operands: dict[str, frozenset[str]] = field(default_factory=dict)
    """By what its idiom calls each, as an attention does q, k and v: the steps that give it."""
    turns: frozenset[str] = frozenset()
    """Those of its own steps that were dropped as side work."""
    handed_on: Spec | None = None
    """What its readers get, if that says more than its own result. Empty if they get several."""

    def own_weights(self) -> dict[str, int]:
        return self.weights | Graph.own_weights(self)

    if TYPE_CHECKING:

        def all_nodes(self) -> Iterator[Step]: ...

        def items(self) -> list[Item]: ...  # type: ignore[override]


Item = Step | Block


def block_of(item: Item) -> Block | None:
    """A block itself, or the layer that a step stands for. A lone op has none."""
    return item.layer if isinstance(item, Step) else item


def idiom_of(item: Item) -> Idiom | None:
    """What a block, or the layer that a step stands for, has been recognised as."""
    block = item.layer if isinstance(item, Step) else item
    return block.idiom if block else None


def as_step(node: Node) -> Step:
    step = Step(*astuple(node))
    step.covers = (node.id,)
    return step


def as_block(graph: Graph, steps: Callable[[Graph], list[Step]], edges: Iterable[Edge]) -> Block:
    """A trace's tree of calls, with `steps(subgraph)` in each and with these edges."""
    done: dict[str, Block] = {}
    for part in reversed(list(graph.walk())):
        block = done[part.id] = Block(*astuple(part))
        block.nodes, block.edges = steps(part), []
        block.subgraphs = [done.pop(subgraph.id) for subgraph in part.subgraphs]
    return replace(done[graph.id], edges=list(edges))
