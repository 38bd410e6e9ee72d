"""The output formats, by suffix."""

import os
from collections.abc import Sequence

from modelviz.errors import ModelvizError, suggestion

_SHARED = ("svg", "png", "pdf", "dot", "json", "html", "mmd", "drawio", "tex")
FORMATS, DIFF_FORMATS = (*_SHARED, "toml"), (*_SHARED, "md", "txt")
_ALSO = {"gv": "dot", "htm": "html", "mermaid": "mmd", "markdown": "md", "tikz": "tex"}


def format_of(path: str | os.PathLike[str], formats: Sequence[str] = FORMATS) -> str:
    """Returns which of `formats` a path's suffix names, or raises with the choices."""
    suffix = os.path.splitext(path)[1][1:].strip().lower()
    suffix = _ALSO.get(suffix, suffix)
    if suffix not in formats:
        problem = f"the unknown suffix .{suffix}" if suffix else "no suffix"
        every_format = f"The formats are {', '.join(formats)}."
        hint = suggestion(f".{suffix}", [f".{name}" for name in formats], every_format)
        raise ModelvizError(f"{os.fspath(path)} has {problem}. {hint}")
    return suffix


def spare_edits(path: str | os.PathLike[str]) -> None:
    """Raises if the path is an existing TOML file, so that no starter replaces someone's edits."""
    if format_of(path) == "toml" and os.path.exists(os.path.expanduser(path)):
        raise ModelvizError(
            f"{os.fspath(path)} exists, and is never replaced. To draw with it, give it as "
            "--edits. For a new starter, choose another name."
        )
