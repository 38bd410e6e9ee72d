"""Keeps the statistics of each event's outputs, and where any NaN or inf in them arose."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from modelviz.capture.probing.causes import CauseFinder, Operand, Origin, Site, Taint
from modelviz.capture.torch import versions
from modelviz.capture.torch.probing.statistics import stats_of
from modelviz.capture.torch.recording.events import Event, Source
from modelviz.capture.torch.recording.watcher import Read
from modelviz.capture.torch.tensors import is_dense, plainly, tensors_in
from modelviz.capture.torch.user_objects.registry import Registry
from modelviz.ir.facts import SAVED
from modelviz.ir.readings import NonFinite, Stats


class Taints:
    """While all is finite, only results are measured. Weights are looked at when one is not."""

    def __init__(self, registry: Registry) -> None:
        self.stats: dict[Source, Stats] = {}
        self._taints: dict[Source, Taint] = {}
        self._registry, self._finder = registry, CauseFinder()
        self._leaves: dict[Event, torch.Tensor] = {}

    def known(self, tensor: torch.Tensor, sources: Sequence[Source]) -> Stats | None:
        """The tensor's statistics, if they are those of something that was measured."""
        stats = self.stats.get(measured_as(sources[0])) if len(sources) == 1 else None
        whole = versions.unwrapped(tensor)
        return stats if stats and not whole.is_nested and stats.size == whole.numel() else None

    def of_leaf(self, event: Event) -> Stats | None:
        """Measures an input, weight or buffer, once. That must be done before it is written."""
        if event not in self._leaves:
            self._leaves = self._registry.leaves()
        source = Source(event)
        if source not in self.stats and (tensor := self._leaves.get(event)) is not None:
            self.note_given(event, stats_of(tensor))
        return self.stats.get(source)

    def note_given(self, event: Event, stats: Stats | None) -> None:
        if stats:
            self.stats[Source(event)] = stats
            self._taints[Source(event)] = self._finder.given(_site(event), stats)

    def note_result(self, source: Source, stats: Stats, read: Read, before: dict[int, Any]) -> None:
        """`before` has, by id, the statistics that operands had before the op wrote into them."""
        self.stats[source] = stats
        if stats.nonfinite:
            operands = [*self._operands(source.event, read, before)]
            self._taints[source] = self._finder.computed(_site(source.event), operands, stats)

    def operand(self, value: Any, sources: Sequence[Source], stats: Stats | None = None) -> Operand:
        """A tensor, NumPy array or number as it is now, unless its `stats` are given."""
        if not stats and isinstance(value, torch.Tensor):
            stats = self.known(value, sources) or stats_of(value)
        stats = stats or _of_numbers(value)
        if not stats.nonfinite:
            return Operand(stats, {})
        taint: dict[NonFinite, Origin] = {}
        origins = [pair for source in sources for pair in self._behind(source, stats)]
        for kind, origin in sorted(origins, key=lambda pair: pair[1][:2]):
            taint.setdefault(kind, origin)
        return Operand(stats, taint)

    def latest(self) -> list[Operand]:
        """The last array, if any, that had a value which is not finite and was not meant."""
        for source, taint in reversed(self._taints.items()):
            if not all(origin.is_meant for origin in taint.values()):
                return [Operand(self.stats[source], taint)]
        return []

    def _operands(self, event: Event, read: Read, before: dict[int, Any]) -> Iterator[Operand]:
        passed_over = _passed_over(event.title, [value for value, _ in read], before)
        for value, sources in read:
            if isinstance(value, torch.Tensor | np.ndarray) or sources:
                operand = self.operand(value, sources, before.get(id(value)))
                yield operand._replace(taint={}) if id(value) in passed_over else operand
            elif isinstance(value, float) and not math.isfinite(value):
                stats = _of_numbers(value)
                yield Operand(stats, self._finder.literal(_site(event), stats))

    def _behind(self, start: Source, stats: Stats) -> Iterator[tuple[NonFinite, Origin]]:
        """Looks through what was not measured, such as a view of a weight or an `item`."""
        todo, seen = [start], {start}
        while todo:
            event = (source := todo.pop()).event
            if event.scope is None:
                self.of_leaf(event)
            elif source not in self.stats and _is_saved(source):
                near = [*event.sources, *(Source(event, n) for n in range(source.number))]
                operands = [
                    Operand(self.stats[s], self._taints[s]) for s in near if s in self._taints
                ]
                yield from self._finder.computed(_site(event), operands, stats).items()
            elif source not in self.stats:
                todo += [earlier for earlier in event.sources if earlier not in seen]
                seen.update(event.sources)
            yield from self._taints.get(source, {}).items()


def measured_as(source: Source) -> Source:
    """Looks through the calls that only pass a tensor on, as `nn.Identity` does."""
    while source.event.title == "identity" and len(source.event.sources) == 1:
        [source] = source.event.sources
    return source


def _site(event: Event) -> Site:
    return Site(event, event.title, is_fixed=not event.varies)


def _is_saved(source: Source) -> bool:
    fields = source.event.fields
    return source.number >= len(fields["outputs"]) - int(fields.get("facts", {}).get(SAVED, 0))


def _of_numbers(value: Any) -> Stats:
    if not isinstance(value, float | int | list | np.ndarray | np.generic):
        return Stats(0)
    with plainly():
        tensor = torch.from_numpy(np.array(np.real(value), np.float64))
    return stats_of(tensor) or Stats(0)


def _passed_over(title: str, values: list[Any], before: dict[int, Any]) -> set[int]:
    """The ids of the operands of a selection of which it has taken no NaN or inf."""
    masks = [v for v in values if isinstance(v, torch.Tensor) and v.dtype == torch.bool]
    if title not in ("where", "masked_fill") or len(masks) != 1:
        return set()
    if not all(is_dense(versions.unwrapped(tensor)) for tensor in tensors_in(values)):
        return set()
    sides = [value for value in values if value is not masks[0]]
    found = set()
    with plainly(transforms=True):
        for value, is_taken in zip(sides, (title == "where", title != "where"), strict=False):
            if isinstance(value, torch.Tensor) and id(value) not in before:
                taken = stats_of(torch.where(masks[0] == is_taken, value.detach(), 0))
                found |= {id(value)} if taken and not taken.nonfinite else set()
    return found
