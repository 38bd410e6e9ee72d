"""Which part of its storage a view covers, to tell whether a write into one shows in another."""

from typing import NamedTuple

import torch

from modelviz.capture.torch import versions


class Region(NamedTuple):
    """The bytes of a storage that one view covers."""

    start: int
    axes: tuple[tuple[int, int], ...]
    """The stride and size of each axis, widest stride first. The last is an element's bytes."""

    @classmethod
    def of(cls, tensor: torch.Tensor) -> "Region":
        tensor = versions.unwrapped(tensor)
        if tensor.layout is not torch.strided or tensor.is_nested:
            return cls(0, ((1, 1),))
        width = tensor.element_size()
        axes = zip(tensor.stride(), tensor.shape, strict=True)
        spread = sorted(((step * width, n) for step, n in axes if step and n != 1), reverse=True)
        return cls(tensor.storage_offset() * width, (*spread, (1, width)))

    def may_overlap(self, other: "Region") -> bool:
        """False only if the two surely share no element."""
        if not (self.start < other._end() and other.start < self._end()):
            return False
        for period in {stride for stride, _ in self.axes + other.axes}:
            gap = (other.start - self.start) % period
            if self._span(period) <= gap <= period - other._span(period):
                return False  # Within each row of that length, they take different columns.
        return True

    def _end(self) -> int:
        return self.start + 1 + sum(stride * (size - 1) for stride, size in self.axes)

    def _span(self, period: int) -> int:
        return 1 + sum(stride * (size - 1) for stride, size in self.axes if stride % period)
