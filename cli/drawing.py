"""What `render` and `run` share: their options, and the way from a trace to its files."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from modelviz.cli.console import FAILED, print_error, reporting_errors
from modelviz.cli.options import all_of, debug_option, given_options, outs_option, view_options
from modelviz.cli.outs import Traced, check_outs, graphviz_for, write_outs
from modelviz.deep_stack import call_with_room
from modelviz.errors import ModelvizError
from modelviz.formats import FORMATS, format_of

if TYPE_CHECKING:
    from modelviz.diagram import Diagram


drawing_options = all_of(
    outs_option(
        f"Where to write: {', '.join(FORMATS)}, or - for standard output. Default: net.svg."
    ),
    click.option(
        "--format",
        type=click.Choice(FORMATS, case_sensitive=False),
        help="The format for standard output. Default: svg.",
    ),
    view_options,
    click.option("--open", "opens", is_flag=True, help="Open the result in the browser."),
    click.option(
        "--watch", is_flag=True, help="Draw again whenever the model or the edits change."
    ),
    debug_option,
)


def trace_and_draw(
    get_diagram: Callable[[], Diagram],
    outs: Sequence[str],
    format: str | None,
    opens: bool,
    watch: bool,
    debug: bool,
    **view: Any,
) -> None:
    """Calls `get_diagram` and writes its outputs. The other arguments are the `drawing_options`.

    A model that fails is drawn up to its failure. With `watch`, this never returns.
    """
    with reporting_errors(debug), ExitStack() as stack:
        outs, view = outs or [f"net.{format or 'svg'}"], given_options(view)
        formats = {out: (format or "svg") if out == "-" else format_of(out) for out in outs}
        if not watch:
            stack.enter_context(graphviz_for(formats))

        from modelviz.diagram import partial_diagram
        from modelviz.user_options import check_options
        from modelviz.view.options import NO_PATHS

        check_options(view)
        check_outs(formats, watch)
        unopened, reloader = [_viewable(formats)] if opens else [], None

        def trace() -> Traced:
            try:
                return Traced(call_with_room(get_diagram))
            except Exception as error:
                if not (partial := partial_diagram(error)):
                    raise
                print_error(error, debug)
                return Traced(partial, has_failed=True)

        def draw(traced: Traced) -> None:
            diagram = traced.diagram.view(**view | (NO_PATHS if traced.has_failed else {}))
            write_outs(diagram, formats, reloader)
            if traced.has_failed:
                click.echo("It shows the model up to the failure.", err=True)
            if unopened:
                out = unopened.pop()
                _open(out, reloader.page_for(out) if reloader else Path(out))

        def on_error(error: Exception) -> None:
            message = print_error(error, debug)
            if reloader:
                reloader.show_error(message)

        if watch:
            from modelviz.cli.reloading import Reloader
            from modelviz.cli.watch import keep_drawing

            reloader = Reloader(formats, next(iter(unopened), None))
            with reloader.cleaned_up():
                keep_drawing(trace, draw, on_error)
        call_with_room(draw, traced := trace())
        if traced.has_failed:
            sys.exit(FAILED)


def _viewable(formats: dict[str, str]) -> str:
    """Returns the first output that a browser can show."""
    for out, format in formats.items():
        if out != "-" and format in ("svg", "png", "pdf", "html"):
            return out
    raise ModelvizError("--open needs an svg, png, pdf or html file. Add --out net.svg.")


def _open(out: str, page: Path) -> None:
    import webbrowser

    if not webbrowser.open(page.expanduser().resolve().as_uri()):
        click.echo(f"No browser could open {out}. Set BROWSER to the command for one.", err=True)
