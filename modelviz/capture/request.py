"""What an adapter is asked to trace, and how it reports a model that raised."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from modelviz.capture.calls.stack import Args, Kwargs
from modelviz.ir.graph import Graph
from modelviz.ir.readings import Readings
from modelviz.ir.specs import Spec


@dataclass(frozen=True)
class Request:
    model: Any
    args: Args
    kwargs: Kwargs
    title: str
    factory: Callable[[], Any] | None = None
    """Builds the model again, with real weights, if it was built without."""
    remark: str = ""
    """What a reader must know about how the model or its inputs were chosen."""
    is_trial: bool = False
    """Whether a failure is expected and will not be shown, so that its error need not be exact."""
    readings: Readings | None = None
    """If given, the model is run on real values, and `capture` fills this in. Inputs may still be
    specs, and the model may still lack its weights."""


class Sizes(Spec):
    """An input that states the sizes of others, as a grid of patches or a prompt's placeholders do.
    Its values follow from shapes, so a PyTorch model may read them in a run on shapes alone."""

    rows: list[Any]

    @classmethod
    def of(cls, *row: int) -> "Sizes":
        """A table of one row, for a batch of one. A row of truth values is a mask."""
        is_mask = {*map(type, row)} == {bool}
        return cls.holding([list(row)], (1, len(row)), "bool" if is_mask else "int64")

    @classmethod
    def holding(cls, rows: list[Any], shape: tuple[int, ...], dtype: str = "int64") -> "Sizes":
        table = str.__new__(cls, spec := Spec(shape, dtype))
        table.shape, table.dtype, table.axes, table.rows = spec.shape, spec.dtype, spec.axes, rows
        return table

    def __repr__(self) -> str:
        return f"Sizes({self}, {self.rows})"


class ModelFailure(Exception):
    """The model raised `error`. `graph` holds what ran, and one node that has the error."""

    def __init__(self, error: Exception, graph: Graph) -> None:
        super().__init__(error)
        self.error, self.graph = error, graph


def add_remark(graph: Graph, sentence: str) -> None:
    graph.remark = f"{graph.remark} {sentence}".strip()


def without_outputs(result: Any) -> list[str]:
    """The remark for a result in which no array was found, unless it plainly has none."""
    if isinstance(result, int | float | str | tuple | list | dict | None):
        return []
    return [f"It returns a {type(result).__name__}, in which no array could be found."]
