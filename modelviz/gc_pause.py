"""Keeps Python's garbage collector out of the way while big graphs are made."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def paused_collector() -> Iterator[None]:
    """A collection visits the records made so far, to free none, so time would grow faster than
    the model does. A loop over many models within the block calls `gc.collect` itself."""
    was_on = gc.isenabled()  # If not, an outer block or another thread will turn it on again.
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
