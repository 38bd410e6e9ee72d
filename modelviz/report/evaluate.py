"""Traces, measures, compares and draws one model of a report. Nothing is written here."""

import contextlib
import gc
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from modelviz.compare.result import Diff, diff
from modelviz.diagram import Diagram, attach_diagram, load, partial_diagram
from modelviz.errors import ModelvizError
from modelviz.ir.traverse import error_in
from modelviz.progress import progress
from modelviz.render.svg import screen_scale, to_svg
from modelviz.render.theme import load_theme
from modelviz.report.baseline import Baseline
from modelviz.report.budgets import spending
from modelviz.report.config import ModelConfig
from modelviz.report.outcome import Outcome
from modelviz.targets.failures import explained
from modelviz.targets.scripts.launch import trace_script
from modelviz.targets.tracing import trace_target
from modelviz.view.options import NO_PATHS, Options

_SHARED_WITH_DIFF = ("direction", "page", "theme", "title")


def evaluate(model: ModelConfig, baseline: Baseline | None, debug: bool) -> Outcome:
    """Returns a model's files, totals and changes against the baseline.

    Each step that fails adds an error, and the steps that do not need it still run.
    """
    outcome = Outcome(model, is_new=baseline is not None and not baseline.lists(model))

    @contextlib.contextmanager
    def step() -> Iterator[None]:
        try:
            yield
        except Exception as error:
            outcome.diagram = outcome.diagram or partial_diagram(error)
            if (message := explained(error, debug)) not in outcome.errors:
                outcome.errors.append(message)

    gc.collect()  # Commands pause the collector, and the model before may have been large.
    with step():
        outcome.diagram = _unless_partial(_traced(model, debug))
    if not (traced := outcome.diagram):
        return outcome
    with progress(f"Drawing {model.name}"):
        traced, view = traced.view(title=model.name), model.view
        outcome.diagram = traced.view(**view | NO_PATHS)
        if outcome.errors:
            outcome.files["partial.json"] = traced.to_bytes("json")
        else:
            outcome.files["json"] = traced.to_bytes("json")
            with step():
                outcome.summary = traced.view(title=view.get("title", model.name)).summary()
                outcome.spending = spending(outcome.summary.total, model.budgets)
            with step():
                outcome.diagram = traced.view(**view)
            if baseline and (before := baseline.traces.get(model.stem)):
                with step():
                    _compare(outcome, before, traced, {"title": model.name} | view)
            elif baseline:
                outcome.is_repaired = not outcome.is_new
        for format in ("svg", "png", "html"):
            with step():
                outcome.files[format] = outcome.diagram.to_bytes(format)
        for suffix, shown in (("svg", outcome.diagram), ("diff.svg", outcome.diff)):
            if shown is not None and suffix in outcome.files:
                outcome.pictures[suffix] = _light_and_dark_svg(shown)
    return outcome


def _traced(model: ModelConfig, debug: bool) -> Diagram:
    if model.script is None:
        return trace_target(model.target, model.inputs, model.groups)
    return trace_script(model.script, model.inputs, model.groups, debug=debug)


def _unless_partial(diagram: Diagram) -> Diagram:
    """Returns the diagram, but raises if it is the saved trace of a model that failed."""
    if message := error_in(diagram.graph):
        error = ModelvizError(f"The saved trace ends at a failure: {message}")
        attach_diagram(error, diagram)
        raise error
    return diagram


def _compare(outcome: Outcome, before: Path, after: Diagram, view: dict[str, Any]) -> None:
    """Adds the diff from the trace `before` to the outcome, or else why that cannot be read."""
    try:
        old = load(before)
    except ModelvizError as error:
        outcome.baseline_error = f"The baseline is of no use. {error}"
        return
    outcome.diff = diff(old, after)
    if outcome.diff:
        outcome.diff = outcome.diff.view(**{k: view[k] for k in _SHARED_WITH_DIFF if k in view})
        for format in ("json", "svg", "png", "html"):
            outcome.files[f"diff.{format}"] = outcome.diff.to_bytes(format)


def _light_and_dark_svg(shown: Diagram | Diff) -> str:
    """Returns an SVG that follows the reader's light or dark, unless the user chose a theme."""
    diagram = shown.diagram if isinstance(shown, Diff) else shown
    name, figure = diagram._options.theme, diagram._figure
    theme = load_theme("auto" if name == Options().theme else name)
    return to_svg(*figure, theme, screen_scale(figure.scene))
