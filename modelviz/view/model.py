"""A trace with what the passes make of it, each computed once for all its views."""

from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from modelviz.analysis.distribution import distribution_of
from modelviz.analysis.fixed_tables import are_fixed_tables
from modelviz.analysis.frozen import frozen_in
from modelviz.analysis.moving_averages import MovingAverages, moving_averages
from modelviz.analysis.replicas import without_replicas
from modelviz.analysis.running_statistics import returned_statistics
from modelviz.ir.facts import STATISTIC
from modelviz.ir.graph import Graph
from modelviz.passes.pipeline import recognised, simplified
from modelviz.passes.records import Block, Step
from modelviz.passes.regroup import with_steps
from modelviz.passes.regrouping import regrouped
from modelviz.passes.simplifying.drop_residuals import without_residuals
from modelviz.passes.simplifying.merge_expressions import unsimplified
from modelviz.passes.simplifying.sink_hoisted import with_hoisted_sunk
from modelviz.view.overlay import Overlay
from modelviz.view.paths import Modules

if TYPE_CHECKING:
    from modelviz.analysis.peak_memory import PeakMemory


class Model:
    def __init__(
        self, traced: Graph, simple: Block | None = None, overlay: Overlay | None = None
    ) -> None:
        """A diff brings its own `simple` graph, of both versions, and an `overlay` of changes."""
        self.recorded, self._given, self._given_overlay = traced, simple, overlay or Overlay()

    @cached_property
    def traced(self) -> Graph:
        """The recorded trace, with one of each weight that is replicated for a `pmap`."""
        return self.recorded if self._given else without_replicas(self.recorded)

    @cached_property
    def overlay(self) -> Overlay:
        """The given one, with what the trace itself tells. A diff shows only its changes."""
        if self._given_overlay.is_diff:
            return self._given_overlay
        frozen = frozenset() if are_fixed_tables(self.traced, self._frozen) else self._frozen
        distribution = distribution_of(self.traced)
        told = replace(self._given_overlay, frozen=frozen, distribution=distribution)
        return replace(told, averaged=self._averages.sources)

    @cached_property
    def _frozen(self) -> frozenset[str]:
        return frozen_in(self.traced)

    @cached_property
    def _averages(self) -> MovingAverages:
        return moving_averages(self.traced, frozenset() if self._given else self._frozen)

    @cached_property
    def _of_figure(self) -> tuple[Graph, dict[str, list[str]]]:
        graph = self._averages.graph
        return (graph, {}) if self._given else without_residuals(with_hoisted_sunk(graph))

    @cached_property
    def for_figure(self) -> Block:
        """`simple`, without the updates of weights that the default figure tells in words, the
        ops that only serve a gradient, and the lines of returned running statistics."""
        graph, residuals = self._of_figure
        left_out = frozenset() if self._given else returned_statistics(graph)
        if graph is self.traced and not left_out:
            return self.simple
        outputs = {edge.target for edge in left_out}

        def told(step: Step) -> Step:
            more = [name for own in step.covers for name in residuals.get(own, ())]
            facts = step.facts | {STATISTIC: "yes"} if step.id in outputs else step.facts
            return replace(step, facts=facts, covers=(*more, *step.covers))

        return with_steps(simplified(graph, left_out), told)

    @cached_property
    def peak_memory(self) -> "PeakMemory | None":
        """A diff holds two versions, and has none."""
        from modelviz.analysis.peak_memory import peak_memory

        return None if self._given else peak_memory(self.traced)

    @cached_property
    def raw(self) -> Block:
        """With a step for every op."""
        return self._given or unsimplified(self.traced)

    @cached_property
    def simple(self) -> Block:
        """With a step for every expression."""
        return self._given or simplified(self.traced)

    @cached_property
    def modules(self) -> Modules:
        return Modules(self.simple)

    @cached_property
    def recognised(self) -> Block:
        """In the field's words, and without side work."""
        marked = {*self.overlay.marks, *(end for edge in self.overlay.edges for end in edge)}
        return recognised(self.simple, self.traced, keep=marked)

    @cached_property
    def regrouped(self) -> Block:
        """The same, but a module that cuts an attention or an MLP in two gives way to it, and
        a U has the blocks of its figure."""
        if self.overlay.marks or self.overlay.edges:
            return self.recognised
        return regrouped(recognised(self.for_figure, self._of_figure[0], cuts_calls=True))
