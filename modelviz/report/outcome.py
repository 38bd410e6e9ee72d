"""The record of what a report has found for one model, and the verdicts that follow from it."""

from dataclasses import dataclass, field
from enum import StrEnum

from modelviz.compare.listing.change_list import Line, text_lines
from modelviz.compare.result import Diff
from modelviz.diagram import Diagram
from modelviz.report.budgets import Spending
from modelviz.report.config import ModelConfig
from modelviz.tables.summary import Summary


class Verdict(StrEnum):
    """What a report says of a model, the gravest first."""

    FAILED = "failed"
    NOT_COMPARED = "not compared"
    OVER_BUDGET = "over budget"
    CHANGED = "changed"
    NEW = "new"
    REPAIRED = "repaired"
    REMOVED = "removed"
    UNCHANGED = "unchanged"
    DRAWN = "drawn"
    """There is no baseline, and nothing else to say."""


@dataclass
class Outcome:
    model: ModelConfig
    files: dict[str, bytes] = field(default_factory=dict)
    """Contents by the ending of the file's name, such as svg or diff.svg."""
    errors: list[str] = field(default_factory=list)
    diagram: Diagram | None = None
    """Partial, if the model failed."""
    summary: Summary | None = None
    spending: list[Spending] = field(default_factory=list)
    diff: Diff | None = None
    is_new: bool = False
    is_repaired: bool = False
    """Whether it runs, and the baseline has only its failure."""
    baseline_error: str = ""
    """Why its trace in the baseline cannot be read. That is no fault of the model."""
    pictures: dict[str, str] = field(default_factory=dict)
    """For index.html, by the ending of their files. They follow the reader's light or dark."""

    @property
    def all_errors(self) -> list[str]:
        return [*self.errors, *filter(None, [self.baseline_error])]

    @property
    def change_lines(self) -> list[Line]:
        return text_lines(self.diff._listing) if self.diff else []

    @property
    def exceeded(self) -> list[Spending]:
        return [spent for spent in self.spending if spent.is_over]

    @property
    def verdicts(self) -> list[Verdict]:
        found = {
            Verdict.FAILED: self.errors,
            Verdict.NOT_COMPARED: self.baseline_error,
            Verdict.OVER_BUDGET: self.exceeded,
            Verdict.CHANGED: self.diff,
            Verdict.NEW: self.is_new,
            Verdict.REPAIRED: self.is_repaired,
            Verdict.UNCHANGED: self.diff is not None and not self.diff,
        }
        return [verdict for verdict in Verdict if found.get(verdict)] or [Verdict.DRAWN]
