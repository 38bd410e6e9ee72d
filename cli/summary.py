"""`modelviz summary`."""

from collections.abc import Sequence
from typing import Any

import click

from modelviz.cli.console import reporting_errors, write_result
from modelviz.cli.options import cache_option, debug_option, model_options
from modelviz.formats import format_of

_BY_SUFFIX = {"txt": "table", "md": "markdown", "csv": "csv", "json": "json", "html": "html"}


@click.command()
@click.argument("target")
@model_options
@cache_option
@click.option(
    "--format",
    type=click.Choice(list(_BY_SUFFIX.values()), case_sensitive=False),
    help="Default: what the suffix of --out says, or else table.",
)
@click.option("--out", "-o", default="-", metavar="FILE", help="Default: standard output.")
@click.option("--depth", type=click.IntRange(min=0), metavar="N", help="Show N levels of modules.")
@click.option("--focus", metavar="PATH", help="List one module.")
@click.option("--fold/--no-fold", default=True, help="List repeats once (the default), or each.")
@click.option("--macs", is_flag=True, help="Count multiply-adds in place of FLOPs.")
@debug_option
def summary(
    target: str,
    inputs: Sequence[str],
    groups: Sequence[str],
    cache: bool | None,
    format: str | None,
    out: str,
    macs: bool,
    debug: bool,
    **view: Any,
) -> None:
    """List a model's calls, with their shapes, parameters and FLOPs.

    TARGET is as for render.
    """
    with reporting_errors(debug):
        from modelviz.errors import ModelvizError
        from modelviz.files import is_same_file, write_atomically
        from modelviz.targets.tracing import trace_target

        if is_same_file(out, target.strip()):
            raise ModelvizError(f"--out would replace the trace {target}. Choose another file.")
        format = format or ("table" if out == "-" else _BY_SUFFIX[format_of(out, [*_BY_SUFFIX])])
        table = trace_target(target, inputs, groups, cache).view(**view).summary(macs=macs)
        text = getattr(table, "to_text" if format == "table" else f"to_{format}")()
        data = (text.removesuffix("\n") + "\n").encode()
        if out == "-":
            write_result(data)
        else:
            write_atomically(out, data)
            click.echo(f"Wrote {out}", err=True)
