"""A report as pages: index.html, report.md and GitHub's step summary."""

import contextlib
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import quote

from modelviz import __version__
from modelviz.errors import ModelvizError
from modelviz.escape import markdown_block, markdown_text, printable
from modelviz.render import fragments
from modelviz.report.outcome import Outcome, Verdict
from modelviz.templating import render
from modelviz.wording import counted

STEP_SUMMARY_BYTES = 1 << 20
"""GitHub drops the whole summary of a step that writes more."""
_LONGEST_ERROR = 4000
"""In characters. A longer error loses its middle, so that it cannot fill the step summary."""
_FILES = ("html", "Explore"), ("svg", "SVG"), ("png", "PNG"), ("json", "Trace")
_DIFF_FILES = (
    ("diff.html", "Explore"),
    ("diff.svg", "SVG"),
    ("diff.png", "PNG"),
    ("diff.json", "JSON"),
)
_LEFT_OUT = "The picture does not fit here. It is in the report's folder."


@dataclass(frozen=True)
class Report:
    project: str
    outcomes: Sequence[Outcome]
    removed: Sequence[str]

    @property
    def headline(self) -> str:
        """One line, such as `3 models: 1 changed, 2 unchanged`."""
        counts = Counter(word for outcome in self.outcomes for word in outcome.verdicts)
        counts[Verdict.REMOVED] = len(self.removed)
        del counts[Verdict.DRAWN]
        news = ", ".join(f"{counts[word]} {word}" for word in Verdict if counts[word])
        total = len(self.outcomes)
        return f"{counted(total, 'model')}{': ' * bool(news)}{news}"

    def pages(self) -> dict[str, str]:
        page = render(
            "report/index.html",
            report=self,
            version=__version__,
            link=_link,
            files=_FILES,
            diff_files=_DIFF_FILES,
            embedded=fragments.data_uri,
            error_text=_error_text,
        )
        images = {outcome.model.stem: _linked_images(outcome) for outcome in self.outcomes}
        return {"index.html": printable(page), "report.md": self._markdown(images)}

    def append_step_summary(self, path: str) -> None:
        """Appends as much of the report as GitHub takes. Pictures are left out first, starting
        with those of unchanged models, and then the details."""
        charts = {outcome.model.stem: _chart(outcome) for outcome in self.outcomes}
        try:
            with open(path, "ab") as file:
                room = STEP_SUMMARY_BYTES - os.path.getsize(path) - 1
                for outcome in sorted(self.outcomes, key=_is_news):
                    if len(self._markdown(charts).encode()) <= room:
                        break
                    charts[outcome.model.stem] = _LEFT_OUT if outcome.diagram else ""
                texts = (self._markdown(charts), self._markdown(None), f"{self.headline}\n")
                fitting = (data for text in texts if len(data := text.encode()) <= room)
                file.write(next((b"\n" + data for data in fitting), b""))
        except OSError as error:
            raise ModelvizError(
                f"Cannot append to {path}, which GITHUB_STEP_SUMMARY names: {error.strerror}."
            ) from None

    def _markdown(self, pictures: dict[str, str] | None) -> str:
        """Returns the step summary with these pictures. With None, it is only the overview."""
        text = render(
            "report/report.md",
            report=self,
            pictures=pictures,
            text=markdown_text,
            fenced=lambda error: markdown_block(_error_text(error), "text"),
        )
        return text.rstrip() + "\n"


def _is_news(outcome: Outcome) -> bool:
    return outcome.verdicts != [Verdict.UNCHANGED]


def _link(outcome: Outcome, suffix: str) -> str:
    return quote(f"{outcome.model.stem}.{suffix}")


def _linked_images(outcome: Outcome) -> str:
    name = markdown_text(outcome.model.name)
    shown = {"diff.svg": "Changes to", "svg": "Architecture of"}
    images = [f"![{shown[s]} {name}]({_link(outcome, s)})" for s in shown if s in outcome.files]
    links = (f"[{word}]({_link(outcome, s)})" for s, word in _DIFF_FILES if s in outcome.files)
    listed = " · ".join(links)
    return "\n\n".join([*images, *[f"Changes: {listed}"] * bool(listed)])


def _chart(outcome: Outcome) -> str:
    """Returns Mermaid for a model's changes, or else for the model.

    If the user's view is too large for Mermaid, the default view is tried.
    """
    if not (diagram := outcome.diff.diagram if outcome.diff else outcome.diagram):
        return ""
    for view in (diagram, diagram.view(depth=None, ops=False, expand=())):
        with contextlib.suppress(ModelvizError):
            chart = markdown_block(view.to_bytes("mmd").decode(), "mermaid")
            closed = f"<details><summary>Picture</summary>\n\n{chart}\n\n</details>"
            return chart if _is_news(outcome) else closed
    return _LEFT_OUT


def _error_text(error: str) -> str:
    half = _LONGEST_ERROR // 2
    return printable(error if len(error) <= 2 * half else f"{error[:half]}\n…\n{error[-half:]}")
