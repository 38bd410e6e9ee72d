"""Writes a diagram wherever `--out` says. `formats` maps each such path, or -, to its format."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, NamedTuple

import click

from modelviz.cli.console import write_result
from modelviz.errors import ModelvizError
from modelviz.formats import spare_edits
from modelviz.progress import progress

if TYPE_CHECKING:
    from modelviz.cli.reloading import Reloader
    from modelviz.diagram import Diagram


class Traced(NamedTuple):
    diagram: Diagram
    has_failed: bool = False
    """Whether it shows the model only up to an error."""


def check_outs(formats: dict[str, str], watch: bool = False) -> None:
    """Raises for an output that cannot be written, before any time is spent on tracing."""
    if watch and "-" in formats:
        raise ModelvizError("--watch writes files, not standard output. Give --out FILE.")
    if watch and "toml" in formats.values():
        raise ModelvizError("An edits file is written once. Write it, then watch with --edits.")
    for out in formats.keys() - {"-"}:
        spare_edits(out)


def graphviz_for(formats: dict[str, str]) -> AbstractContextManager[object]:
    """Starts Graphviz if a figure is asked for, so that it loads while we import and trace."""
    from modelviz.layout.placing.run_graphviz import running_graphviz

    draws = set(formats.values()) - {"json"}
    return running_graphviz(reads_fonts=True) if draws else nullcontext()


def write_outs(diagram: Diagram, formats: dict[str, str], reloader: Reloader | None = None) -> None:
    """Writes the diagram to every output, or to none if one format cannot be made."""
    from modelviz.files import write_together

    with progress("Drawing"):
        made = {out: diagram.to_bytes(format) for out, format in formats.items()}
    files = {out: data for out, data in made.items() if out != "-"}
    write_together(reloader.with_helpers(files) if reloader else files)
    write_result(made.get("-", b""))
    if diagram.graph.remark:
        click.echo(diagram.graph.remark, err=True)
    if set(formats.values()) - {"json", "html", "toml"} and (notice := diagram._notice()):
        click.echo(notice, err=True)
    if files:
        click.echo(f"Wrote {', '.join(files)}", err=True)
