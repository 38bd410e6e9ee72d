"""The `modelviz` command. Each subcommand imports what it needs only when it runs."""

import atexit
import os
import sys
from collections import UserDict
from importlib import import_module
from typing import Any

from modelviz import __version__
from modelviz.gc_pause import count_as_old, paused_collector, skip_last_collection

with paused_collector():  # An import leaves no garbage to look for.
    import click

    count_as_old()

_NAMES = ("render", "run", "summary", "probe", "diff", "report")


class _Commands(UserDict[str, Any]):
    """Maps each command's name to its module, which is imported only when it is looked up."""

    def __getitem__(self, name: str) -> click.Command:
        return getattr(import_module(self.data[name]), name)


@click.group(
    commands=_Commands({name: f"modelviz.cli.{name}" for name in _NAMES}),
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="modelviz")
def main() -> None:
    """Draw a neural network's architecture from its code.

    \b
    modelviz render model.py:fn --input 'f32[8,784]' --out net.svg
    """
    atexit.register(skip_last_collection)


def program() -> None:
    """Runs `main` as the whole of a process.

    That ends without freeing its modules one by one, unless a model's code has run: such code
    may have left something to be done at exit.
    """
    try:
        main()
    except SystemExit as stop:
        if "modelviz.targets.code_targets" in sys.modules or not isinstance(stop.code, int):
            raise
        os._exit(stop.code)  # `click.echo` has flushed all that was written.
