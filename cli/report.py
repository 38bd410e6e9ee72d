"""`modelviz report`."""

from __future__ import annotations

import contextlib
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from modelviz.cli.console import CHECK_FAILED, FAILED, reporting_errors, write_result
from modelviz.cli.options import debug_option
from modelviz.errors import ModelvizError

if TYPE_CHECKING:
    from modelviz.report.outcome import Outcome


@click.command()
@click.option(
    "--out", "-o", default="modelviz-report", metavar="DIR", help="Default: modelviz-report."
)
@click.option("--baseline", metavar="DIR", help="Compare with the traces of an earlier report.")
@click.option("--check", is_flag=True, help="Exit with 1 on a difference or an exceeded budget.")
@click.option("--config", metavar="FILE", help="Default: the nearest pyproject.toml.")
@debug_option
def report(out: str, baseline: str | None, check: bool, config: str | None, debug: bool) -> None:
    """Draw the models that pyproject.toml lists under [tool.modelviz].

    Writes each model's pictures and trace, index.html and report.md. Under GitHub Actions it
    also appends to the step's summary. The exit status is 2 if any model fails.
    """
    with reporting_errors(debug):
        from modelviz.escape import printable
        from modelviz.report.baseline import Baseline
        from modelviz.report.config import find_config, read_config
        from modelviz.report.evaluate import evaluate
        from modelviz.report.folder import write_folder
        from modelviz.report.pages import Report

        file, folder = _path("--config", config) if config else find_config(), _path("--out", out)
        models = read_config(file)
        if os.path.exists(folder) and not os.path.isdir(folder):
            raise ModelvizError(f"--out {out} is a file. Give a folder.")
        earlier = None if baseline is None else Baseline(_path("--baseline", baseline), folder)
        outcomes = []
        for model in models:
            with contextlib.chdir(file.parent):
                outcomes.append(evaluate(model, earlier, debug))
            _print_outcome(outcomes[-1])
        result = Report(file.parent.name, outcomes, earlier.removed(models) if earlier else [])
        if step_summary := os.environ.get("GITHUB_STEP_SUMMARY"):
            result.append_step_summary(step_summary)
        for name in result.removed:
            write_result(f"{printable(name)}: removed\n".encode())
        write_folder(folder, outcomes, result.removed, result.pages())  # Nothing fails after it.
        click.echo(f"{result.headline}. Wrote {Path(out, 'index.html')}", err=True)
    if any(outcome.all_errors for outcome in outcomes):
        sys.exit(FAILED)
    news = (o.diff or o.is_new or o.is_repaired or o.exceeded for o in outcomes)
    if check and (result.removed or any(news)):
        sys.exit(CHECK_FAILED)


def _path(option: str, text: str) -> Path:
    """Returns an option's path made absolute, since the models run in the folder of the config."""
    from modelviz.files import real_path

    if not text.strip():
        raise ModelvizError(f"{option} is empty. Give a path.")
    return real_path(text)


def _print_outcome(outcome: Outcome) -> None:
    lines = [f"{outcome.model.name}: {', '.join(outcome.verdicts)}"]
    lines += [line.text for line in outcome.change_lines]
    lines += [spent.complaint for spent in outcome.exceeded]
    write_result(("\n  ".join(lines) + "\n").encode())
    for error in outcome.all_errors:
        click.echo(error, err=True)
