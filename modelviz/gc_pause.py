"""Keeps Python's garbage collector out of the way while big graphs are made."""

import gc
import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def paused_collector() -> Iterator[None]:
    """Turns the garbage collector off within the block.

    Each collection would visit the records made so far and free none, so time would grow faster
    than the model does. A loop over many models within the block calls `gc.collect` itself.
    """
    was_on = gc.isenabled()  # If not, an outer block or another thread will turn it on again.
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def count_as_old() -> None:
    """Puts every object among those that the collector seldom visits, without visiting any.

    After a pause in which a framework was imported, the first collection would take a tenth of a
    second. This undoes a `gc.freeze` of the user's, so it is only for a process of our own.
    """
    gc.freeze()
    gc.unfreeze()


def skip_last_collection() -> None:
    """Spares Python its search for garbage as it exits, which takes long with a framework loaded.

    That search would close the files that a model's code has left open, so they are flushed here.
    """
    buffered = io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom
    for file in [found for found in gc.get_objects() if type(found) in buffered]:
        with suppress(OSError, ValueError):
            file.flush()
    gc.freeze()
