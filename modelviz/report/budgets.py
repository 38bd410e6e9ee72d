"""Limits on a model's size: what may be limited, and how much of one is spent."""

from collections.abc import Callable
from typing import NamedTuple

from modelviz.amounts import BYTES, read_amount
from modelviz.errors import ModelvizError
from modelviz.ir.measure import Flops, bytes_text, count_text, flops_text


class Measure(NamedTuple):
    label: str
    field: str
    """Its key in a summary's total."""
    unit: str
    """A pattern for what may follow the number."""
    example: str
    text: Callable[[int], str]


MEASURES = {
    "max-params": Measure("Parameters", "params", "params?|parameters?", "25M", count_text),
    "max-flops": Measure(
        "FLOPs", "known_flops", "flops?", "8.2 GFLOPs", lambda n: flops_text(Flops(n, True))
    ),
    "max-bytes": Measure("Weights", "bytes", BYTES, "100 MB", bytes_text),
    "max-activations": Measure("Activations", "activation_bytes", BYTES, "2 GiB", bytes_text),
}


class Spending(NamedTuple):
    key: str
    amount: int
    limit: int | None
    is_exact: bool
    """False if the amount is only a lower bound."""

    @property
    def label(self) -> str:
        return MEASURES[self.key].label

    @property
    def is_over(self) -> bool:
        return self.limit is not None and self.amount > self.limit

    @property
    def text(self) -> str:
        if not self.is_exact:
            return flops_text(Flops(self.amount, False))
        return MEASURES[self.key].text(self.amount)

    @property
    def limit_text(self) -> str:
        return "" if self.limit is None else MEASURES[self.key].text(self.limit)

    @property
    def complaint(self) -> str:
        """The message for an exceeded budget. It is exact: rounded, the two could look the same."""
        bound = "" if self.is_exact else "at least "
        return f"{self.label}: {bound}{self.amount:,} exceeds {self.key} = {self.limit:,}."


def spending(total: dict[str, int | None], limits: dict[str, int]) -> list[Spending]:
    """Returns the amount of each measure in a summary's total, with its limit if it has one."""
    is_known = total["flops"] is not None
    return [
        Spending(key, total[measure.field] or 0, limits.get(key), is_known or key != "max-flops")
        for key, measure in MEASURES.items()
    ]


def parse_budget(key: str, value: object) -> int:
    measure = MEASURES[key]
    try:
        return read_amount(value, measure.unit)
    except ValueError as problem:
        advice = f'Write a whole number, or one with a unit, such as "{measure.example}".'
        advice += " A multiply-add is two FLOPs." * ("mac" in str(value).lower())
        raise ModelvizError(f"{key} is {value!r}, {problem}. {advice}") from None
