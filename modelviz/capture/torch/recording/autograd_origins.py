"""Tells which op of the model, in which call, made a node of autograd's graph.

Autograd numbers its nodes as it makes them. So it is enough to note the next number after each op,
and a run that takes no gradient pays nothing more.
"""

from bisect import bisect_right
from typing import Any

import torch
from msgspec import Struct

from modelviz.capture.torch.recording.events import Event, Scope

_next_number = torch.autograd._get_sequence_nr
"""Private, as is a node's own number. The public way, from a result to its `grad_fn`, does not
reach the ops of TorchScript or the start of an autograd Function."""


class Origin(Struct):
    scope: Scope
    event: Event | None
    end: int
    """How many events there were when the next node was made."""


class Origins:
    def __init__(self) -> None:
        self._numbers: list[int] = []
        self._origins: list[Origin] = []

    def mark(self, scope: Scope, event: Event | None, count: int) -> None:
        """Ascribes the nodes since the last mark to an op or a call. `count` is of all events."""
        number = _next_number()
        if self._numbers and self._numbers[-1] == number:
            self._origins[-1].end = count
        else:
            self._numbers.append(number)
            self._origins.append(Origin(scope, event, count))

    def of(self, node: Any) -> Origin | None:
        """None for a node that only stores a gradient, which has no number."""
        place = bisect_right(self._numbers, node._sequence_nr())
        return self._origins[place] if place < len(self._origins) else None
