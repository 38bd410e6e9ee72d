"""`modelviz probe`."""

import sys
from collections.abc import Sequence
from typing import Any

import click

from modelviz.cli.console import CHECK_FAILED, reporting_errors, write_result
from modelviz.cli.options import (
    debug_option,
    given_options,
    model_options,
    outs_option,
    view_options,
)
from modelviz.cli.outs import check_outs, write_outs
from modelviz.formats import FORMATS, format_of

_TABLES = {"table": "to_text", "markdown": "to_markdown", "csv": "to_csv"}


@click.command()
@click.argument("target")
@model_options
@outs_option(f"Where to draw it, or save it as json: {', '.join(FORMATS)}.")
@click.option(
    "--format",
    type=click.Choice([*_TABLES, "json"], case_sensitive=False),
    help="What to print. Default: table, unless there is an --out.",
)
@click.option("--exit-code", is_flag=True, help="Exit with 1 if a NaN or inf reaches a result.")
@view_options
@debug_option
def probe(
    target: str,
    inputs: Sequence[str],
    groups: Sequence[str],
    outs: Sequence[str],
    format: str | None,
    exit_code: bool,
    debug: bool,
    **view: Any,
) -> None:
    """Run a model once: its values, gradients and time, and the cause of a NaN.

    TARGET is as for render, or a saved PROBE.json. Give real inputs as --input NAME=@FILE.npy, and
    a spec gets seeded values.
    """
    with reporting_errors(debug):
        from modelviz.targets.tracing import probe_target
        from modelviz.user_options import check_options

        view, formats = given_options(view), {o: "svg" if o == "-" else format_of(o) for o in outs}
        if format and "-" in formats:
            raise click.UsageError("--format and --out - both want standard output. Give one.")
        check_options(view)
        check_outs(formats)
        diagram = probe_target(target, inputs, groups).view(**view)
        format = format or ("" if outs else "table")
        if formats:
            write_outs(diagram, formats)
        if format == "json":
            write_result(diagram.to_bytes("json"))
        elif format:
            text = getattr(diagram.summary(), _TABLES[format])()
            write_result(f"{text.rstrip()}\n".encode())
        if format not in ("table", "markdown"):  # Those have the notes under them.
            click.echo("\n".join(diagram._findings.notes if diagram._findings else ()), err=True)
        if exit_code and diagram.cause:
            sys.exit(CHECK_FAILED)
