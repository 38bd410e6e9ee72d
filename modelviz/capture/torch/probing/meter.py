"""Takes a probe's readings as the model runs: statistics, seconds and the norms of gradients."""

from collections import defaultdict
from typing import Any

import torch

from modelviz.capture.probing.causes import Operand, Origin, first_cause
from modelviz.capture.probing.reduction import norm_of
from modelviz.capture.torch.probing.live import Live
from modelviz.capture.torch.probing.statistics import stats_of
from modelviz.capture.torch.probing.taints import Taints, measured_as
from modelviz.capture.torch.recording.events import Event, GraphAssembly, Scope, Source
from modelviz.capture.torch.recording.op_log import OpLog
from modelviz.capture.torch.recording.watcher import Read, Watcher
from modelviz.capture.torch.tensors import leaves_in, storage_of
from modelviz.ir.graph import NodeKind
from modelviz.ir.readings import Cause, Reading, Readings, Stats

_OVERLAPPING = ("as_strided", "unfold")
"""The views that may have as many elements as their operand, and yet not the same ones."""


class Meter(Watcher):
    def __init__(self, log: OpLog, backend: Live) -> None:
        self.readings = Readings()
        self._log, self._backend, self._taints = log, backend, Taints(log.registry)
        backend.before_write = self._before_write
        self._runs: dict[Event | Scope, Reading] = {}
        self._weights: set[int] = set()
        """The ids of their storages."""
        self._operands: list[torch.Tensor] = []
        self._by_storage: dict[int, list[torch.Tensor]] = defaultdict(list)
        self._before: dict[int, Stats | None] = {}
        self._buffers: list[torch.Tensor] = []
        """These four are of the op that is running."""
        self._nonfinite_buffers: list[Operand] = []
        """The running statistics that are not finite after an update."""
        self._subjects: dict[Event, Event] = {}
        """For an op of a backward pass whose result is not finite: whose gradient it computes."""
        self._losses: list[Operand] = []
        self._outputs: list[Operand] = []
        self._gradients: dict[Event, Operand] | None = None

    def before_model(self, inputs: list[Event]) -> None:
        self._weights = {id(storage_of(t)) for t in self._leaves(NodeKind.PARAM).values()}
        for event in inputs:
            self._runs[event] = Reading(self._taints.of_leaf(event))

    def numpy_input(self, event: Event, array: Any) -> None:
        self._taints.note_given(event, self._taints.operand(array, []).stats)

    def before_op(self, title: str, tensors: list[torch.Tensor]) -> None:
        self._backend.seconds, self._operands = 0, tensors
        if self._by_storage:
            self._by_storage, self._before, self._buffers = defaultdict(list), {}, []
        if title in ("numpy", "dlpack"):  # No kernel will tell of a write.
            self._backend.protect(tensors[0])

    def _before_write(self, target: torch.Tensor) -> None:
        flow = self._log.flow
        for tensor in () if self._by_storage else self._operands:
            self._by_storage[id(storage_of(tensor))].append(tensor)
        for source in flow.first_sources(target):
            if source.event.scope is None:
                self._taints.of_leaf(source.event)
            if source.event.kind == NodeKind.STATE:
                self._buffers.append(target)
        for tensor in self._by_storage[id(storage_of(target))]:
            if id(tensor) not in self._before:
                known = self._taints.known(tensor, flow.read(tensor))
                self._before[id(tensor)] = known or stats_of(tensor)

    def after_op(self, event: Event, results: list[torch.Tensor], read: Read, writes: bool) -> None:
        seconds, main, shown = self._backend.seconds, _main(results), None
        bases = {id(storage_of(v)): (v, s) for v, s in read if isinstance(v, torch.Tensor)}
        for number, tensor in enumerate(results):
            storage = id(storage_of(tensor))
            base = None if writes else bases.get(storage)
            if number != main and (base or not _is_float(tensor)):
                continue
            is_same = base and base[0].dtype == tensor.dtype and event.title not in _OVERLAPPING
            stats = self._taints.known(tensor, base[1]) if base and is_same else None
            if not stats and not (base and storage in self._weights):
                stats = stats_of(tensor)
            if stats:
                self._taints.note_result(Source(event, number), stats, read, self._before)
                backward = self._log.backward
                if stats.nonfinite and backward and (subject := backward.subject):
                    self._subjects[event] = subject
            shown = stats if number == main else shown
        for buffer in () if writes else self._buffers:  # Batch norm's writes have no edges.
            if (stats := stats_of(buffer)) and stats.nonfinite:
                self._taints.note_result(source := Source(event, -1), stats, read, self._before)
                self._nonfinite_buffers.append(self._taints.operand(buffer, [source], stats))
        self._runs[event] = Reading(shown and _plain(shown), seconds)
        self.before_op("", [])

    def after_call(self, scope: Scope, results: list[torch.Tensor]) -> None:
        if not self._log.backward:
            self._runs[scope] = Reading(self._in_full(results[_main(results)]) if results else None)

    def output(self, event: Event, value: Any) -> None:
        stats = self._in_full(value) if isinstance(value, torch.Tensor) else None
        self._outputs.append(self._taints.operand(value, event.sources, stats))
        self._runs[event] = Reading(self._outputs[-1].stats)

    def after_error(self) -> None:
        """A check such as a distribution's raises on a NaN, which then reaches no output."""
        self._outputs += self._taints.latest()

    def _in_full(self, tensor: torch.Tensor) -> Stats | None:
        """With a histogram. The calls around a layer often return what it does."""
        sources = self._log.flow.read(tensor)
        known = self._taints.known(tensor, sources)
        if known and known.histogram:
            return known
        stats = stats_of(tensor, histogram=True, known=known)
        if known and stats:
            self._taints.stats[measured_as(sources[0])] = stats
        return stats

    def before_backward(self, roots: list[torch.Tensor]) -> None:
        self._losses += map(self._operand, roots)

    def after_backward(self, asked: Any, gradients: Any) -> None:
        """A weight keeps the gradient that it was updated by, if a later pass gives it another."""
        flow, weights = self._log.flow, self._leaves(NodeKind.PARAM)
        if asked is None:
            found = {event: weight.grad for event, weight in weights.items() if weight.is_leaf}
            self._gradients = self._gradients or {}
        else:
            pairs = zip(leaves_in(asked), leaves_in(gradients), strict=False)
            tensors = ((t, g) for t, g in pairs if isinstance(t, torch.Tensor))
            found = {s.event: g for t, g in tensors for s in flow.first_sources(t)}
        for event, gradient in found.items():
            if event in weights and gradient is not None:
                self._gradients = self._gradients or {}
                if not (event in self._gradients and flow.was_written(weights[event])):
                    self._gradients[event] = self._operand(gradient)

    @property
    def has_gradients(self) -> bool:
        return self._gradients is not None

    def assembled(self, assembly: GraphAssembly) -> None:
        readings, ids = self.readings, assembly.ids()
        readings.runs = {ids[key]: [run] for key, run in self._runs.items() if key in ids}
        gradients = self._gradients or {}
        if self.has_gradients:
            names = ((name, g) for e, g in gradients.items() for name in e.fields["weights"])
            asking = (e for e, t in self._leaves(NodeKind.PARAM).items() if t.requires_grad)
            readings.gradients = {name: [] for e in asking for name in e.fields["weights"]}
            readings.gradients |= {name: [norm_of(gradient.stats)] for name, gradient in names}
        leaves = self._leaves(NodeKind.PARAM) | self._leaves(NodeKind.STATE)
        written = [self._operand(t) for t in leaves.values() if self._log.flow.was_written(t)]
        state = [*gradients.values(), *written, *self._nonfinite_buffers]
        if origin := first_cause(self._outputs + self._losses, state):
            readings.cause = self._cause(origin, ids)

    def _cause(self, origin: Origin, ids: dict[Any, str]) -> Cause:
        """It is of the backward pass if it leaves the loss whole. It then names the forward op,
        unless it lies in a rule of the user's that has nodes."""
        event: Event = origin.site.place
        spoils_loss = any(origin in loss.taint.values() for loss in self._losses)
        late = (gradient.taint.values() for gradient in (self._gradients or {}).values())
        is_backward = event in self._subjects or any(origin in origins for origins in late)
        operands = origin.operands
        while event in self._subjects and (event.fields.get("call") or event not in ids):
            event = self._subjects[event]
            operands = tuple(filter(None, map(self._measured, event.sources)))
        if event not in ids:  # It was computed again for a gradient that the trace does not show.
            shown = [other for other in self._log.events if other in ids]
            event = max(reversed(shown), key=lambda other: _likeness(other, event))
        operands = tuple(map(_plain, operands))
        return Cause(
            ids[event], origin.value, operands, is_backward=is_backward and not spoils_loss
        )

    def _measured(self, source: Source) -> Stats | None:
        source = measured_as(source)
        is_leaf = source.event.scope is None
        return self._taints.of_leaf(source.event) if is_leaf else self._taints.stats.get(source)

    def _operand(self, tensor: torch.Tensor) -> Operand:
        return self._taints.operand(tensor, self._log.flow.read(tensor))

    def _leaves(self, kind: NodeKind) -> dict[Event, torch.Tensor]:
        return {e: tensor for e, tensor in self._log.registry.leaves().items() if e.kind == kind}


def _is_float(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def _main(results: list[torch.Tensor]) -> int:
    return next((number for number, tensor in enumerate(results) if _is_float(tensor)), 0)


def _plain(stats: Stats) -> Stats:
    return stats._replace(histogram=()) if stats.histogram else stats


def _likeness(one: Event, other: Event) -> tuple[bool, ...]:
    paths = {event.scope and event.scope.graph.path for event in (one, other)}
    return (
        len(paths) == 1,
        one.title == other.title,
        one.fields.get("source") == other.fields.get("source"),
    )
