"""A trace as the passes leave it: the same tree, regrouped, with what they have recognised."""

from enum import StrEnum
from typing import NamedTuple

from modelviz.ir.graph import Graph, Node

Step = Node
Block = Graph
Item = Step | Block


class Group(StrEnum):
    """The kind of a block that a pass has put around neighbours."""

    IDIOM = "idiom"
    REPEAT = "repeat"
    RANGE = "range"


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
