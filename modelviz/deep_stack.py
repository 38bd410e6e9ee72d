"""Room on Python's stack for deeply nested models."""

import sys

_DEEPEST_STACK = 12_000
"""In frames. Each level of a model takes several, in its framework and in the passes."""


def allow_deep_stack() -> None:
    """Raises the recursion limit for good, so it is only for a process of our own."""
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _DEEPEST_STACK))
