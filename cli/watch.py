"""`render --watch`. It stays in one process, so that a framework is imported only once."""

import functools
import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

import click

from modelviz.cli.console import FAILED
from modelviz.cli.outs import Traced
from modelviz.targets.file_changes import FileReads, Stamp, has_changed, next_change
from modelviz.targets.importing import forget_modules
from modelviz.wording import counted


def keep_drawing(
    trace: Callable[[], Traced],
    draw: Callable[[Traced], None],
    on_error: Callable[[Exception], None],
) -> NoReturn:
    """Draws after each change, until interrupted. An error goes to `on_error`.

    It traces again only if tracing read a file that has changed. It reads no edits and no theme.
    """
    sys.dont_write_bytecode = True  # Cached bytecode misses a second edit within one second.
    tracing, drawing = FileReads(), FileReads()
    sys.addaudithook(tracing.on_audit_event)
    sys.addaudithook(drawing.on_audit_event)
    traced, is_whole, sources = None, False, dict[str, Stamp]()
    while True:
        modules = set(sys.modules)
        if not is_whole or has_changed(sources):
            tracing.start()
            traced = None
            with _catching(on_error):
                traced = trace()
            is_whole = bool(traced and not traced.has_failed)
            sources = tracing.stop(keeps_earlier=not is_whole)
        drawing.start()
        with _catching(on_error):
            if traced:
                draw(traced)
        stamps = drawing.stop(keeps_earlier=True) | sources
        if not any(stamps.values()):
            click.echo("There is no file of yours to watch.", err=True)
            sys.exit(FAILED)
        folders = {Path(path).parent for path in sources if path.endswith(".py")}
        forget_modules(sys.modules.keys() - modules, folders)
        gc.collect()  # Commands pause the collector, and this one never ends.
        count = sum(stamp is not None for stamp in stamps.values())
        message = f"Watching {counted(count, 'file')}. Ctrl-C stops."
        announce = functools.partial(click.echo, message, err=True)
        changed = next_change(stamps, or_new_code=not is_whole, announce=announce)
        click.echo(f"\n{os.path.basename(changed)} changed.", err=True)


@contextmanager
def _catching(on_error: Callable[[Exception], None]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        on_error(error)
