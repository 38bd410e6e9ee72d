"""Where each tensor's value comes from, through views and in-place writes."""

import itertools
import weakref
from typing import Any, Generic, TypeVar

import torch
from msgspec import Struct

from modelviz.capture.torch import versions
from modelviz.capture.torch.recording.events import Source
from modelviz.capture.torch.recording.storage_regions import Region
from modelviz.capture.torch.tensors import storage_of

T = TypeVar("T")


class ByIdentity(Generic[T]):
    """A table that neither compares its keys nor keeps them alive."""

    def __init__(self) -> None:
        self._rows: dict[int, tuple[weakref.ref[Any], T]] = {}

    def get(self, key: object) -> T | None:
        row = self._rows.get(id(key))
        return row[1] if row and row[0]() is key else None

    def set(self, key: object, value: T) -> T:
        self._rows[id(key)] = weakref.ref(key), value
        return value


class _Value(Struct):
    sources: tuple[Source, ...]
    time: int
    """Writes up to this time are accounted for by the sources."""


class _Write(Struct):
    source: Source
    time: int
    replaces: bool


class _Storage(Struct):
    first: _Value
    writes: dict[Region, _Write] = {}
    """The latest into each region, oldest first."""


class DataFlow:
    def __init__(self) -> None:
        self._values = ByIdentity[_Value]()
        self._storages = ByIdentity[_Storage]()
        self._clock = itertools.count(1)

    def knows(self, tensor: torch.Tensor) -> bool:
        """Whether this very tensor was bound."""
        return self._values.get(versions.unwrapped(tensor)) is not None

    def holds(self, tensor: torch.Tensor) -> bool:
        """Whether it, or a tensor that shares its storage, was bound."""
        return self.knows(tensor) or self.has_storage(storage_of(tensor))

    def has_storage(self, storage: object) -> bool:
        return self._storages.get(storage) is not None

    def first_sources(self, tensor: torch.Tensor) -> tuple[Source, ...]:
        """Those of the tensor that its storage was made for."""
        storage = self._storages.get(storage_of(tensor))
        return storage.first.sources if storage else ()

    def was_written(self, tensor: torch.Tensor) -> bool:
        storage = self._storages.get(storage_of(tensor))
        return bool(storage and storage.writes)

    def bind(self, tensor: torch.Tensor, *sources: Source) -> None:
        """From now on, the tensor's value comes from these sources."""
        value = _Value(sources, next(self._clock))
        self._values.set(versions.unwrapped(tensor), value)
        storage = storage_of(tensor)
        if self._storages.get(storage) is None:
            self._storages.set(storage, _Storage(value))

    def write(self, part: torch.Tensor, source: Source, replaces: bool) -> None:
        """Notes a write for the other views of the storage. It `replaces` or amends the part."""
        if storage := self._storages.get(storage_of(part)):
            region = Region.of(part)
            storage.writes.pop(region, None)
            storage.writes[region] = _Write(source, next(self._clock), replaces)

    def read(self, tensor: torch.Tensor, result: torch.Tensor | None = None) -> list[Source]:
        """The sources of a tensor; or, if the op's `result` is a view of it, of that part."""
        storage = self._storages.get(storage_of(tensor))
        value = self._values.get(versions.unwrapped(tensor)) or (storage and storage.first)
        if not value:
            return []
        later: list[Source] = []
        if storage and storage.writes:
            if result is not None and storage_of(result) is storage_of(tensor):
                tensor = result
            wanted = Region.of(tensor)
            for region, write in reversed(storage.writes.items()):
                if write.time < value.time:
                    break
                if region == wanted and write.replaces:
                    return [write.source, *reversed(later)]
                if region.may_overlap(wanted):
                    later.append(write.source)
        return [*value.sources, *reversed(later)]
