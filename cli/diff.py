"""`modelviz diff`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from modelviz.cli.console import CHECK_FAILED, reporting_errors, write_result
from modelviz.cli.options import (
    cache_option,
    debug_option,
    diff_view_options,
    given_options,
    model_options,
    outs_option,
)
from modelviz.errors import ModelvizError
from modelviz.formats import DIFF_FORMATS, format_of
from modelviz.progress import progress

if TYPE_CHECKING:
    from modelviz.diagram import Diagram

_SUFFIXES = {"text": "txt", "markdown": "md", "json": "json"}


@click.command()
@click.argument("old")
@click.argument("new")
@model_options
@cache_option
@outs_option("Write the list (txt, md, json), or the picture in any other format of render.")
@click.option(
    "--format",
    type=click.Choice(list(_SUFFIXES), case_sensitive=False),
    default="text",
    help="The form of the list on standard output. Default: text.",
)
@click.option(
    "--exit-code", is_flag=True, help="Exit with 1 if anything changed, or a trace is partial."
)
@diff_view_options
@debug_option
def diff(
    old: str,
    new: str,
    inputs: Sequence[str],
    groups: Sequence[str],
    cache: bool | None,
    outs: Sequence[str],
    format: str,
    exit_code: bool,
    debug: bool,
    **view: Any,
) -> None:
    """List and draw what changed between two versions of a model.

    OLD and NEW are each a TARGET, as for render. Both get the same inputs.
    """
    with reporting_errors(debug):
        from modelviz.compare import result as comparison
        from modelviz.files import write_together
        from modelviz.user_options import check_options

        view = given_options(view)
        formats = {out: format_of(out, DIFF_FORMATS) for out in outs}
        _refuse_overwriting(outs, (old, new))
        check_options(view)
        versions = (
            _traced("OLD", old, inputs, groups, cache),
            _traced("NEW", new, inputs, groups, cache),
        )
        with progress("Comparing"):
            result = comparison.diff(*versions)
            result = result.view(**view) if outs else result
            made = {out: result.to_bytes(suffix) for out, suffix in formats.items()}
        write_together(made)
        write_result(result.to_bytes(_SUFFIXES[format]))
        for remark in dict.fromkeys(filter(None, (side.graph.remark for side in versions))):
            click.echo(remark, err=True)
        if made:
            click.echo(f"Wrote {', '.join(made)}", err=True)
    if exit_code and result:
        sys.exit(CHECK_FAILED)


def _traced(
    side: str, target: str, inputs: Sequence[str], groups: Sequence[str], cache: bool | None
) -> Diagram:
    from modelviz.targets.tracing import trace_target

    try:
        return trace_target(target, inputs, groups, cache)
    except Exception:
        click.echo(f"Cannot trace {side}, {target}.", err=True)
        raise


def _refuse_overwriting(outs: Sequence[str], targets: Sequence[str]) -> None:
    from modelviz.files import is_same_file

    for out in outs:
        if any(is_same_file(out, target.strip()) for target in targets):
            raise ModelvizError(f"--out {out} is one of the traces compared. Choose another name.")
