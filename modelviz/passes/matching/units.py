"""What an idiom is matched against: steps and finished layers, wired past mere reshapes."""

from __future__ import annotations

from msgspec import Struct

from modelviz.ir.graph import Node, NodeKind
from modelviz.ir.specs import Spec
from modelviz.passes.records import Block, Idiom, Role, Step

IMAGE_RANK = 4
ROUNDING = 1e-3
"""How exact a `factor` is: a trace gives four digits of a setting."""


class Value(Struct, frozen=True):
    """An operand, traced back to what computed it."""

    origin: Unit
    port: int
    spec: Spec
    """Its shape as the reader gets it."""
    via: tuple[Step, ...]
    """The passive steps on the way, from the reader back."""
    part: tuple[tuple[str, int], ...]
    """The splits among them, each with the output that was taken."""

    @property
    def unit(self) -> Unit:
        return self.origin.outermost

    @property
    def sizes(self) -> list[int]:
        """After each of the steps on the way, and then as it was computed."""
        ports = dict(self.part)
        on_the_way = (step.output(ports.get(step.id, 0)).size for step in self.via)
        return [*on_the_way, self.origin.step.output(self.port).size]

    @property
    def key(self) -> tuple[object, ...]:
        """Equal for operands that hold the same numbers."""
        return self.origin, self.port, self.part


class Unit(Struct, eq=False):
    """One step that computes something, or several that have been recognised as one layer."""

    steps: list[Step]
    """The last gives the result."""
    op: str
    """The name of a step's op. A layer has none."""
    ops: list[Node]
    """The traced ops that it covers."""
    rank: int
    """Greater than that of all that it reads, except around a loop."""
    is_live: bool
    """Whether it depends on an input."""
    is_learned: bool
    """Whether it depends on a parameter."""
    operands: list[Value] = []
    users: list[Unit] = []
    block: Block | None = None
    """The block that a layer is."""
    merged: Unit | None = None
    """The layer that it has become part of."""
    outermost: Unit = None  # type: ignore[assignment]
    """The last layer that it has become part of, or else itself."""
    step: Step = None  # type: ignore[assignment]
    """The last of its steps."""
    _within: list[Unit] = []
    """Itself, and all that have become part of it."""

    def __post_init__(self) -> None:
        self.outermost, self.step, self._within = self, self.steps[-1], [self]

    def __repr__(self) -> str:
        """Its fields lead to every other unit by every path, which no memory would hold."""
        return f"<Unit {self.name or self.op} {self.step.id}>"

    def take_in(self, members: list[Unit]) -> None:
        """Makes these units, which are in no layer yet, parts of this one."""
        for member in members:
            member.merged = self
            self._within += member._within
        for unit in self._within:
            unit.outermost = self

    @property
    def spec(self) -> Spec:
        return self.step.output()

    @property
    def idiom(self) -> Idiom | None:
        return self.block.idiom if self.block else None

    @property
    def name(self) -> str:
        return self.block.idiom.name if self.block and self.block.idiom else ""

    @property
    def role(self) -> Role | None:
        return self.block.idiom.role if self.block and self.block.idiom else None

    @property
    def has_weights(self) -> bool:
        return any(step.weights for step in self.steps)

    @property
    def is_arithmetic(self) -> bool:
        """Whether it is a step that no idiom has taken, and that has no weights."""
        return bool(self.op) and self.step.kind == NodeKind.OP and not self.step.weights

    @property
    def is_scalar_work(self) -> bool:
        """Whether it is an activation, or arithmetic that multiplies no matrices."""
        return self.role == Role.ACTIVATION or (self.is_arithmetic and not self.step.flops)

    @property
    def is_scaling(self) -> bool:
        """Whether it multiplies or divides one array by a number."""
        return self.op in ("mul", "div") and self.is_arithmetic and len(self.operands) == 1

    @property
    def factor(self) -> float:
        """What a scaling multiplies by, also if computed, as `jnp.sqrt(2)` is. 0 if not known."""
        if written := self.number("right") or (self.op == "mul" and self.number("left")):
            return written if self.op == "mul" else 1 / written
        found = self.step.numbers
        return found[0].value if len(found) == 1 and found[0].op == "mul" else 0

    @property
    def is_square(self) -> bool:
        return self.op == "square" or (self.op == "pow" and self.number("right") == 2)

    @property
    def data(self) -> list[Value]:
        """The operands that depend on an input."""
        return [value for value in self.operands if value.origin.outermost.is_live]

    @property
    def source(self) -> Unit | None:
        """What computed its data, if one unit did. The key of a dropout is no data."""
        found = {unit for value in self.operands if (unit := value.origin.outermost).is_live}
        if len(found) > 1 and self.role == Role.RANDOM:
            found = {v.unit for v in self.data if not (v.spec.is_discrete or v.spec.dtype == "key")}
        return found.pop() if len(found) == 1 else None

    @property
    def factors(self) -> list[Unit]:
        """What computed its data, if it is an elementwise product."""
        return [value.unit for value in self.data] if self.op == "mul" else []

    @property
    def readers(self) -> list[Unit]:
        return list(dict.fromkeys(user.outermost for user in self.users))

    @property
    def as_read(self) -> list[Value]:
        """Its results, as each of its readers gets them."""
        return [value for reader in self.readers for value in reader.operands if value.unit is self]

    @property
    def reader(self) -> Unit | None:
        """What reads it, if nothing else does."""
        found = self.users[0].outermost if self.users else None
        return found if all(user.outermost is found for user in self.users) else None

    def has(self, titles: frozenset[str]) -> bool:
        """Whether one of its traced ops has one of these titles."""
        return any(op.title in titles for op in self.ops)

    @property
    def width(self) -> int:
        """The features or channels that a layer gives, or 0."""
        return int(self.fact("width"))

    def fact(self, name: str) -> int | str:
        """The value of one of its idiom's facts, or 0."""
        facts = self.idiom.facts if self.idiom else ()
        return next((fact.value for fact in facts if fact.name == name), 0)

    def number(self, *names: str) -> float | None:
        """The first of these settings that it has, such as the scalar that it multiplies by."""
        try:
            return next(float(self.step.settings[n]) for n in names if n in self.step.settings)
        except (StopIteration, ValueError):
            return None
