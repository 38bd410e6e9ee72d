"""From view options as a user gives them, with files for edits and themes, to `Options`."""

from typing import Any

from modelviz.render.theme import load_theme
from modelviz.view.options import Options


def changed_options(options: Options, changes: dict[str, Any]) -> Options:
    """Returns the options with a user's changes, and those of an edits file among them, checked."""
    if source := changes.get("edits"):
        from modelviz.view.edits.file import read_edits

        changes = read_edits(source) | {k: v for k, v in changes.items() if k != "edits"}
    elif "edits" in changes:
        changes = changes | {"edits": ()}
    result = options.changed(changes)
    load_theme(result.theme)
    return result


def check_options(given: dict[str, Any]) -> None:
    """Raises now for a mistake that would otherwise show only after the model is traced."""
    changed_options(Options(), given)
