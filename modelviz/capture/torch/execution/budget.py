"""Keeps the real tensors of a build or a run within a limit of memory."""

import weakref
from typing import Any

import torch

from modelviz.capture.calls.stack import Args, Kwargs
from modelviz.capture.torch.execution.shape_cache import ShapeCache
from modelviz.capture.torch.tensors import storage_of, tensors_in


class OverLimit(BaseException):
    """Real tensors need more memory than they may take. No handler of the model's may catch it."""


class Budget:
    """Counts the bytes that kernels allocate, until they are freed."""

    def __init__(self, limit: int) -> None:
        self._limit, self._shapes = limit, ShapeCache()
        self._sizes: dict[int, int] = {}
        self._held = 0

    def run(self, function: Any, args: Args, kwargs: Kwargs) -> Any:
        """Runs a kernel, unless its results would pass the limit."""
        if str(kwargs.get("device")) == "meta" or any(t.is_meta for t in tensors_in(args)):
            return function(*args, **kwargs)
        if self._held + self._shapes.bytes_made(function, args, kwargs) > self._limit:
            raise OverLimit
        result = function(*args, **kwargs)
        given = {id(storage_of(tensor)) for tensor in tensors_in(args)}
        for storage in map(storage_of, tensors_in(result)):
            key = id(storage)
            fresh = key not in given and key not in self._sizes
            if fresh and isinstance(storage, torch.UntypedStorage):
                self._sizes[key] = self.take(storage.nbytes())
                weakref.finalize(storage, self._release, key)
        return result

    def take(self, size: int) -> int:
        self._held += size
        if self._held > self._limit:
            raise OverLimit
        return size

    def has_made(self, tensor: torch.Tensor) -> bool:
        return id(storage_of(tensor)) in self._sizes

    def _release(self, key: int) -> None:
        self._held -= self._sizes.pop(key)
