"""The line that tells a terminal what takes so long."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator

import click

_TICK_SECONDS = 0.5
"""Work that ends sooner shows no line, which would only flicker."""


@contextlib.contextmanager
def progress(doing: str) -> Iterator[None]:
    """On a terminal, shows what is going on and for how long, once it takes more than a moment."""
    if not sys.stderr.isatty():
        yield
        return
    done, start = threading.Event(), time.monotonic()

    def tick() -> None:
        while not done.wait(_TICK_SECONDS):
            click.echo(f"\x1b[K{doing}… {time.monotonic() - start:.0f} s\r", err=True, nl=False)
        click.echo("\x1b[K", err=True, nl=False)

    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield
    finally:
        done.set()
        ticker.join()
