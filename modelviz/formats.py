"""The output formats, by suffix."""

import os
from collections.abc import Sequence

from modelviz.errors import ModelvizError, suggestion

FORMATS = ("svg", "png", "pdf", "dot", "json", "html", "mmd", "drawio", "tex")
DIFF_FORMATS = (*FORMATS, "md", "txt")
_ALSO = {"gv": "dot", "htm": "html", "mermaid": "mmd", "markdown": "md", "tikz": "tex"}


def format_of(path: str | os.PathLike[str], formats: Sequence[str] = FORMATS) -> str:
    suffix = os.path.splitext(path)[1][1:].strip().lower()
    suffix = _ALSO.get(suffix, suffix)
    if suffix not in formats:
        problem = f"the unknown suffix .{suffix}" if suffix else "no suffix"
        hint = suggestion(f".{suffix}", [f".{name}" for name in formats])
        if hint.startswith("Did"):
            hint += f" The formats are {', '.join(formats)}."
        raise ModelvizError(f"{os.fspath(path)} has {problem}. {hint}")
    return suffix
