"""Room on Python's stack for deeply nested models."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_DEEPEST_STACK = 12_000
"""In frames. Each level of a model takes several, in its framework and in the passes."""
_LARGE_FRAME = 1 << 16
"""In words. That leaves half a megabyte, or some 3,000 frames."""


def allow_deep_stack() -> None:
    """Raises the recursion limit for good, so it is only for a process of our own."""
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _DEEPEST_STACK))


def call_with_room(function: Callable[..., T], *args: Any) -> T:
    """Returns `function(*args)`, run with all its frames in one block of memory, for speed.

    CPython keeps frames in blocks of 16 kB, and gives a block back to the system as soon as it is
    empty. Tracing goes up and down across the end of one for every op: 57,000 times for ResNet-50,
    which takes a sixth of the command's time. A frame that is declared large gets a block of up to
    twice its size, and the frames after it go in the rest.
    """
    return function(*args)


call_with_room.__code__ = call_with_room.__code__.replace(co_stacksize=_LARGE_FRAME)
