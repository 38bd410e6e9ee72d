"""`modelviz render`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from modelviz.cli.console import FAILED, reporting_errors, write_result
from modelviz.cli.options import debug_option, model_options, outs_option, view_options
from modelviz.errors import ModelvizError
from modelviz.formats import FORMATS, format_of
from modelviz.progress import progress
from modelviz.targets.failures import explained

if TYPE_CHECKING:
    from modelviz.diagram import Diagram


@click.command()
@click.argument("target")
@model_options
@outs_option(f"Where to write: {', '.join(FORMATS)}, or - for standard output. Default: net.svg.")
@click.option(
    "--format",
    type=click.Choice(FORMATS, case_sensitive=False),
    help="The format for standard output. Default: svg.",
)
@view_options
@click.option("--open", "opens", is_flag=True, help="Open the result in the browser.")
@click.option("--watch", is_flag=True, help="Draw again whenever the model's files change.")
@debug_option
def render(
    target: str,
    inputs: Sequence[str],
    groups: Sequence[str],
    outs: Sequence[str],
    format: str | None,
    opens: bool,
    watch: bool,
    debug: bool,
    **view: Any,
) -> None:
    """Draw a model.

    TARGET is FILE.py:NAME, PACKAGE.MODULE:NAME, hf:ORG/MODEL or a saved TRACE.json. NAME is a
    function, a module, or a class or factory with literal arguments: 'model.py:Net(width=64)'.
    """
    with reporting_errors(debug):
        from modelviz.diagram import changed_options, partial_diagram
        from modelviz.targets.tracing import trace_target
        from modelviz.view.options import NO_PATHS, Options

        outs = outs or [f"net.{format or 'svg'}"]
        formats = {out: (format or "svg") if out == "-" else format_of(out) for out in outs}
        changed_options(Options(), view)  # Mistakes in the options should not wait for the trace.
        if watch and "-" in outs:
            raise ModelvizError("--watch writes files, not standard output. Give --out FILE.")
        unopened = [_viewable(formats)] if opens else []

        def draw() -> bool:
            """Whether the model ran to its end."""
            failure = None
            try:
                diagram = trace_target(target, inputs, groups).view(**view)
            except Exception as error:
                if not (partial := partial_diagram(error)):
                    raise
                click.echo(failure := explained(error, debug), err=True)
                diagram = partial.view(**view | NO_PATHS)
            _write(diagram, formats)
            if failure:
                click.echo("It shows the model up to the failure.", err=True)
            if unopened:
                _open(unopened.pop())
            return not failure

        if watch:
            from modelviz.cli.watch import keep_drawing

            keep_drawing(draw, debug)
        elif not draw():
            sys.exit(FAILED)


def _viewable(formats: dict[str, str]) -> str:
    for out, format in formats.items():
        if out != "-" and format in ("svg", "png", "pdf", "html"):
            return out
    raise ModelvizError("--open needs an svg, png, pdf or html file. Add --out net.svg.")


def _open(out: str) -> None:
    import webbrowser

    if not webbrowser.open(Path(out).expanduser().resolve().as_uri()):
        click.echo(f"No browser could open {out}. Set BROWSER to the command for one.", err=True)


def _write(diagram: Diagram, formats: dict[str, str]) -> None:
    """Nothing is written unless every format could be made."""
    from modelviz.files import write_together

    with progress("Drawing"):
        made = {out: diagram.to_bytes(format) for out, format in formats.items()}
    files = {out: data for out, data in made.items() if out != "-"}
    write_together(files)
    write_result(made.get("-", b""))
    if diagram.graph.remark:
        click.echo(diagram.graph.remark, err=True)
    if set(formats.values()) - {"json", "html"} and (notice := diagram._notice()):
        click.echo(notice, err=True)
    if files:
        click.echo(f"Wrote {', '.join(files)}", err=True)
