"""The `modelviz` command. Each subcommand imports what it needs only when it runs."""

import atexit
import gc

import click

from modelviz import __version__
from modelviz.cli.diff import diff
from modelviz.cli.probe import probe
from modelviz.cli.render import render
from modelviz.cli.report import report
from modelviz.cli.run import run
from modelviz.cli.summary import summary


@click.group(
    commands=[render, run, summary, probe, diff, report],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="modelviz")
def main() -> None:
    """Draw a neural network's architecture from its code.

    \b
    modelviz render model.py:fn --input 'f32[8,784]' --out net.svg
    """
    atexit.register(gc.freeze)  # Spares Python a search for garbage as it exits.
