"""`render --watch`. It stays in one process, so that a framework is imported only once."""

import functools
import gc
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import click

from modelviz.cli.console import FAILED
from modelviz.targets.failures import explained
from modelviz.targets.file_changes import FileReads, next_change
from modelviz.targets.importing import forget_modules


def keep_drawing(draw: Callable[[], bool], debug: bool) -> NoReturn:
    """Calls `draw` after each change, until interrupted. `draw` returns whether the model ran."""
    sys.dont_write_bytecode = True  # Cached bytecode misses a second edit within one second.
    reads = FileReads()
    sys.addaudithook(reads.hear)
    while True:
        modules = set(sys.modules)
        reads.start()
        try:
            is_drawn = draw()
        except Exception as error:
            click.echo(explained(error, debug), err=True)
            is_drawn = False
        stamps = reads.stop(keeps_earlier=not is_drawn)
        if not any(stamps.values()):
            click.echo("There is no file of yours to watch.", err=True)
            sys.exit(FAILED)
        folders = {Path(path).parent for path in stamps if path.endswith(".py")}
        forget_modules(sys.modules.keys() - modules, folders)
        gc.collect()  # Commands pause the collector, and this one never ends.
        count = sum(stamp is not None for stamp in stamps.values())
        message = f"Watching {count} file{'s' * (count != 1)}. Ctrl-C stops."
        announce = functools.partial(click.echo, message, err=True)
        changed = next_change(stamps, or_new_code=not is_drawn, announce=announce)
        click.echo(f"\n{os.path.basename(changed)} changed.", err=True)
